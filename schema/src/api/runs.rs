//! Runs, their tasks and their attempts.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::approvals::Quorum;
use crate::project::Project;
use crate::resources::{Resources, Usage};
use crate::state::{Priority, RunState, TaskState};

/// The optional body of a request to start a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StartRun {
    #[schema(value_type = Object)]
    pub params: Map<String, Value>,
    /// Instead of the workflow's own.
    pub priority: Option<Priority>,
    /// The run's logical time. The moment of the start by default.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub time: Option<Timestamp>,
    /// Tasks that pass straight through, as if not enabled.
    pub skip: Vec<String>,
    /// If there are any, all other tasks pass straight through, and no handler runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    /// By task, an object of the outputs with which it succeeds in place of running.
    #[serde(skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub mocks: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: String,
    #[serde(default)]
    pub project: Project,
    pub workflow: String,
    pub version: u32,
    pub state: RunState,
    /// Why it waits, failed, was skipped, is stopping or is set aside.
    pub reason: Option<String>,
    pub priority: Priority,
    /// The logical time.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    #[schema(value_type = Object)]
    pub params: Map<String, Value>,
    /// Those that its workflow names, as they were at its start.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub vars: Map<String, Value>,
    /// Its workflow's `outputs`, once it has succeeded. Lists leave out these and `assets`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub outputs: Map<String, Value>,
    /// The updates that it was started for, as `run.assets` has them.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub assets: Map<String, Value>,
    /// It has not ended, and a task of it has failed, so it will fail unless that is retried or marked.
    #[serde(default)]
    pub failing: bool,
    /// From 1.
    pub generation: u32,
    /// What started it: `manual`, `schedule`, `webhook`, `backfill`, `asset`, or `workflow` or `group` for a child run.
    pub trigger: String,
    /// The person or the token that started it, or `schedule` or `webhook`.
    pub started_by: String,
    /// The run whose `workflow` task started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// The backfill that started it or a run above it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backfill: Option<String>,
    /// If its workflow has `concurrency`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub deadline: Option<Timestamp>,
    /// It passed its deadline before its tasks had ended.
    #[serde(default)]
    pub late: bool,
    /// The trace that holds the spans of its present generation, if that is recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    pub url: String,
    /// Those of its workflow, without their items.
    pub task_count: u32,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Task {
    pub name: String,
    pub r#type: String,
    pub state: TaskState,
    /// The latest attempt's number, from 1; 0 before the first.
    pub attempt: u32,
    #[schema(value_type = Object)]
    pub outputs: Map<String, Value>,
    /// Why it waits or how it ended. Null only for a task that is running undisturbed.
    pub reason: Option<String>,
    pub group: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// The worker of the latest attempt.
    pub worker: Option<String>,
    /// The cluster job that it submitted last, from the moment that the launcher names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// The run that the latest attempt of a `workflow` task or a group started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child_run: Option<String>,
    /// Of an item, the start of its value as text. One near a secret is left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_failure: bool,
    /// It has succeeded by a mark, and not by running.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_marked: bool,
    /// Whether `child_run` is of no workflow, but a part of this run: a group, or a graph that was decided at run time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_part: bool,
    /// For an approval with `approvers`, `required`, `not_starter` or `inputs`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<Quorum>>,
    /// What it asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// That of the latest attempt, once it has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    pub exit_code: Option<i32>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub queued_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
}

/// An attempt that has ended.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub attempt: u32,
    /// `succeeded`, `failed`, `cancelled`, `skipped`, `lost`, or `returned` if it never started.
    pub outcome: String,
    pub reason: String,
    pub worker: String,
    pub exit_code: Option<i32>,
    /// Absent if it had no process, or its worker was lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub ended_at: Timestamp,
}

/// A line of a log that holds the text that was searched for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LogMatch {
    pub run: String,
    pub task: String,
    pub attempt: u32,
    /// From 1.
    pub line: u64,
    /// How many bytes of the log come before the match.
    #[serde(default)]
    pub offset: u64,
    /// Of a long line, the part around the match.
    pub text: String,
}
