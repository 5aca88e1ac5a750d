//! Work that the engine has still to do.

use prost::{Enumeration, Message};

use super::End;

/// A bounded piece of work on one run, or a chore, which belongs to none. It is stored under a timer when it is not due yet, does not
/// fit in its transaction, or its run is set aside.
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
    /// It was put off because its run was set aside.
    #[prost(bool, tag = "5")]
    pub set_aside: bool,
    /// What a chore is about.
    #[prost(bytes = "vec", tag = "6")]
    pub subject: Vec<u8>,
    #[prost(bytes = "vec", tag = "7")]
    pub until: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum JobKind {
    /// Tells the successors of `task`, from `offset` on, that it has ended.
    Release = 0,
    /// Goes on through the needs of `task`.
    Join = 1,
    /// Queues `task`, whose delay is over, or ends its wait, which has timed out.
    Wake = 2,
    /// Halts the run, whose time is up. `offset` counts its retries when the time was set.
    Timeout = 3,
    /// Brings the tasks of a halted, paused or resumed run in line with that, from `task` on.
    Sweep = 4,
    /// Records `end` for attempt `offset` of `task`.
    Finish = 5,
    /// Puts `task` back in the queue.
    Requeue = 6,
    /// Begins an attempt of `task`, which needs no worker.
    Begin = 7,
    /// Halts the run for another. `offset` is the [`Halt`](super::Halt), and `end` has the reason. Unless
    /// `task` is 0, it is the generation that is meant.
    Halt = 8,
    /// `task`, or the run, has been given its place.
    Admitted = 9,
    /// Skips the run, which has been taken out of its line. `end` has the reason.
    Dismissed = 10,
    /// Marks the run as late.
    Deadline = 11,
    /// Pauses or resumes a child run as its parent is.
    Follow = 12,
    /// Makes the tasks that a retry runs again pending, from `task` on.
    Reset = 13,
    /// Joins those tasks, from `task` on.
    Rejoin = 14,
    /// Has the dependent `task` look at its period number `offset`.
    Look = 15,
    /// Records for dependents how the run stands.
    Publish = 16,
    /// Brings the run to its line, or begins it.
    Arrive = 17,
    /// A chore: fills the free places of the gate whose key is `subject`.
    Admit = 64,
    /// A chore: has the waiters whose keys are from `subject` to `until` look.
    Alert = 65,
    /// A chore: moves on the backfill whose id is `subject`.
    Backfill = 66,
}

impl Job {
    pub fn is_chore(&self) -> bool {
        self.kind >= JobKind::Admit as i32
    }
}

/// Marks a run whose records cannot be read or changed, so that it holds up no other.
#[derive(Clone, PartialEq, Message)]
pub struct SetAside {
    #[prost(string, tag = "1")]
    pub cause: String,
    #[prost(uint32, tag = "2")]
    pub tries: u32,
    #[prost(int64, tag = "3")]
    pub next_try_at: i64,
}
