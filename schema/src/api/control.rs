//! Pools, and what people do to a run that exists.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::runs::Run;

/// The largest limit of a pool.
pub const MAX_POOL_LIMIT: u32 = 1_000_000;

/// The body of a request to make or resize a pool.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPool {
    /// 0 holds all its tasks back.
    pub limit: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Pool {
    pub name: String,
    /// Null if tasks wait for it and nobody has made it.
    pub limit: Option<u32>,
    /// Tasks that are queued or running.
    pub in_use: u32,
    pub waiting: u64,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub updated_at: Option<Timestamp>,
    pub updated_by: Option<String>,
}

/// The optional body of a request to retry a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// Runs these tasks and all that follows them again, in place of those that failed.
    pub from: Vec<String>,
    /// Retries only these tasks or items, which have failed. The run may be under way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<String>,
    /// Moves the run to its workflow's latest version.
    pub latest: bool,
    /// Changes nothing, and says what would run again.
    pub dry_run: bool,
}

/// The optional body of a request to mark a task as succeeded.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mark {
    pub comment: String,
    /// What the tasks that follow it find as its outputs.
    #[schema(value_type = Object)]
    pub outputs: Map<String, Value>,
    /// Changes nothing, and says what would run again.
    pub dry_run: bool,
}

/// A run after a retry or a mark, or as it stands after a dry run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Retried {
    #[serde(flatten)]
    pub run: Run,
    /// The tasks that are decided again, in the order of the run's tasks.
    pub again: Vec<String>,
}

/// Something that a person has done to a run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Action {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// The name of their token.
    pub by: String,
    /// `cancel`, `pause`, `resume`, `retry`, `mark`, `approve` or `reject`.
    pub action: String,
    pub task: Option<String>,
    pub detail: Option<String>,
}

/// The optional body of an approval or a rejection.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Verdict {
    pub comment: String,
    /// The values of the approval's `inputs`. A rejection takes none.
    #[serde(skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub inputs: Map<String, Value>,
}

impl Verdict {
    pub fn with_comment(comment: &str) -> Self {
        Self { comment: comment.into(), inputs: Map::new() }
    }
}
