//! The bodies of the HTTP API, shared by the gateway and its clients.

mod backfills;
mod control;
mod overviews;
mod triggers;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

pub use self::{backfills::*, control::*, overviews::*, triggers::*};
use crate::{Priority, Role, RunState, TaskState};

/// The most items in one page of a list.
pub const MAX_PAGE: usize = 1000;
/// The size of one file or artifact, where there is a bucket to take it.
pub const MAX_BLOB_BYTES: u64 = 64 << 30;
/// The size of one secret.
pub const MAX_SECRET_BYTES: usize = 64 << 10;
/// The size of the comment on an approval or a rejection.
pub const MAX_COMMENT_BYTES: usize = 4 << 10;
/// The number of files that one workflow uploads.
pub const MAX_FILES: usize = 2000;

/// One page of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, or null after the last.
    pub next: Option<String>,
}

/// An error, as RFC 9457 describes it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// `urn:porpoise:problem:` and the code.
    pub r#type: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
    /// Stable, for programs: `not_found`, `invalid_workflow`, ...
    pub code: String,
    /// For `invalid_workflow`, each fault with its place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<Fault>,
}

/// One thing wrong in a workflow file. Lines and columns count from 1.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Fault {
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub help: Option<String>,
}

/// One immutable version of a workflow.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Workflow {
    pub name: String,
    /// From 1. Applying what is already the latest version makes no new one.
    pub version: u32,
    pub description: Option<String>,
    pub task_count: u32,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    pub created_by: String,
    /// Left out of lists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<Vec<Param>>,
    /// Left out of lists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<File>>,
    /// The file as it was applied. Only in the answer to a `GET` of one workflow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Workflows, tasks and pools that it names and that do not exist. Only in the answer to a `PUT`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// A param that a workflow declares.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Param {
    pub name: String,
    /// `string`, `integer`, `number`, `boolean`, `array`, `object`, or `any`.
    pub r#type: String,
    pub required: bool,
    pub default: Option<Value>,
    pub r#enum: Option<Vec<Value>>,
    pub description: Option<String>,
}

/// One of a workflow's `files`. A JSON list of these, itself uploaded as a blob, is the manifest that
/// `PUT /v1/workflows/{name}?files=SHA256` names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// Relative to the attempt's folder, with `/` between its parts.
    pub path: String,
    /// In hexadecimal.
    pub sha256: String,
    pub size: u64,
    #[serde(default)]
    pub executable: bool,
}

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
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: String,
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
    /// From 1.
    pub generation: u32,
    /// What started it: `manual`, `schedule`, `webhook`, `backfill`, or `workflow` for a child run.
    pub trigger: String,
    /// The name of the token that started it, or `schedule` or `webhook`.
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
    /// The run that the latest attempt of a `workflow` task started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child_run: Option<String>,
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
    /// `succeeded`, `failed`, `cancelled`, `lost`, or `returned` if it never started.
    pub outcome: String,
    pub reason: String,
    pub worker: String,
    pub exit_code: Option<i32>,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub ended_at: Timestamp,
}

/// A worker whose lease has not ended, as of its latest heartbeat.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Worker {
    /// Its session.
    pub id: String,
    pub name: String,
    pub host: String,
    pub version: String,
    pub groups: Vec<String>,
    pub task_types: Vec<String>,
    pub slots: u32,
    /// Slots in use.
    pub running: u32,
    /// Slots that it is willing to fill now.
    pub capacity: u32,
    /// Why `capacity` is below `slots`.
    pub limited_by: Option<String>,
    /// False once it has missed its heartbeats.
    pub responding: bool,
    pub cores: u32,
    pub cpu_percent: f32,
    pub load_average: f32,
    pub memory_total: u64,
    pub memory_available: u64,
    pub lease_ms: u64,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub last_heartbeat: Timestamp,
}

/// What one gateway has asked of the store since it started.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StoreStats {
    pub commits: u64,
    /// Commits that were refused because of a conflict, and tried again.
    pub conflicts: u64,
    pub keys_read: u64,
    pub keys_written: u64,
    pub bytes_committed: u64,
}

/// The body of a request for a new token.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub role: Role,
    /// For a worker's token, the groups that it may serve; `default` alone if none is named.
    #[serde(default)]
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub name: String,
    pub role: Role,
    pub groups: Vec<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// The secret itself. Only in the answer that creates it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

/// What a restore has put in the store.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Restored {
    /// The format that the backup was in.
    pub format: u32,
    /// The size of the backup.
    pub bytes: u64,
}

/// The body of a request to store a secret.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSecret {
    pub value: String,
}

/// A stored secret, without its value.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Secret {
    pub name: String,
    /// Names the key that it is encrypted with.
    pub key_id: String,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
    pub updated_by: String,
}

/// What encrypting every secret with the first key has done.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Rekeyed {
    pub key_id: String,
    /// How many secrets that key now encrypts.
    pub secrets: u64,
    /// How many masked values of runs it now encrypts: outputs, items and params, in pieces of up to 64 KiB.
    #[serde(default)]
    pub values: u64,
    /// How many such pieces none of the gateway's keys opens. They are left as they are.
    #[serde(default)]
    pub unreadable: u64,
}

/// The optional body of an approval or a rejection.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Verdict {
    pub comment: String,
}
