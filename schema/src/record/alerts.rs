//! Channels, alert rules, and the alerts that wait to be sent.

use prost::Message;

use super::Sealed;
use crate::{AlertEvent, ChannelKind};

#[derive(Clone, PartialEq, Message)]
pub struct Channel {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "ChannelKind", tag = "2")]
    pub kind: i32,
    /// What may be shown of its address.
    #[prost(string, tag = "3")]
    pub host: String,
    /// Its URL and its secret, as a JSON list. The channel's key is the associated data.
    #[prost(message, required, tag = "4")]
    pub address: Sealed,
    #[prost(int64, tag = "5")]
    pub updated_at: i64,
    #[prost(string, tag = "6")]
    pub updated_by: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct AlertRule {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "AlertEvent", repeated, tag = "2")]
    pub on: Vec<i32>,
    #[prost(string, tag = "3")]
    pub pattern: String,
    #[prost(string, optional, tag = "4")]
    pub tag: Option<String>,
    /// Its stored name.
    #[prost(string, tag = "5")]
    pub channel: String,
    #[prost(uint64, tag = "6")]
    pub stuck_after_ms: u64,
    #[prost(int64, tag = "7")]
    pub updated_at: i64,
    #[prost(string, tag = "8")]
    pub updated_by: String,
}

/// One event, in one channel's outbox.
#[derive(Clone, PartialEq, Message)]
pub struct Alert {
    #[prost(enumeration = "AlertEvent", tag = "1")]
    pub event: i32,
    #[prost(int64, tag = "2")]
    pub at: i64,
    #[prost(string, tag = "3")]
    pub reason: String,
    /// Its plain name.
    #[prost(string, optional, tag = "4")]
    pub workflow: Option<String>,
    #[prost(bytes = "vec", optional, tag = "5")]
    pub run: Option<Vec<u8>>,
    #[prost(string, optional, tag = "6")]
    pub task: Option<String>,
    #[prost(string, optional, tag = "7")]
    pub worker: Option<String>,
    /// The token of the attempt whose log it shows.
    #[prost(bytes = "vec", optional, tag = "8")]
    pub log: Option<Vec<u8>>,
}

/// How sending to a channel stands. Whoever sends to it writes this first.
#[derive(Clone, PartialEq, Message)]
pub struct Sending {
    /// The ids of the alerts of the message that is being tried. They stay the same until it has been sent.
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub alerts: Vec<Vec<u8>>,
    /// How many more it stands for, which found the outbox full.
    #[prost(uint64, tag = "2")]
    pub overflow: u64,
    /// Names the try that is under way, if one is.
    #[prost(fixed64, optional, tag = "3")]
    pub sender: Option<u64>,
    /// No other try begins before this.
    #[prost(int64, tag = "4")]
    pub next_due: i64,
    /// When its allowance of messages is whole again.
    #[prost(int64, tag = "5")]
    pub refill_due: i64,
    /// The tries of this message that have failed.
    #[prost(uint32, tag = "6")]
    pub failures: u32,
    #[prost(string, optional, tag = "7")]
    pub error: Option<String>,
    #[prost(int64, optional, tag = "8")]
    pub failing_since: Option<i64>,
    /// Counts messages.
    #[prost(uint64, tag = "9")]
    pub sent: u64,
    #[prost(int64, optional, tag = "10")]
    pub last_sent_at: Option<i64>,
    /// Counts the messages that were given up, since the service kept refusing them for what they hold.
    #[prost(uint64, tag = "11")]
    pub refused: u64,
    /// How many of the `failures` were such refusals.
    #[prost(uint32, tag = "12")]
    pub refusals: u32,
}
