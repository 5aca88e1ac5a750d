//! Workers, tokens, secrets and the store.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::resources::Resources;
use crate::state::Role;
use crate::units::{self, MAX_DURATION};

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
    /// It takes no tasks until it is resumed.
    #[serde(default)]
    pub drained: bool,
    /// False once it has missed its heartbeats.
    pub responding: bool,
    pub cores: u32,
    pub cpu_percent: f32,
    pub load_average: f32,
    pub memory_total: u64,
    pub memory_available: u64,
    /// What it has for tasks with `resources`. Null for a release that knows none.
    #[serde(default)]
    pub resources: Option<Resources>,
    /// What its running tasks have asked for.
    #[serde(default)]
    pub in_use: Resources,
    /// What it keeps free for a task that waits for room.
    #[serde(default)]
    pub reserved: Resources,
    /// Whether a control group holds tasks to what they ask for. Otherwise it only watches their memory.
    #[serde(default)]
    pub enforces_resources: bool,
    pub lease_ms: u64,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub last_heartbeat: Timestamp,
}

/// The optional body of a request to drain a worker.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewDrain {
    /// Attempts that still run after this long are stopped, and count as lost. Without it, they take as long as they need.
    pub timeout: Option<Lifetime>,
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
#[schema(as = NewToken)]
pub struct TokenRequest {
    pub name: String,
    pub role: Role,
    /// For a worker's token, the groups that it may serve; `default` alone if none is named.
    #[serde(default)]
    pub groups: Vec<String>,
    /// The projects in which it has its role, or `*` for all. If none is named, an admin has all and any other `default`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub projects: Vec<String>,
    /// Without this, it lasts until it is revoked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_in: Option<Lifetime>,
}

/// A duration such as `30d`, or a number of seconds.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a duration such as \"30d\", or a number of seconds")]
pub enum Lifetime {
    Duration(String),
    Seconds(f64),
}

impl Lifetime {
    pub fn duration(&self) -> Result<Duration, String> {
        let duration = match self {
            Self::Duration(text) => units::parse_duration(text).map_err(|error| error.to_string())?,
            Self::Seconds(seconds) => Duration::try_from_secs_f64(*seconds).unwrap_or_default(),
        };
        let limit =
            || format!("it must be more than zero, and at most {}", units::format_duration(MAX_DURATION));
        Some(duration).filter(|it| !it.is_zero() && *it <= MAX_DURATION).ok_or_else(limit)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub name: String,
    pub role: Role,
    pub groups: Vec<String>,
    /// As they were given.
    #[serde(default)]
    pub projects: Vec<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// The person or the token that made it. Null if that was not recorded.
    #[serde(default)]
    pub created_by: Option<String>,
    /// Null if it lasts until it is revoked.
    #[serde(default)]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// To within a minute. Null if it has not been used.
    #[serde(default)]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_used_at: Option<Timestamp>,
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
