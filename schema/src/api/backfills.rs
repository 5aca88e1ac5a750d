//! Backfills, and requests for them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::project::Project;
use crate::state::{BackfillState, Priority, Which};

/// The most instants of one backfill.
pub const MAX_BACKFILL_INSTANTS: usize = 100_000;
/// The most runs of one backfill that are under way at once.
pub const MAX_BACKFILL_LIMIT: u32 = 1000;

/// The body of a request for a backfill. It has `from` or `times`. A time is in RFC 3339, or is a date,
/// with or without a time of day, in the workflow's time zone.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewBackfill {
    pub from: Option<String>,
    /// Included, and a date includes its whole day. Now by default, and at the latest.
    pub to: Option<String>,
    /// The instants of the range. By default those of the workflow's schedule, or else each midnight.
    pub cron: Option<String>,
    pub times: Vec<String>,
    pub which: Which,
    /// How many of its runs may be under way at once; 1 by default.
    pub limit: Option<u32>,
    pub newest_first: bool,
    #[schema(value_type = Object)]
    pub params: Map<String, Value>,
    /// Instead of the workflow's own.
    pub priority: Option<Priority>,
    /// Stores nothing, and says which instants would get a run.
    pub dry_run: bool,
}

/// The answer to a dry run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BackfillPreview {
    pub timezone: String,
    /// The instants that were looked at.
    pub total: u32,
    /// Those that would get a run, in their order.
    #[schema(value_type = Vec<String>)]
    pub times: Vec<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Backfill {
    pub id: String,
    #[serde(default)]
    pub project: Project,
    pub workflow: String,
    pub state: BackfillState,
    /// Why it starts no more runs.
    pub reason: Option<String>,
    pub which: Which,
    pub limit: u32,
    /// The instants that have their turns first and last.
    #[schema(value_type = String, format = DateTime)]
    pub first: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub last: Timestamp,
    /// Its instants: the sum of the six counts that follow.
    pub total: u32,
    /// Those that have not had their turn.
    pub remaining: u32,
    /// Those that needed no run.
    pub passed_over: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    /// Runs that were cancelled or skipped.
    pub cancelled: u32,
    pub created_by: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
}
