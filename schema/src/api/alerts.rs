//! Channels, the rules that send alerts to them, and the alerts themselves.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::project::Project;
use crate::state::{AlertEvent, ChannelKind};

/// The most channels, and the most alert rules, of a project.
pub const MAX_CHANNELS: usize = 100;
pub const MAX_ALERT_RULES: usize = 100;

/// The body of a request to make or change a channel.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewChannel {
    pub url: String,
    /// Without this, it follows from the address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<ChannelKind>,
    /// The key that signs each message, PagerDuty's routing key, or the mail server's password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

/// A channel, without the parts of its address that are secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Channel {
    pub name: String,
    pub kind: ChannelKind,
    pub host: String,
    /// Alerts that are still to be sent.
    pub waiting: u64,
    /// Messages that it has taken.
    pub sent: u64,
    /// Messages that were given up, since it kept refusing them for what they hold.
    pub refused: u64,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_sent_at: Option<Timestamp>,
    /// Why the latest try failed. Null if it did not.
    pub error: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub failing_since: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
    pub updated_by: String,
}

/// The body of a request to make or change an alert rule.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAlertRule {
    pub on: Vec<AlertEvent>,
    /// The names of its workflows, with `*` and `?`. All by default. `worker_lost` heeds neither this nor `tag`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#match: Option<String>,
    /// Only workflows that have this tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// A channel.
    pub to: String,
    /// How long a task may wait for a worker until it is `stuck`. The default is 15m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stuck_after: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AlertRule {
    pub name: String,
    pub on: Vec<AlertEvent>,
    pub r#match: String,
    pub tag: Option<String>,
    pub to: String,
    /// Null unless it is on `stuck`.
    pub stuck_after: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
    pub updated_by: String,
}

/// One message to a channel. A `webhook` channel gets exactly this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    /// The same each time that it is sent, so that a receiver can drop a repeat.
    pub id: String,
    /// An [`AlertEvent`], `summary` for many that came at once, or `test`.
    pub event: String,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub project: Project,
    /// One line, such as `sales failed`.
    pub title: String,
    /// Why it happened. In a summary, a line for each kind of event, and then the first few.
    pub reason: String,
    pub workflow: Option<String>,
    pub run: Option<String>,
    pub task: Option<String>,
    pub worker: Option<String>,
    /// The end of the failed task's log, with its secrets masked.
    pub log: Option<String>,
    /// The page that shows it.
    pub url: String,
    /// How many events it stands for.
    pub count: u64,
    /// In a summary, each of those, without its log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(no_recursion)]
    pub alerts: Vec<Alert>,
}
