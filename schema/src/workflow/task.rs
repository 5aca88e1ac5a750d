//! A task, with the workflow's defaults applied.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Body, Condition, DEFAULT_GROUP, ForEach, Occasion, is_default};
use crate::Priority;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Indexes into the workflow's tasks, ascending and without repeats.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: When,
    #[serde(default, skip_serializing_if = "is_default")]
    pub condition: Option<Condition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub for_each: Option<Box<ForEach>>,
    #[serde(default = "yes", skip_serializing_if = "bool::clone")]
    pub enabled: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_failure: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: Priority,
    #[serde(default = "default_group", skip_serializing_if = "is_default_group")]
    pub group: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Retry,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub delay: Option<Duration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_lost: OnLost,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pool: Option<String>,
    /// Set if it is a handler.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handles: Option<Occasion>,
    pub body: Body,
}

/// Which endings of its needs let a task run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// None failed, and not all were skipped.
    #[default]
    Success,
    /// One of them failed.
    Failure,
    /// None was kept from running by a failure, and not all were skipped. They may have failed themselves.
    Finished,
    /// Any.
    Always,
}

/// What happens to a task whose worker is lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnLost {
    /// It runs again elsewhere, without using up a retry.
    #[default]
    Retry,
    /// It fails, and is not retried: for work that must never repeat.
    Fail,
}

/// How often a failed task is tried again, and after how long.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    /// The attempts after the first.
    pub times: u32,
    pub delay: Duration,
    /// At least 1.
    pub backoff: f64,
    pub max_delay: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self { times: 0, delay: Duration::ZERO, backoff: 1.0, max_delay: Duration::from_secs(3600) }
    }
}

impl Retry {
    /// The wait that follows a task's nth failure, counted from 1.
    pub fn delay_after(&self, failures: u32) -> Duration {
        // Kept finite, so that no delay stays no delay.
        let factor = self.backoff.powf(f64::from(failures.saturating_sub(1))).min(f64::MAX);
        Duration::try_from_secs_f64(self.delay.as_secs_f64() * factor)
            .map_or(self.max_delay, |wait| wait.min(self.max_delay))
    }
}

fn yes() -> bool {
    true
}

fn default_group() -> String {
    DEFAULT_GROUP.to_owned()
}

fn is_default_group(group: &str) -> bool {
    group == DEFAULT_GROUP
}
