//! Schedules, and the deliveries to webhooks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A workflow's schedule, and where it stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Schedule {
    pub workflow: String,
    pub cron: String,
    #[schema(value_type = String)]
    pub dialect: crate::cron::Dialect,
    pub timezone: String,
    #[schema(value_type = String)]
    pub missed: crate::cron::Missed,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calendar: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub business_day: Vec<i32>,
    pub enabled: bool,
    /// The token that turned it on or off, unless `enabled` comes from the file.
    pub switched_by: Option<String>,
    /// The next instants. Empty if it is off or has ended.
    #[schema(value_type = Vec<String>)]
    pub next: Vec<Timestamp>,
    pub last_run: Option<String>,
    /// The latest stretches of instants that got no run, oldest first.
    pub skipped: Vec<Skipped>,
    /// Why it cannot be fired.
    pub error: Option<String>,
    /// Why it has no more instants than `next`, if that is its calendar's fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Skipped {
    #[schema(value_type = String, format = DateTime)]
    pub first: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub last: Timestamp,
    pub reason: String,
}

/// What came of one request to a workflow's webhook.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// `started`, `repeated`, `filtered`, `handshake`, `refused` before it was verified, or `failed` after.
    pub outcome: String,
    pub reason: Option<String>,
    /// The sender's id for it.
    pub id: Option<String>,
    /// The event's type.
    pub event: Option<String>,
    pub run: Option<String>,
}
