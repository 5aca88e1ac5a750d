//! The list of task types, at the end of this file, and all that is generated from it: the enums, and every match on them.

use std::collections::BTreeSet;

use porpoise_proto::{self as proto, assignment};
use serde::{Deserialize, Serialize};

use super::traits::{Properties, ScriptType, WaitType, WorkType};
use super::{
    approval, cluster_job, dbt, dependent, email, flink, function, group, http, mr, noop, procedure, python,
    query, shell, spark, sql, workflow,
};
use crate::expr::{Error, Evaluator, Scope};
use crate::workflow::checker::Checker;
use crate::workflow::condition::Condition;
use crate::workflow::process::{Process, ProcessKeys, Script, Typed};
use crate::workflow::syntax::{At, Report, Text, as_part, keys};

/// The body of a task that runs on a worker, with its expressions expanded. It holds secrets.
pub struct Rendered {
    pub process: Process,
    pub work: Work,
    /// The secrets that it names, and what its expressions made of them.
    pub masked: Vec<String>,
}

pub(crate) fn type_of(key: &str) -> Option<&'static Properties> {
    TYPES.iter().find(|it| it.key == key)
}

impl Body {
    /// The key that gives a task this type, or `group`.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Group(group) if group.is_dbt => "dbt",
            Self::Group(_) => "group",
            _ => self.properties().key,
        }
    }

    /// What its outputs must meet.
    pub fn assertion(&self) -> Option<&Condition> {
        if let Self::Sql(typed) = self { typed.work.assertion.as_ref() } else { None }
    }

    /// Whether its child run is of no workflow, but a part of its own run.
    pub fn runs_a_part(&self) -> bool {
        matches!(self, Self::Group(_)) || matches!(self, Self::Workflow(child) if child.is_graph())
    }

    /// What a worker must have to announce its [`worker_type`](Self::worker_type), as in "python3 on its PATH".
    pub fn requirement(&self) -> Option<&'static str> {
        if self.has_image() {
            return Some("`--containers docker` or `--containers podman` among its flags");
        }
        type_of(self.worker_type())?.requirement
    }

    pub fn has_image(&self) -> bool {
        self.script().is_some_and(|script| script.image.is_some())
    }

    /// The tasks that a worker must be able to run to be given it, as in "shell tasks".
    pub fn worker_ability(&self) -> String {
        match self.script().and_then(Script::requirements) {
            Some(_) if self.is_script() => format!("{} tasks with `requirements`", self.type_name()),
            _ if self.has_image() => "tasks with an `image`".into(),
            _ => format!("{} tasks", self.worker_type()),
        }
    }

    /// Whether it waits in the store, and never reaches a worker.
    pub fn waits(&self) -> bool {
        self.as_wait().is_some()
    }

    /// What it waits for, if it is a dependent.
    pub fn upstreams(&self) -> &[dependent::Upstream] {
        if let Self::Dependent(dependent) = self { &dependent.upstreams } else { &[] }
    }

    pub fn as_function(&self) -> Option<&function::Function> {
        if let Self::Function(typed) = self { Some(&typed.work) } else { None }
    }

    /// Whether its `$PORPOISE_INPUT` holds the outputs of all its needs, and not only of the tasks that it names.
    pub fn input_holds_needs(&self) -> bool {
        self.properties().is_interpreted && self.runs_user_code()
    }

    pub fn is_cluster_job(&self) -> bool {
        self.properties().is_cluster_job
    }

    /// Whether it starts a program of the user's, which may read `$PORPOISE_INPUT`.
    pub fn runs_user_code(&self) -> bool {
        self.properties().runs_user_code
    }

    /// For the types that have a [`script`](Self::script).
    pub fn render(&self, scope: &Scope) -> Result<Rendered, Error> {
        let script = self.script().ok_or_else(|| Error(format!("`{}` has no process", self.type_name())))?;
        let evaluator = &mut Evaluator::new();
        let (process, work) = (script.render(evaluator, scope)?, self.render_work(evaluator, scope)?);
        let masked = BTreeSet::from_iter(scope.secrets.values().chain(&evaluator.derived));
        Ok(Rendered { process, work, masked: masked.into_iter().cloned().collect() })
    }

    /// Whether it uses what only format 5 has.
    pub(crate) fn is_of_format_5(&self) -> bool {
        match self {
            Self::Sql(typed) => typed.work.assertion.is_some() || typed.work.load.is_some(),
            Self::Email(_) => true,
            other => other.runs_a_part(),
        }
    }

    /// About the memory that it takes.
    pub(crate) fn size(&self) -> usize {
        match self.script().filter(|_| self.is_script()) {
            Some(script) => script.size(),
            None if matches!(self, Self::Noop) => 0,
            None => serde_json::to_vec(self).map_or(0, |json| json.len()),
        }
    }
}

macro_rules! task_types {
    (
        scripts { $($(#[doc = $doc:literal])* $script_key:ident: $script:ident;)* }
        work { $({ $($work_key:ident: $work:ident),+ } stored as $stored:ty, rendered as $kind:ident($rendered:ty);)* }
        waits { $($wait_key:ident: $wait:ident($wait_stored:ty);)* }
    ) => {
        /// What a task does, as it is stored.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Body {
            Noop,
            Group(Box<group::Group>),
            $($script(Box<Script>),)*
            $($($work(Box<Typed<$stored>>),)+)*
            $($wait(Box<$wait_stored>),)*
        }

        /// What a worker is to do in one attempt, beside setting up its process.
        pub enum Work {
            /// The process is all of it.
            Script,
            $($kind($rendered),)*
        }

        /// The body of a task that waits in the store.
        pub enum Wait<'a> {
            Group(&'a group::Group),
            $($wait(&'a $wait_stored),)*
        }

        pub(crate) const TYPES: &[Properties] = &[
            $(Properties::of_script::<$script_key::Type>(stringify!($script_key)),)*
            $($(Properties::of_work::<$work_key::Type>(stringify!($work_key)),)+)*
            $(Properties::of_wait::<$wait_stored>(stringify!($wait_key)),)*
            Properties::NOOP,
            Properties::GROUP,
        ];

        keys! {
            #[schemars(transform = as_part)]
            TypeKeys {
                $($(#[doc = $doc])* $script_key: At<Text>,)*
                /// Does nothing, on a worker.
                noop: noop::Keys,
                $($($work_key: At<Box<$work_key::Keys>>,)+)*
                $($wait_key: At<Box<$wait_key::Keys>>,)*
            }
        }

        impl TypeKeys {
            /// Those of the type that [`check`](Self::check) gives it.
            pub(in crate::workflow) fn properties(&self) -> &'static Properties {
                $(if self.$wait_key.is_some() {
                    return &const { Properties::of_wait::<$wait_stored>(stringify!($wait_key)) };
                })*
                $(if self.$script_key.is_some() {
                    return &const { Properties::of_script::<$script_key::Type>(stringify!($script_key)) };
                })*
                $($(if self.$work_key.is_some() {
                    return &const { Properties::of_work::<$work_key::Type>(stringify!($work_key)) };
                })+)*
                &Properties::NOOP
            }

            /// A task whose type is missing or was refused stands as a `noop`.
            pub(in crate::workflow) fn check(&self, process: &ProcessKeys, checker: &mut Checker, report: &mut Report) -> Body {
                $(if let Some(keys) = &self.$wait_key {
                    return Body::$wait(Box::new(WaitType::check(keys, checker, report)));
                })*
                checker.secrets = Some(BTreeSet::new());
                $(if let Some(text) = &self.$script_key {
                    return Body::$script(Box::new(process.check(Some(text), text.place, checker, report)));
                })*
                $($(if let Some(keys) = &self.$work_key {
                    let work = $work_key::Type::check(keys, checker, report);
                    let process = process.check(None, keys.place, checker, report);
                    return Body::$work(Box::new(Typed { work, process }));
                })+)*
                Body::Noop
            }
        }

        impl Body {
            fn properties(&self) -> &'static Properties {
                match self {
                    Self::Noop => &Properties::NOOP,
                    Self::Group(_) => &Properties::GROUP,
                    $(Self::$script(_) => &const { Properties::of_script::<$script_key::Type>(stringify!($script_key)) },)*
                    $($(Self::$work(_) => &const { Properties::of_work::<$work_key::Type>(stringify!($work_key)) },)+)*
                    $(Self::$wait(_) => &const { Properties::of_wait::<$wait_stored>(stringify!($wait_key)) },)*
                }
            }

            /// The type that a worker must announce to be given it.
            pub fn worker_type(&self) -> &'static str {
                if self.has_image() {
                    return porpoise_proto::IMAGE_TYPE;
                }
                match self {
                    $(Self::$script(script) => $script_key::Type::runs_as(script).unwrap_or(self.type_name()),)*
                    $($(Self::$work(typed) => $work_key::Type::runs_as(&typed.work).unwrap_or(self.type_name()),)+)*
                    Self::Noop | Self::Group(_) $(| Self::$wait(_))* => self.type_name(),
                }
            }

            /// Whether its value is a script.
            pub fn is_script(&self) -> bool {
                matches!(self, $(Self::$script(_))|*)
            }

            pub fn as_wait(&self) -> Option<Wait<'_>> {
                match self {
                    Self::Group(group) => Some(Wait::Group(group)),
                    $(Self::$wait(wait) => Some(Wait::$wait(wait)),)*
                    Self::Noop $(| Self::$script(_))* $($(| Self::$work(_))+)* => None,
                }
            }

            /// The settings of its process, if it has one.
            pub fn script(&self) -> Option<&Script> {
                match self {
                    $(Self::$script(script) => Some(script),)*
                    $($(Self::$work(typed) => Some(&typed.process),)+)*
                    Self::Noop | Self::Group(_) $(| Self::$wait(_))* => None,
                }
            }

            /// The ancestors that it names, ascending. The scope must hold them.
            pub fn reads(&self) -> &[u32] {
                match self {
                    Self::Noop => &[],
                    Self::Group(group) => &group.reads,
                    $(Self::$script(script) => &script.reads,)*
                    $($(Self::$work(typed) => &typed.process.reads,)+)*
                    $(Self::$wait(wait) => wait.reads(),)*
                }
            }

            /// Every list of task numbers in it.
            pub(crate) fn ancestor_lists(&mut self) -> Vec<&mut Vec<u32>> {
                match self {
                    Self::Noop => Vec::new(),
                    Self::Group(group) => vec![&mut group.reads],
                    $(Self::$script(script) => vec![&mut script.reads, &mut script.inputs],)*
                    $($(Self::$work(typed) => vec![&mut typed.process.reads, &mut typed.process.inputs],)+)*
                    $(Self::$wait(wait) => Vec::from_iter(wait.reads_mut()),)*
                }
            }

            fn render_work(&self, evaluator: &mut Evaluator, scope: &Scope) -> Result<Work, Error> {
                match self {
                    $($(Self::$work(typed) => $work_key::Type::render(&typed.work, evaluator, scope).map(Work::$kind),)+)*
                    Self::Noop | Self::Group(_) $(| Self::$script(_))* $(| Self::$wait(_))* => Ok(Work::Script),
                }
            }

            /// The `body` and the `process` of a worker's assignment. `work` must be what this body rendered, and
            /// `earlier_jobs` are the cluster jobs that earlier attempts may have left running.
            pub fn to_message(
                &self,
                work: Work,
                process: proto::Script,
                earlier_jobs: Vec<String>,
            ) -> (assignment::Body, Option<proto::Script>) {
                match self {
                    $(Self::$script(_) => ($script_key::Type::message(process), None),)*
                    $($(Self::$work(_) => {
                        let Work::$kind(work) = work else { unreachable!("a body renders work of its own kind") };
                        ($work_key::Type::message(work, earlier_jobs), Some(process))
                    })+)*
                    Self::Noop | Self::Group(_) $(| Self::$wait(_))* => unreachable!("a body without a process renders no work"),
                }
            }
        }
    };
}

// Each is `key: Variant`. The key is what a workflow file writes and the name of the type's file. The variant's
// name is stored.
task_types! {
    scripts {
        /// A script for `bash -eo pipefail`.
        shell: Shell;
        /// A script for `python3`.
        python: Python;
    }
    work {
        { function: Function } stored as function::Function, rendered as Function(function::Call);
        { http: Http } stored as http::Http, rendered as Http(http::Http);
        { sql: Sql, procedure: Procedure } stored as query::Sql, rendered as Query(query::Query);
        { dbt: Dbt } stored as dbt::Dbt, rendered as Dbt(proto::Dbt);
        { email: Email } stored as email::Email, rendered as Email(proto::Email);
        { spark: Spark, flink: Flink, mr: Mr } stored as cluster_job::ClusterJob, rendered as Job(cluster_job::ClusterJob);
    }
    waits {
        workflow: Workflow(workflow::Child);
        approval: Approval(approval::Approval);
        dependent: Dependent(dependent::Dependent);
    }
}
