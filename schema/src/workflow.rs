//! The workflow format. [`parse`] turns a YAML or JSON file into a checked [`Workflow`].
//!
//! A file passes through three forms: a tree of nodes that know their places (`node`), the keys as the
//! author wrote them (`file`), and the workflow, with defaults applied and names resolved (`build`).
//! Only the last is stored, so a field added to it needs a default.

mod body;
mod build;
mod cluster_job;
mod dependent;
mod diagnostic;
mod file;
mod for_each;
mod graph;
mod http;
mod node;
mod param;
mod read;
mod renumber;
mod runs;
mod schedule;
mod script;
mod sql;
mod task;
mod webhook;
mod window;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use body::{Approval, Body, Child, Rendered, Typed, Work};
pub use cluster_job::ClusterJob;
pub use dependent::{Dependent, IfFailed, MAX_PERIODS, MAX_UPSTREAMS, Rule, Upstream};
pub use diagnostic::{Diagnostic, Diagnostics, MAX_DIAGNOSTICS};
pub use for_each::{ForEach, MAX_ITEM_BYTES, MAX_ITEMS, MAX_ITEMS_AT_ONCE, MAX_ITEMS_BYTES, MAX_LOOPS};
pub use http::{Http, Payload};
pub use param::{ParamError, is_reserved_param};
pub use runs::{Concurrency, Deadline, MAX_CONCURRENCY, MAX_KEY_BYTES, MAX_REPLACED, Occasion, WhenFull};
pub use schedule::{Missed, Schedule, read_moment};
pub use script::{Condition, Process, Script};
pub use sql::{
    DEFAULT_MAX_ROWS, Dialect, MAX_BOUND_VALUES, MAX_SCRIPT_STATEMENTS, Query, Span, SplitError, Sql,
    Statement, Token,
};
pub use task::{OnLost, Retry, Task, When};
pub use webhook::{Sender, Webhook};
pub use window::{Unit, Window};

use crate::{Priority, api, expr};

/// The largest workflow file.
pub const MAX_SOURCE_BYTES: usize = 16 << 20;
/// The most text in a workflow once its aliases, and again once its `defaults`, are written out.
pub const MAX_EXPANDED_BYTES: usize = 32 << 20;
/// The most keys and values in a file once its aliases are written out.
pub const MAX_NODES: usize = 4_000_000;
/// How deep lists and mappings may nest, in a file or in a run's params.
pub const MAX_NESTING: usize = 32;
/// The most tasks in a workflow.
pub const MAX_TASKS: usize = 200_000;
/// The most `needs` in a workflow, over all its tasks.
pub const MAX_NEEDS: usize = 1_000_000;
/// The most tasks that one `if`, or one script with its settings, may name.
pub const MAX_READS: usize = 64;
/// The most expressions in one task, or in the defaults of all params.
pub const MAX_EXPRESSIONS: usize = 256;
/// The most secrets that one task may name.
pub const MAX_SECRETS: usize = 32;
/// The most params in a workflow.
pub const MAX_PARAMS: usize = 256;
/// The size of a run's resolved params, as JSON.
pub const MAX_PARAMS_BYTES: usize = 64 << 10;
/// The largest `retry.times`.
pub const MAX_RETRIES: u32 = 1_000_000;
/// Linux's limit on one argument or one `name=value`, its final NUL included.
pub const MAX_VARIABLE_BYTES: usize = 128 << 10;
/// The size of all of a process's params, `env` and `interpreter`: half of what Linux allows by default.
pub const MAX_ENVIRONMENT_BYTES: usize = 1 << 20;
/// The group of tasks that name none. It runs on any worker that is not exclusive.
pub const DEFAULT_GROUP: &str = "default";

/// A checked workflow: its graph has no cycle, and every name in it exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: Priority,
    pub timezone: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedule: Option<Schedule>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub webhook: Option<Webhook>,
    /// Files and folders, relative to the workflow file and never above it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub concurrency: Option<Concurrency>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deadline: Option<Deadline>,
    #[serde(default, skip_serializing_if = "is_default")]
    params: Vec<param::Param>,
    /// In the order of the file.
    pub tasks: Vec<Task>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub handlers: Vec<Task>,
}

/// What a failed task does to the rest of its run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    /// Unrelated branches finish.
    #[default]
    Continue,
    /// All tasks are cancelled but those with `when: failure` or `when: always`.
    Stop,
}

/// Reads and checks a workflow file, in YAML or JSON.
pub fn parse(source: &[u8]) -> Result<Workflow, Diagnostics> {
    let text = diagnostic::decode(source)?;
    let mut report = diagnostic::Report::new(text);
    let workflow = node::parse(text, &mut report).and_then(|root| build::workflow(&root, &mut report));
    report.finish(workflow)
}

/// Reads any YAML or JSON file, with the syntax and limits of a workflow file.
pub fn parse_data(source: &[u8]) -> Result<Value, Diagnostics> {
    let text = diagnostic::decode(source)?;
    let mut report = diagnostic::Report::new(text);
    let value = node::parse(text, &mut report).and_then(|root| read::Read::read(&root, &mut report));
    report.finish(value)
}

/// The JSON Schema of a workflow file, for editors.
pub fn json_schema() -> Value {
    schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<file::WorkflowKeys>()
        .to_value()
}

impl Workflow {
    /// The form to store. Equal workflows give equal bytes.
    pub fn to_stored(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a workflow has only string keys")
    }

    pub fn from_stored(stored: &[u8]) -> Result<Self, serde_json::Error> {
        serde_json::from_slice(stored)
    }

    /// Its tasks, and then its handlers.
    pub fn all_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().chain(&self.handlers)
    }

    /// The declared params, in order. A default that holds an expression is shown as written.
    pub fn describe_params(&self) -> Vec<api::Param> {
        self.params.iter().map(param::Param::describe).collect()
    }

    /// The value of every param for one run, in the order of their declarations.
    pub fn resolve_params(
        &self,
        given: &Map<String, Value>,
        run: &expr::RunFacts,
    ) -> Result<Map<String, Value>, ParamError> {
        param::resolve(&self.params, given, &self.timezone, run)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
