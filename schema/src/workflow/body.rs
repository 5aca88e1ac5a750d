//! What a task does, and what that becomes for one attempt.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    ClusterJob, Dependent, Http, ParamError, Process, Query, Script, Sql, Upstream, Workflow, is_default,
    param,
};
use crate::expr::{Error, Evaluator, Position, Scope, has_expression};
use crate::name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Noop,
    Shell(Box<Script>),
    Python(Box<Script>),
    Http(Box<Typed<Http>>),
    Sql(Box<Typed<Sql>>),
    Procedure(Box<Typed<Sql>>),
    Spark(Box<Typed<ClusterJob>>),
    Flink(Box<Typed<ClusterJob>>),
    Mr(Box<Typed<ClusterJob>>),
    Workflow(Box<Child>),
    Approval(Box<Approval>),
    Dependent(Box<Dependent>),
}

/// Work that a worker does by itself, in a process with the settings of a script.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Typed<T> {
    pub(super) work: T,
    /// Its text is empty.
    pub(super) process: Script,
}

/// The body of a task that runs on a worker, with its expressions expanded. It holds secrets.
pub struct Rendered {
    pub process: Process,
    pub work: Work,
    /// The secrets that it names, and what its expressions made of them.
    pub masked: Vec<String>,
}

pub enum Work {
    /// The process is all of it.
    Script,
    Http(Http),
    Query(Query),
    Job(ClusterJob),
}

impl Body {
    /// The key that gives a task this type.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Noop => "noop",
            Self::Shell(_) => "shell",
            Self::Python(_) => "python",
            Self::Http(_) => "http",
            Self::Sql(_) => "sql",
            Self::Procedure(_) => "procedure",
            Self::Spark(_) => "spark",
            Self::Flink(_) => "flink",
            Self::Mr(_) => "mr",
            Self::Workflow(_) => "workflow",
            Self::Approval(_) => "approval",
            Self::Dependent(_) => "dependent",
        }
    }

    /// The type that a worker must announce to be given it.
    pub fn worker_type(&self) -> &'static str {
        match self {
            // It names its own program, so it needs no `python3`.
            Self::Python(script) if !script.interpreter.is_empty() => "shell",
            _ => self.type_name(),
        }
    }

    /// Whether it waits in the store, and never reaches a worker.
    pub fn waits(&self) -> bool {
        matches!(self, Self::Workflow(_) | Self::Approval(_) | Self::Dependent(_))
    }

    /// What it waits for, if it is a dependent.
    pub fn upstreams(&self) -> &[Upstream] {
        if let Self::Dependent(dependent) = self { &dependent.upstreams } else { &[] }
    }

    pub fn is_cluster_job(&self) -> bool {
        matches!(self, Self::Spark(_) | Self::Flink(_) | Self::Mr(_))
    }

    /// The settings of its process, if it has one.
    pub fn script(&self) -> Option<&Script> {
        match self {
            Self::Noop | Self::Workflow(_) | Self::Approval(_) | Self::Dependent(_) => None,
            Self::Shell(script) | Self::Python(script) => Some(script),
            Self::Http(typed) => Some(&typed.process),
            Self::Sql(typed) | Self::Procedure(typed) => Some(&typed.process),
            Self::Spark(typed) | Self::Flink(typed) | Self::Mr(typed) => Some(&typed.process),
        }
    }

    /// The ancestors that it names, ascending. The scope must hold them.
    pub fn reads(&self) -> &[u32] {
        match self {
            Self::Workflow(child) => &child.reads,
            Self::Approval(approval) => &approval.reads,
            _ => self.script().map_or(&[], |script| &script.reads),
        }
    }

    /// For the types that have a [`script`](Self::script).
    pub fn render(&self, scope: &Scope) -> Result<Rendered, Error> {
        let script = self.script().ok_or_else(|| Error(format!("`{}` has no process", self.type_name())))?;
        let evaluator = &mut Evaluator::new();
        let process = script.render(evaluator, scope)?;
        let work = match self {
            Self::Http(typed) => Work::Http(typed.work.render(evaluator, scope)?),
            Self::Sql(typed) => Work::Query(typed.work.render(false, evaluator, scope)?),
            Self::Procedure(typed) => Work::Query(typed.work.render(true, evaluator, scope)?),
            Self::Spark(typed) | Self::Flink(typed) | Self::Mr(typed) => {
                Work::Job(typed.work.render(evaluator, scope)?)
            }
            _ => Work::Script,
        };
        let mut masked: Vec<_> = scope.secrets.values().chain(&evaluator.derived).cloned().collect();
        masked.sort_unstable();
        masked.dedup();
        Ok(Rendered { process, work, masked })
    }
}

/// A run of another workflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Child {
    pub(super) name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) params: Vec<(String, Value)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) reads: Vec<u32>,
}

impl Child {
    /// The workflow's name, unless an expression gives it.
    pub fn literal_name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| !has_expression(name))
    }

    /// Why `workflow` would refuse its params, whatever their expressions give.
    pub fn param_faults(&self, workflow: &Workflow) -> Vec<ParamError> {
        param::faults(&workflow.params, &self.params)
    }

    /// The workflow's name, and the params to start it with.
    pub fn render(&self, scope: &Scope) -> Result<(String, Map<String, Value>), Error> {
        let mut evaluator = Evaluator::new();
        let name = name::check(&evaluator.text(&self.name, Position::Data, scope)?)
            .map_err(|error| Error(format!("the workflow's name: {error}")))?;
        let params =
            self.params.iter().map(|(name, value)| Ok((name.clone(), evaluator.json(value, scope)?)));
        Ok((name, params.collect::<Result<_, Error>>()?))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) reads: Vec<u32>,
}

impl Approval {
    pub fn message(&self, scope: &Scope) -> Result<String, Error> {
        Evaluator::new().text(&self.message, Position::Data, scope)
    }
}
