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

/// The tasks that wait for a worker of one group.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Queue {
    pub group: String,
    pub depth: u64,
    /// The earliest `queued_at` among the first tasks of each type and run priority.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub oldest: Option<Timestamp>,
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
    #[serde(flatten)]
    pub quorum: Quorum,
}
