//! Summaries for the web pages.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::approvals::Quorum;
use super::runs::Run;
use super::triggers::Schedule;
use super::workflows::Workflow;

/// A workflow at a glance.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    pub workflow: Workflow,
    pub schedule: Option<Schedule>,
    /// Its last ten runs, newest first, without their params.
    pub recent: Vec<Run>,
}

/// The shape of a run's version.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Graph {
    /// In the order of the run's tasks, without items and handlers.
    pub tasks: Vec<GraphTask>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GraphTask {
    pub name: String,
    /// Places in the same list.
    pub needs: Vec<u32>,
}

/// How a run's first tasks have gone.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Outline {
    pub run: String,
    pub tasks: Vec<TaskOutline>,
    /// Whether it has more.
    pub is_cut: bool,
}

/// What it takes to draw a [`Task`](super::Task), whose fields of the same names these are.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TaskOutline {
    pub name: String,
    pub state: crate::TaskState,
    pub attempt: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_failure: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_marked: bool,
    /// An approval or a dependent, whose attempt is spent waiting.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_idle: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_child_run: bool,
    /// Its `queued_at`, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queued_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_ms: Option<i64>,
}

/// What is wrong with a workflow file, or else what it holds.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Checked {
    pub errors: Vec<super::Fault>,
    pub name: Option<String>,
    pub graph: Option<Graph>,
}

/// The tasks that wait for a worker of one group.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Queue {
    pub group: String,
    pub depth: u64,
    /// The earliest `queued_at` among the first tasks of each type and run priority.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub oldest: Option<Timestamp>,
}

/// A run's first task that waits for a worker, or that holds or waits for a slot of a pool.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WaitingTask {
    pub run: String,
    pub workflow: String,
    pub task: String,
    pub group: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
    pub reason: String,
    /// How many of the workers that are attached may run it, now or once they have room.
    pub workers: usize,
}

/// A task that waits for approval.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub run: String,
    pub workflow: String,
    pub task: String,
    pub reason: String,
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    /// These three are its run's.
    #[serde(default)]
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    #[serde(default)]
    pub started_by: String,
    #[serde(default)]
    #[schema(value_type = Object)]
    pub params: serde_json::Map<String, serde_json::Value>,
    #[serde(flatten)]
    pub quorum: Quorum,
}
