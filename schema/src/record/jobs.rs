//! Jobs that the scheduler has still to do.

use prost::{Enumeration, Message};

use super::End;

/// The stored form of a job of the scheduler. The engine decodes it into an enum, which says what each kind does.
#[derive(Clone, PartialEq, Message)]
pub struct Job {
    #[prost(enumeration = "JobKind", tag = "1")]
    pub kind: i32,
    #[prost(uint32, tag = "2")]
    pub task: u32,
    #[prost(uint32, tag = "3")]
    pub offset: u32,
    #[prost(message, optional, boxed, tag = "4")]
    pub end: Option<Box<End>>,
    /// It was deferred because its run was quarantined.
    #[prost(bool, tag = "5")]
    pub set_aside: bool,
    /// What a global job is about.
    #[prost(bytes = "vec", tag = "6")]
    pub subject: Vec<u8>,
    #[prost(bytes = "vec", tag = "7")]
    pub until: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum JobKind {
    Release = 0,
    Join = 1,
    Wake = 2,
    Timeout = 3,
    Sweep = 4,
    Finish = 5,
    Requeue = 6,
    Begin = 7,
    Halt = 8,
    Admitted = 9,
    Dismissed = 10,
    Deadline = 11,
    Follow = 12,
    Reset = 13,
    Rejoin = 14,
    Look = 15,
    Publish = 16,
    Arrive = 17,
    /// From here on, they belong to no run.
    Admit = 64,
    Alert = 65,
    Backfill = 66,
    WakeConsumers = 67,
    Trigger = 68,
}

impl Job {
    pub fn is_global(&self) -> bool {
        self.kind >= JobKind::Admit as i32
    }
}

/// Marks a run whose records cannot be read or changed, so that it holds up no other.
#[derive(Clone, PartialEq, Message)]
pub struct Quarantine {
    #[prost(string, tag = "1")]
    pub cause: String,
    #[prost(uint32, tag = "2")]
    pub tries: u32,
    #[prost(int64, tag = "3")]
    pub next_try_at: i64,
}
