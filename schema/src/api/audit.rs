//! The audit log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A change, a sign-in, a backup, or a change that was refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// The name of a person or of a token.
    pub by: String,
    /// Such as `workflow.apply`, `run.start` or `task.approve`.
    pub action: String,
    /// Null for the install as a whole.
    pub project: Option<String>,
    /// A name, an id, or `RUN/TASK`. For a refusal whose path has none, that path.
    pub target: String,
    /// The IP address that the request came from.
    pub from: Option<String>,
    pub outcome: AuditOutcome,
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuditOutcome {
    Done,
    Refused,
}
