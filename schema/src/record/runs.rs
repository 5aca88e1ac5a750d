//! Runs, their tasks and their attempts.

use prost::{Enumeration, Message};

use super::{Link, Period, Trace};
use crate::{Priority, Project, RunState, TaskState};

/// Read by every transaction that touches the run, so it is kept small and seldom written.
#[derive(Clone, PartialEq, Message)]
pub struct Run {
    /// Its [stored name](crate::Project).
    #[prost(string, tag = "1")]
    pub workflow: String,
    #[prost(uint32, tag = "2")]
    pub version: u32,
    /// The digest of its definition. For a group, the index of each group on the way down follows, in four bytes.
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
    #[prost(enumeration = "Stage", tag = "20")]
    pub stage: i32,
    #[prost(enumeration = "Pause", tag = "21")]
    pub pause: i32,
    /// Its key, if its workflow has `concurrency`.
    #[prost(string, optional, tag = "22")]
    pub concurrency_key: Option<String>,
    /// The state that it will end in, from the moment that only handlers are left.
    #[prost(enumeration = "RunState", optional, tag = "23")]
    pub verdict: Option<i32>,
    #[prost(int64, optional, tag = "24")]
    pub deadline: Option<i64>,
    #[prost(int64, optional, tag = "25")]
    pub deadline_due: Option<i64>,
    #[prost(bool, tag = "26")]
    pub late: bool,
    /// The backfill that started it or a run above it.
    #[prost(bytes = "vec", optional, tag = "27")]
    pub backfill: Option<Vec<u8>>,
    #[prost(message, optional, tag = "28")]
    pub trace: Option<Trace>,
    /// It was cancelled when it could not be read, so its other fields may be incomplete.
    #[prost(bool, tag = "29")]
    pub abandoned: bool,
    /// Who has retried it, or had retried a run above it when it started.
    #[prost(string, repeated, tag = "35")]
    pub retried_by: Vec<String>,
    /// The restricted approvals that it and the runs below it have met.
    #[prost(message, repeated, tag = "36")]
    pub restrictions: Vec<Restriction>,
    /// Those that the runs above it had met before they tried again, and so started it.
    #[prost(message, repeated, tag = "37")]
    pub held_to: Vec<Restriction>,
    /// Those that its workflow names, as a JSON object, or nothing.
    #[prost(bytes = "vec", tag = "38")]
    pub vars: Vec<u8>,
    /// A task of it has been retried or marked while it was under way.
    #[prost(bool, tag = "39")]
    pub is_amended: bool,
    /// If there are any, no other task runs. Ascending.
    #[prost(uint32, repeated, tag = "40")]
    pub only: Vec<u32>,
    /// Tasks that succeed with [given outputs](crate::keys::mock) in place of running. Ascending.
    #[prost(uint32, repeated, tag = "41")]
    pub mocked: Vec<u32>,
    /// Its workflow's [`State`](super::State) as it began, and the edition of that.
    #[prost(bytes = "vec", tag = "42")]
    pub saved: Vec<u8>,
    #[prost(uint32, tag = "43")]
    pub edition: u32,
    /// It has [facts that are stored apart](crate::keys::given).
    #[prost(bool, tag = "44")]
    pub has_given: bool,
    /// The sizes of its own outputs, which are stored as those of a task are.
    #[prost(uint64, tag = "45")]
    pub outputs_bytes: u64,
    #[prost(uint64, tag = "46")]
    pub sealed_bytes: u64,
    /// How many runs in a row have triggered each other through assets, up to and with it or the run above it.
    #[prost(uint32, tag = "47")]
    pub hops: u32,
    /// The generation that `parent` waits for, if that is not the first.
    #[prost(uint32, tag = "48")]
    pub awaited: u32,
    /// It is a part of a [trial](Self::is_trial).
    #[prost(bool, tag = "49")]
    pub is_in_trial: bool,
    /// It is a part, and a task of it has ended in a way that no retry may follow.
    #[prost(bool, tag = "50")]
    pub is_beyond_retry: bool,
}

/// A definition with a restricted approval, which a child run of the same workflow may not loosen.
#[derive(Clone, PartialEq, Message)]
pub struct Restriction {
    /// The digest of the workflow's stored name.
    #[prost(bytes = "vec", tag = "1")]
    pub workflow: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub definition: Vec<u8>,
    /// A task that has asked for the approval, or whose child run had one.
    #[prost(uint32, optional, tag = "3")]
    pub task: Option<u32>,
}

impl Run {
    pub fn project(&self) -> Project {
        Project::of(&self.workflow)
    }

    /// Whether it is for an instant that someone chose, and not just for the moment of its start.
    pub fn is_dated(&self) -> bool {
        self.time != self.created_at || matches!(&*self.trigger, "schedule" | "backfill")
    }

    /// Whether some of its tasks are left out or mocked. Then it has not done its workflow's work, and raises no alert.
    pub fn is_trial(&self) -> bool {
        !self.only.is_empty() || !self.mocked.is_empty() || self.is_in_trial
    }

    /// Whether it runs a group or a graph of its parent's, and so is named as `NAME[TASK]`.
    pub fn is_part(&self) -> bool {
        crate::name::is_of_part(&self.workflow)
    }

    /// Whether it is a part whose expressions see what those of its parent do.
    pub fn is_group(&self) -> bool {
        self.trigger == "group"
    }

    /// The stored name of the workflow that `version` is of.
    pub fn versioned(&self) -> &str {
        self.workflow.split('[').next().unwrap_or_default()
    }

    /// The digest in `definition`.
    pub fn definition_blob(&self) -> &[u8] {
        self.definition.get(..size_of::<crate::Digest>()).unwrap_or(&self.definition)
    }

    /// Whether whatever has started it still waits for its end. That has had its answer by the time of a retry.
    pub fn is_awaited(&self) -> bool {
        self.generation == self.awaited.max(1)
    }
}

/// What a run that has not ended is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Stage {
    Going = 0,
    /// It has no slot under its `concurrency`.
    InLine = 1,
    /// A retry is making its tasks pending again.
    Resetting = 2,
}

/// Who has paused a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Pause {
    None = 0,
    Own = 1,
    /// It follows its parent.
    Parent = 2,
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
    #[prost(enumeration = "Hold", tag = "14")]
    pub hold: i32,
    /// While a dependent waits, those that have had no success.
    #[prost(message, repeated, tag = "15")]
    pub periods: Vec<Period>,
    /// The number of its last attempt before a retry of the run made it pending again.
    #[prost(uint32, tag = "16")]
    pub earlier: u32,
    /// While a dependent waits, the spans of the runs that have met its periods.
    #[prost(message, repeated, tag = "17")]
    pub links: Vec<Link>,
    /// The size of its [`Unmasked`](super::Unmasked) outputs, if masking changed them.
    #[prost(uint64, tag = "18")]
    pub sealed_bytes: u64,
    /// For a restricted approval, once its latest attempt has had one.
    #[prost(message, optional, boxed, tag = "25")]
    pub ballot: Option<Box<Ballot>>,
    /// For a task with `for_each`, the indexes of items that have been retried, and wait for room under its limit.
    #[prost(uint32, repeated, tag = "26")]
    pub retried_items: Vec<u32>,
    /// For an item that has failed, whether its task has counted that.
    #[prost(bool, tag = "27")]
    pub is_counted: bool,
    /// For a task with `poll`, from its first try until the one that ends its attempt.
    #[prost(message, optional, boxed, tag = "28")]
    pub polling: Option<Box<Polling>>,
    /// A retry has made it pending, and nothing before it. So its next attempt goes on with the part that its last has run.
    #[prost(bool, tag = "29")]
    pub resumes: bool,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Polling {
    /// Those that have said "not yet".
    #[prost(uint32, tag = "1")]
    pub tries: u32,
    /// When its timeout is over.
    #[prost(int64, optional, tag = "2")]
    pub due: Option<i64>,
    /// How long the try that began last may take.
    #[prost(uint64, tag = "3")]
    pub timeout_ms: u64,
}

/// The approvals that one attempt has had.
#[derive(Clone, PartialEq, Message)]
pub struct Ballot {
    /// In the order of their answers.
    #[prost(string, repeated, tag = "1")]
    pub approvers: Vec<String>,
    /// What all of them gave, as a JSON object.
    #[prost(string, tag = "2")]
    pub inputs: String,
}

/// What keeps a task that is otherwise runnable out of the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Hold {
    None = 0,
    Pool = 1,
    Pause = 2,
}

impl Task {
    /// Of its latest attempt, or 0.
    pub fn attempt_number(&self) -> u32 {
        self.attempt.as_ref().map_or(0, |attempt| attempt.number)
    }

    /// Whether its attempt waits for an approval or for other runs.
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
    /// Of those that have ended, masked and unmasked together.
    #[prost(uint64, tag = "7")]
    pub outputs_bytes: u64,
    #[prost(uint32, tag = "8")]
    pub skipped: u32,
}

/// The jobs that a task's attempts have submitted to a cluster and may have left there, oldest first.
#[derive(Clone, PartialEq, Message)]
pub struct JobIds {
    #[prost(string, repeated, tag = "1")]
    pub ids: Vec<String>,
    /// Those among them that were seen to end.
    #[prost(string, repeated, tag = "2")]
    pub ended: Vec<String>,
    /// The number of the last attempt that has submitted any, and how many it has.
    #[prost(uint32, tag = "3")]
    pub attempt: u32,
    #[prost(uint32, tag = "4")]
    pub submitted: u32,
}

impl JobIds {
    /// Those that were not seen to end.
    pub fn may_be_running(&self) -> Vec<String> {
        self.ids.iter().filter(|id| !self.ended.contains(id)).cloned().collect()
    }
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
    /// The generation of that which it waits for, if that is not the first.
    #[prost(uint32, tag = "7")]
    pub child_generation: u32,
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
    #[prost(uint64, tag = "6")]
    pub sealed_bytes: u64,
    /// Those of a child run, on their way to its parent.
    #[prost(message, repeated, tag = "7")]
    pub restrictions: Vec<Restriction>,
    #[prost(message, optional, tag = "8")]
    pub usage: Option<crate::resources::Usage>,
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
    /// It never started, since its files did not fit on a worker that was otherwise sound.
    NoRoom = 6,
    /// It exited with its task's `skip_code`.
    Skipped = 7,
}
