//! The workflow format. [`parse`] turns a YAML or JSON file into a checked [`Workflow`].
//!
//! A file passes through three forms: a tree of nodes that know their locations, the keys as the author wrote
//! them, and the workflow, with defaults applied and names resolved. `syntax` gives the first two. Each part of
//! the format has one file with its keys, its checks and its stored form, and so has each task type in `tasks`.
//!
//! Only the last form is stored, as JSON: a field added to it needs a default, and none can be renamed.

mod assets;
mod checker;
mod concurrency;
mod condition;
mod deadline;
mod definition;
mod exports;
mod for_each;
mod graph;
mod group;
mod include;
mod limits;
mod literals;
mod param;
mod paths;
mod poll;
mod process;
mod renumber;
mod requirements;
mod resources;
mod retry;
mod rights;
mod schedule;
mod sharing;
mod sql;
mod syntax;
mod task;
mod task_list;
mod tasks;
mod webhook;
mod window;

pub use assets::TriggeredBy;
pub use concurrency::{Concurrency, MAX_CONCURRENCY, MAX_KEY_BYTES, MAX_REPLACED, WhenFull};
pub use condition::Condition;
pub use deadline::Deadline;
pub use definition::{
    OnFailure, Workflow, check_tag, json_schema, parse, parse_data, parse_graph, top_level_keys,
};
pub use exports::Exports;
pub use for_each::{ForEach, MAX_ITEM_BYTES, MAX_ITEMS, MAX_ITEMS_AT_ONCE, MAX_ITEMS_BYTES, MAX_LOOPS};
pub use group::{DBT_BUILD, Subgraph};
pub use include::{add_included, locate_included};
pub use limits::*;
pub use param::{ParamError, is_reserved_param, same_value};
pub use paths::placed;
pub use process::{Process, Script, Typed};
pub use requirements::{MAX_REQUIREMENTS_BYTES, Requirements};
pub use retry::Retry;
pub use rights::check_rights;
pub use schedule::{Schedule, read_moment};
pub use sharing::{MAX_SHARED_WITH, Sharing, Use};
pub use sql::{Dialect, MAX_SCRIPT_STATEMENTS, Span, SplitError, Token, split_script};
pub use syntax::{Diagnostic, Diagnostics, MAX_DIAGNOSTICS};
pub use task::{DEFAULT_GROUP, Occasion, OnLost, Task, When};
pub use tasks::{
    Approval, Body, Call, Child, ClusterJob, DEFAULT_MAX_ROWS, Dependent, Function, Group, Http, IfFailed,
    MAX_APPROVERS, MAX_BOUND_VALUES, MAX_PERIODS, MAX_REQUIRED, MAX_UPSTREAMS, Payload, Query, Rendered,
    Rights, Rule, Sql, Statement, Upstream, Wait, Work,
};
pub use webhook::{Sender, Webhook};
pub use window::{Unit, Window};

pub use crate::cron::Missed;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
