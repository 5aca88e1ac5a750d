//! Where schedules and backfills stand, and what came of webhooks' deliveries. All times are on the wall clock.

use prost::Message;

use crate::{BackfillState, Priority, Which};

#[derive(Clone, PartialEq, Message)]
pub struct Schedule {
    #[prost(string, tag = "1")]
    pub workflow: String,
    /// The next instant. It may have passed.
    #[prost(int64, optional, tag = "2")]
    pub next: Option<i64>,
    /// The time in its timer's key: `next`, or later after an error.
    #[prost(int64, optional, tag = "3")]
    pub alarm: Option<i64>,
    /// The latest instant that has a run or is in a gap. None up to it fires again, whatever any clock says.
    #[prost(int64, tag = "4")]
    pub reached: i64,
    #[prost(bool, tag = "5")]
    pub enabled: bool,
    /// What the file said last. Only a change of that overrides someone's switch.
    #[prost(bool, tag = "6")]
    pub enabled_in_file: bool,
    #[prost(string, optional, tag = "7")]
    pub switched_by: Option<String>,
    #[prost(bytes = "vec", optional, tag = "8")]
    pub last_run: Option<Vec<u8>>,
    /// The latest few, oldest first.
    #[prost(message, repeated, tag = "9")]
    pub gaps: Vec<Gap>,
    /// Why it could not be fired at its last try.
    #[prost(string, optional, tag = "10")]
    pub error: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Calendar {
    #[prost(string, tag = "1")]
    pub name: String,
    /// A [`Calendar`](crate::calendar::Calendar).
    #[prost(bytes = "vec", tag = "2")]
    pub json: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub updated_at: i64,
    #[prost(string, tag = "4")]
    pub updated_by: String,
}

/// Instants in a row that got no run.
#[derive(Clone, PartialEq, Message)]
pub struct Gap {
    #[prost(int64, tag = "1")]
    pub first: i64,
    #[prost(int64, tag = "2")]
    pub last: i64,
    #[prost(string, tag = "3")]
    pub reason: String,
}

/// It holds none of the delivery's body.
#[derive(Clone, PartialEq, Message)]
pub struct Delivery {
    #[prost(bytes = "vec", tag = "1")]
    pub id: Vec<u8>,
    #[prost(int64, tag = "2")]
    pub at: i64,
    /// As the API names it.
    #[prost(string, tag = "3")]
    pub outcome: String,
    #[prost(string, optional, tag = "4")]
    pub reason: Option<String>,
    #[prost(string, optional, tag = "5")]
    pub sender_id: Option<String>,
    #[prost(string, optional, tag = "6")]
    pub event: Option<String>,
    #[prost(bytes = "vec", optional, tag = "7")]
    pub run: Option<Vec<u8>>,
}

/// How its runs have ended is counted under keys of their own, so that those never conflict on it.
#[derive(Clone, PartialEq, Message)]
pub struct Backfill {
    #[prost(string, tag = "1")]
    pub workflow: String,
    #[prost(enumeration = "BackfillState", tag = "2")]
    pub state: i32,
    #[prost(enumeration = "Which", tag = "3")]
    pub which: i32,
    #[prost(uint32, tag = "4")]
    pub limit: u32,
    /// As JSON.
    #[prost(bytes = "vec", tag = "5")]
    pub params: Vec<u8>,
    #[prost(enumeration = "Priority", optional, tag = "6")]
    pub priority: Option<i32>,
    /// The instants that have their turns first and last.
    #[prost(int64, tag = "7")]
    pub first: i64,
    #[prost(int64, tag = "8")]
    pub last: i64,
    #[prost(uint32, tag = "9")]
    pub total: u32,
    /// How many instants have had their turn, and how many of those got a run.
    #[prost(uint32, tag = "10")]
    pub reached: u32,
    #[prost(uint32, tag = "11")]
    pub started: u32,
    #[prost(bytes = "vec", optional, tag = "12")]
    pub last_run: Option<Vec<u8>>,
    /// Why it starts no more runs.
    #[prost(string, optional, tag = "13")]
    pub reason: Option<String>,
    #[prost(bool, tag = "14")]
    pub cancelled: bool,
    #[prost(string, tag = "15")]
    pub created_by: String,
    #[prost(int64, tag = "16")]
    pub created_at: i64,
    #[prost(int64, optional, tag = "17")]
    pub ended_at: Option<i64>,
}

/// A page of a backfill's instants, in the order of their turns.
#[derive(Clone, PartialEq, Message)]
pub struct Instants {
    #[prost(sfixed64, repeated, tag = "1")]
    pub times: Vec<i64>,
}
