//! What a `dependent` task waits for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Window, is_default};

/// The most periods of one dependent, over all its windows.
pub const MAX_PERIODS: usize = 1000;
/// The most workflows and tasks that the dependents of one workflow name.
pub const MAX_UPSTREAMS: usize = 2000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependent {
    /// In the order of the file.
    pub upstreams: Vec<Upstream>,
    pub rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Upstream {
    pub workflow: String,
    /// Empty for the run as a whole.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: String,
    pub window: Window,
    #[serde(default, skip_serializing_if = "is_default")]
    pub if_failed: IfFailed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// An index into the upstreams.
    One(u32),
    All(Vec<Rule>),
    Any(Vec<Rule>),
}

/// What follows when all the runs of a period have ended without the success.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IfFailed {
    /// It goes on waiting, for a retry or another run.
    #[default]
    Wait,
    Fail,
}
