//! The values in the store: protobuf messages, so that they can grow. A tag is never reused.
//!
//! Times are microseconds since 1970. Those named `due` are on a gateway's steady clock, and the rest
//! on its wall clock.

mod triggers;

use prost::{Enumeration, Message};

pub use self::triggers::{Delivery, Gap, Schedule};
use crate::{Priority, Role, RunState, TaskState};

/// The size of a chunk of a value that is too large for one key.
pub const CHUNK_BYTES: usize = 64 << 10;

#[derive(Clone, PartialEq, Message)]
pub struct Format {
    #[prost(uint32, tag = "1")]
    pub version: u32,
    /// While the store is being brought to `version`, the first key that is still to be changed.
    #[prost(bytes = "vec", optional, tag = "2")]
    pub migrating_at: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Blob {
    #[prost(uint64, tag = "1")]
    pub size: u64,
    #[prost(int64, tag = "2")]
    pub created_at: i64,
    /// Its name in the bucket, if its bytes are there and not in chunks.
    #[prost(string, optional, tag = "3")]
    pub object: Option<String>,
}

/// One immutable version of a workflow.
#[derive(Clone, PartialEq, Message)]
pub struct Version {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint32, tag = "2")]
    pub number: u32,
    /// The blob of the file as it was applied.
    #[prost(bytes = "vec", tag = "3")]
    pub source: Vec<u8>,
    /// The blob of its [`Definition`].
    #[prost(bytes = "vec", tag = "4")]
    pub definition: Vec<u8>,
    #[prost(string, optional, tag = "5")]
    pub description: Option<String>,
    #[prost(uint32, tag = "6")]
    pub task_count: u32,
    #[prost(int64, tag = "7")]
    pub created_at: i64,
    #[prost(string, tag = "8")]
    pub created_by: String,
}

/// What runs are made from. It is stored already checked, so that a stricter parser cannot strand them.
#[derive(Clone, PartialEq, Message)]
pub struct Definition {
    /// From [`Workflow::to_stored`](crate::workflow::Workflow::to_stored).
    #[prost(bytes = "vec", tag = "1")]
    pub workflow: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    pub files: Vec<File>,
}

#[derive(Clone, PartialEq, Message)]
pub struct File {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(bytes = "vec", tag = "2")]
    pub digest: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub size: u64,
    #[prost(bool, tag = "4")]
    pub executable: bool,
}

/// Read by every transaction that touches the run, so it is kept small and seldom written.
#[derive(Clone, PartialEq, Message)]
pub struct Run {
    #[prost(string, tag = "1")]
    pub workflow: String,
    #[prost(uint32, tag = "2")]
    pub version: u32,
    #[prost(bytes = "vec", tag = "3")]
    pub definition: Vec<u8>,
    #[prost(enumeration = "RunState", tag = "4")]
    pub state: i32,
    #[prost(enumeration = "Priority", tag = "5")]
    pub priority: i32,
    /// The logical time.
    #[prost(int64, tag = "6")]
    pub time: i64,
    #[prost(uint32, tag = "7")]
    pub generation: u32,
    #[prost(string, tag = "8")]
    pub trigger: String,
    #[prost(string, tag = "9")]
    pub started_by: String,
    #[prost(uint32, tag = "10")]
    pub task_count: u32,
    #[prost(int64, tag = "11")]
    pub created_at: i64,
    #[prost(int64, optional, tag = "12")]
    pub ended_at: Option<i64>,
    #[prost(enumeration = "Halt", tag = "13")]
    pub halt: i32,
    /// Why it is halted, or else its first failure that counts.
    #[prost(string, optional, tag = "14")]
    pub reason: Option<String>,
    #[prost(int64, optional, tag = "15")]
    pub timeout_due: Option<i64>,
    /// Tasks that pass straight through, in order.
    #[prost(uint32, repeated, tag = "16")]
    pub skip: Vec<u32>,
    /// How many of the tasks that nothing needs are known to have ended. The run ends when all have.
    #[prost(uint32, tag = "17")]
    pub joined: u32,
    /// The token of the attempt of a `workflow` task that started it.
    #[prost(bytes = "vec", optional, tag = "18")]
    pub parent: Option<Vec<u8>>,
    /// How many runs are above it.
    #[prost(uint32, tag = "19")]
    pub depth: u32,
}

/// Why a run's tasks are being stopped. A later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration)]
pub enum Halt {
    None = 0,
    /// `on_failure: stop`.
    Stop = 1,
    Timeout = 2,
    Cancel = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct Task {
    #[prost(enumeration = "TaskState", tag = "1")]
    pub state: i32,
    #[prost(string, tag = "2")]
    pub reason: String,
    /// Only while pending.
    #[prost(message, optional, tag = "3")]
    pub join: Option<Join>,
    /// Skipped because it is not enabled, which counts as a success for what follows.
    #[prost(bool, tag = "4")]
    pub passed: bool,
    /// The latest attempt.
    #[prost(message, optional, tag = "5")]
    pub attempt: Option<Attempt>,
    #[prost(uint32, tag = "6")]
    pub failures: u32,
    #[prost(uint32, tag = "7")]
    pub losses: u32,
    /// While waiting, its timer; 0 for none.
    #[prost(int64, tag = "8")]
    pub wake_due: i64,
    /// While queued, its queue's shard.
    #[prost(uint32, tag = "9")]
    pub shard: u32,
    #[prost(int64, optional, tag = "10")]
    pub queued_at: Option<i64>,
    #[prost(int64, optional, tag = "11")]
    pub ended_at: Option<i64>,
    #[prost(uint64, tag = "12")]
    pub outputs_bytes: u64,
    /// For a task with `for_each`, once its items are known.
    #[prost(message, optional, boxed, tag = "13")]
    pub items: Option<Box<Items>>,
}

impl Task {
    /// Whether its attempt waits for an approval or a child run.
    pub fn is_awaiting(&self) -> bool {
        self.state() == TaskState::Waiting && self.attempt.as_ref().is_some_and(|it| it.end.is_none())
    }
}

/// How far a task's items have got. They start in order, and one that has not started has no record.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Items {
    #[prost(uint32, tag = "1")]
    pub count: u32,
    #[prost(uint32, tag = "2")]
    pub started: u32,
    #[prost(uint32, tag = "3")]
    pub ended: u32,
    #[prost(uint32, tag = "4")]
    pub succeeded: u32,
    #[prost(uint32, tag = "5")]
    pub failed: u32,
    /// The lowest index among those that failed.
    #[prost(uint32, optional, tag = "6")]
    pub first_failed: Option<u32>,
    /// Of those that have ended.
    #[prost(uint64, tag = "7")]
    pub outputs_bytes: u64,
}

/// The jobs that a task's attempts have submitted to a cluster and may have left there, oldest first.
#[derive(Clone, PartialEq, Message)]
pub struct JobIds {
    #[prost(string, repeated, tag = "1")]
    pub ids: Vec<String>,
}

/// How far a pending task has got through its needs, and what it has seen of them.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Join {
    #[prost(uint32, tag = "1")]
    pub ended: u32,
    /// A need that failed.
    #[prost(uint32, optional, tag = "2")]
    pub failed: Option<u32>,
    /// A need whose own upstream failed.
    #[prost(uint32, optional, tag = "3")]
    pub upstream_failed: Option<u32>,
    #[prost(uint32, tag = "4")]
    pub skipped: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Attempt {
    #[prost(uint32, tag = "1")]
    pub number: u32,
    #[prost(bytes = "vec", tag = "2")]
    pub session: Vec<u8>,
    #[prost(string, tag = "3")]
    pub worker: String,
    #[prost(int64, tag = "4")]
    pub started_at: i64,
    #[prost(message, optional, tag = "5")]
    pub end: Option<End>,
    /// The run that an attempt of a `workflow` task started.
    #[prost(bytes = "vec", optional, tag = "6")]
    pub child: Option<Vec<u8>>,
}

/// How an attempt ended.
#[derive(Clone, PartialEq, Message)]
pub struct End {
    #[prost(enumeration = "Outcome", tag = "1")]
    pub outcome: i32,
    #[prost(string, tag = "2")]
    pub reason: String,
    #[prost(sint32, optional, tag = "3")]
    pub exit_code: Option<i32>,
    #[prost(int64, tag = "4")]
    pub at: i64,
    #[prost(uint64, tag = "5")]
    pub outputs_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Outcome {
    Succeeded = 0,
    Failed = 1,
    Cancelled = 2,
    /// Its worker was lost or stopped it. It may have done any part of its work.
    Lost = 3,
    /// It never started.
    Returned = 4,
    /// It failed in a way that no retry should follow: an expression, a missing secret, a rejection.
    Unrunnable = 5,
}

/// A bounded piece of work on one run. It is stored under a timer when it is not due yet, does not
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum JobKind {
    /// Tells the successors of `task`, from `offset` on, that it has ended.
    Release = 0,
    /// Goes on through the needs of `task`.
    Join = 1,
    /// Queues `task`, whose delay is over, or ends its wait, which has timed out.
    Wake = 2,
    /// Halts the run, whose time is up.
    Timeout = 3,
    /// Stops the tasks of a halted run, from `task` on.
    Sweep = 4,
    /// Records `end` for attempt `offset` of `task`.
    Finish = 5,
    /// Puts `task` back in the queue.
    Requeue = 6,
    /// Begins an attempt of `task`, which needs no worker.
    Begin = 7,
    /// Halts a child run for its parent. `offset` is the [`Halt`], and `end` has the reason.
    Halt = 8,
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

#[derive(Clone, PartialEq, Message)]
pub struct Idempotency {
    #[prost(bytes = "vec", tag = "1")]
    pub run: Vec<u8>,
    /// The hash of the request, which a repeat must match.
    #[prost(bytes = "vec", tag = "2")]
    pub request: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub created_at: i64,
}

/// The part of a session that heartbeats write. Claims never read it, so the two never conflict.
#[derive(Clone, PartialEq, Message)]
pub struct Worker {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub host: String,
    #[prost(string, tag = "3")]
    pub version: String,
    /// The name of its token. No other can resume the session.
    #[prost(string, tag = "4")]
    pub owner: String,
    #[prost(string, repeated, tag = "5")]
    pub groups: Vec<String>,
    #[prost(string, repeated, tag = "6")]
    pub task_types: Vec<String>,
    #[prost(uint32, tag = "7")]
    pub slots: u32,
    #[prost(uint64, tag = "8")]
    pub lease_ms: u64,
    #[prost(int64, tag = "9")]
    pub started_at: i64,
    /// As in its [`Lease`].
    #[prost(fixed64, tag = "10")]
    pub epoch: u64,
    /// Its attempts are being released.
    #[prost(bool, tag = "11")]
    pub ended: bool,
    /// Counts renewals, from a start of its own. The session ends when this stands still for a lease.
    #[prost(uint64, tag = "12")]
    pub beats: u64,
    #[prost(message, required, tag = "13")]
    pub status: Status,
    /// The shard of the gateway that it is attached to.
    #[prost(uint32, tag = "14")]
    pub shard: u32,
}

impl Worker {
    pub fn serves(&self, group: &str, task_type: &str) -> bool {
        self.groups.iter().any(|it| it == group) && self.task_types.iter().any(|it| it == task_type)
    }
}

/// What a worker last said of itself.
#[derive(Clone, PartialEq, Message)]
pub struct Status {
    #[prost(int64, tag = "1")]
    pub at: i64,
    #[prost(uint32, tag = "2")]
    pub capacity: u32,
    #[prost(string, tag = "3")]
    pub limited_by: String,
    #[prost(uint32, tag = "4")]
    pub cores: u32,
    #[prost(float, tag = "5")]
    pub cpu_percent: f32,
    #[prost(float, tag = "6")]
    pub load_average: f32,
    #[prost(uint64, tag = "7")]
    pub memory_total: u64,
    #[prost(uint64, tag = "8")]
    pub memory_available: u64,
}

/// The part of a session that claims and results read and write. That also fences a commit that
/// lands late: it conflicts with the one that replaced it.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Lease {
    /// Names the one stream that may claim for the session; none once it has ended.
    #[prost(fixed64, optional, tag = "1")]
    pub epoch: Option<u64>,
    #[prost(uint32, tag = "2")]
    pub held: u32,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Held {
    #[prost(bool, tag = "1")]
    pub cancelled: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Token {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes = "vec", tag = "2")]
    pub digest: Vec<u8>,
    #[prost(enumeration = "Role", tag = "3")]
    pub role: i32,
    #[prost(string, repeated, tag = "4")]
    pub groups: Vec<String>,
    #[prost(int64, tag = "5")]
    pub created_at: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Secret {
    #[prost(string, tag = "1")]
    pub name: String,
    /// Names the key that it is encrypted with.
    #[prost(string, tag = "2")]
    pub key_id: String,
    #[prost(bytes = "vec", tag = "3")]
    pub nonce: Vec<u8>,
    /// AES-256-GCM with its tag, and the name as associated data.
    #[prost(bytes = "vec", tag = "4")]
    pub ciphertext: Vec<u8>,
    #[prost(int64, tag = "5")]
    pub updated_at: i64,
    #[prost(string, tag = "6")]
    pub updated_by: String,
}
