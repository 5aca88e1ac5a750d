//! What `describe.py` says of a folder of DAGs.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::report::Error;

#[derive(Deserialize)]
pub struct Described {
    pub(super) version: String,
    pub(super) python: String,
    pub(super) dags: Vec<Dag>,
    /// The files that Airflow could not load, with their errors.
    pub(super) broken: IndexMap<String, String>,
    /// The files of the folder that others import.
    pub(super) imported: Vec<String>,
    pub(super) has_plugins: bool,
    /// The names of those that this Airflow has.
    pub(super) variables: Vec<String>,
    pub(super) connections: Vec<String>,
}

impl Described {
    pub fn read(json: &[u8]) -> Result<Self, Error> {
        serde_json::from_slice(json)
            .map_err(|error| Error(format!("this Airflow's DAGs cannot be read: {error}")))
    }
}

/// Here and below, durations are in seconds.
#[derive(Deserialize)]
pub(super) struct Dag {
    pub id: String,
    pub file: String,
    pub description: String,
    pub tags: Vec<String>,
    pub schedule: Schedule,
    pub catchup: bool,
    pub max_active_runs: Option<u32>,
    pub max_active_tasks: Option<usize>,
    pub timeout: Option<f64>,
    pub fails_fast: bool,
    pub renders_objects: bool,
    /// The names of its own macros and filters.
    pub macros: Vec<String>,
    pub callbacks: Vec<String>,
    pub params: IndexMap<String, Param>,
    pub tasks: Vec<Task>,
}

#[derive(Deserialize)]
pub(super) struct Schedule {
    pub timetable: String,
    pub cron: Option<String>,
    pub delta: Option<f64>,
    /// A timetable that triggers has been given an interval besides.
    pub has_interval: bool,
    pub timezone: String,
    pub assets: Option<Assets>,
    /// When it first and last fires.
    pub first: Option<String>,
    pub last: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Assets {
    One { name: String, is_watched: bool },
    Alias(String),
    All(Vec<Assets>),
    Any(Vec<Assets>),
}

#[derive(Deserialize)]
pub(super) struct Param {
    /// One value, or none.
    pub default: Vec<Value>,
    pub schema: Value,
    pub description: String,
}

#[derive(Deserialize)]
pub(super) struct Task {
    pub id: String,
    /// The operator's, and then those that it inherits from.
    pub classes: Vec<String>,
    pub upstream: Vec<String>,
    pub trigger_rule: String,
    pub description: String,
    /// Empty unless it is one of Airflow's own operators that have a counterpart, and is not mapped.
    pub fields: IndexMap<String, Field>,
    pub params: IndexMap<String, Value>,
    pub has_hooks: bool,
    pub connections: Vec<String>,
    /// The keys of the context that it is seen to use, and that only Airflow's servers know.
    pub unavailable: Vec<String>,
    pub expansion: Option<Expansion>,
    pub outlets: Vec<Assets>,
    pub sensor: Option<Sensor>,
    pub retries: u32,
    pub backoff: f64,
    pub retry_delay: Option<f64>,
    pub max_retry_delay: Option<f64>,
    pub execution_timeout: Option<f64>,
    /// It may skip all that follows it, and not only its direct successors.
    pub skips_all: bool,
    pub mails: bool,
    pub pushes: bool,
    pub limit: Option<u32>,
    pub pool: Option<String>,
    pub pool_slots: Option<u32>,
    pub priority_weight: Option<i64>,
    pub queue: Option<String>,
    pub is_setup: bool,
    pub is_teardown: bool,
    pub on_failure_fail_dagrun: bool,
    pub depends_on_past: bool,
    /// The names of arguments that are set and have no counterpart.
    pub unkept: Vec<String>,
}

impl Task {
    pub fn is_a(&self, class: &str) -> bool {
        self.classes.iter().any(|it| it == class)
    }

    /// Airflow's scheduler ends such a task without running it.
    pub fn is_empty(&self) -> bool {
        (self.is_a("EmptyOperator") || self.is_a("DummyOperator")) && !self.has_hooks
    }
}

#[derive(Deserialize)]
pub(super) struct Expansion {
    /// None if another task decides it.
    pub count: Option<u32>,
    pub is_of_group: bool,
}

#[derive(Deserialize)]
pub(super) struct Sensor {
    pub interval: f64,
    pub timeout: f64,
    /// It is skipped where it would fail.
    pub skips: bool,
    pub defers: bool,
}

/// An operator's argument.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Field {
    Value(Value),
    Template(Vec<Node>),
    List(Vec<Field>),
    Map(IndexMap<String, Field>),
    Other,
}

impl Field {
    /// Whether Python would take it for false.
    pub fn is_unset(&self) -> bool {
        match self {
            Self::Value(value) => value.is_null() || *value == false || *value == "",
            Self::Template(nodes) => nodes.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Map(fields) => fields.is_empty(),
            Self::Other => false,
        }
    }

    /// If it is a text in which nothing is expanded.
    pub fn constant(&self) -> Option<&str> {
        match self {
            Self::Value(value) => value.as_str(),
            Self::Template(nodes) if let [Node::Text(text)] = &nodes[..] => Some(text),
            _ => None,
        }
    }

    /// Its elements, or else itself.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ if self.is_unset() => &[],
            _ => std::slice::from_ref(self),
        }
    }
}

/// A part of a template, as Jinja has parsed it.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Node {
    Text(String),
    Name(String),
    Constant(Value),
    Field(Box<Node>, String),
    Filter(Box<Node>, String),
    Call(Box<Node>, Vec<Node>, IndexMap<String, Node>),
    Other,
}
