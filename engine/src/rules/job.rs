//! The scheduler's units of work. A job is stored under a timer if it is not due yet, does not fit in its
//! transaction, or belongs to a quarantined run.

use std::ops::Range;

use porpoise_schema::record::{self, End, Halt};
use porpoise_schema::{RunId, keys::Key};

use crate::plan::RUN;

/// A bounded piece of work on one run. A `node` is a task, or [`RUN`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Job {
    /// Begins the run, or has it ask for a slot under its concurrency limit.
    Arrive,
    /// Visits the successors of a node that has ended, from `offset` on.
    Release {
        node: u32,
        offset: u32,
    },
    /// Goes on through a node's needs.
    Join {
        node: u32,
        /// How far it had got. It gives each page a timer of its own, by which other gateways see that one is at work.
        passed: u32,
    },
    /// Queues a task whose delay is over, or times out its wait.
    Wake {
        task: u32,
    },
    /// Begins an attempt that needs no worker.
    BeginWait {
        task: u32,
    },
    Finish {
        task: u32,
        attempt: u32,
        end: Box<End>,
    },
    Requeue {
        task: u32,
    },
    /// Has a dependent check one of its periods again.
    CheckPeriod {
        task: u32,
        period: u32,
    },
    /// The node has been given its slot.
    Admitted {
        node: u32,
    },
    /// The run has been taken out of its wait queue, and is skipped.
    Dismissed {
        reason: Option<String>,
    },
    /// With a `generation`, it leaves any other alone.
    Halt {
        halt: Halt,
        generation: Option<u32>,
        reason: Option<String>,
    },
    /// These two count the run's retries when they were set, so that a later retry outdates them.
    Timeout {
        retries: u32,
    },
    Deadline {
        retries: u32,
    },
    /// Applies a halt, a pause or a resume to the tasks from `first` on.
    Sweep {
        first: u32,
    },
    /// Pauses or resumes a child run as its parent is.
    FollowParent,
    /// These two make the tasks of a retry set pending, and then join them.
    Reset {
        first: u32,
    },
    Rejoin {
        first: u32,
    },
    /// Records the run's state for dependents.
    Publish,
    Unreadable(Box<Unreadable>),
}

/// A bounded piece of work that belongs to no run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum GlobalJob {
    /// Fills the free slots of the semaphore with this key.
    Admit(Key),
    /// Has the dependents whose waiter keys are in this range check their periods.
    Notify(Range<Key>),
    AdvanceBackfill(RunId),
    /// Has the workflows whose entries as an asset's consumers are in this range look at their assets.
    WakeConsumers(Range<Key>),
    /// Starts a run of the workflow with this stored name, if its assets call for one.
    Trigger(String),
    Unreadable(Box<Unreadable>),
}

/// A stored job that this build cannot act on. It fails, and is stored again as it was.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unreadable {
    pub stored: record::Job,
    pub cause: String,
}

impl Job {
    /// Halts a run that a parent or a backfill started, unless someone has retried it since.
    pub(crate) fn halt_unless_retried(halt: Halt, reason: String) -> Self {
        Self::Halt { halt, generation: Some(1), reason: Some(reason) }
    }

    /// The same for the child of an attempt, which may have been resumed.
    pub(crate) fn halt_child(attempt: &record::Attempt, halt: Halt, reason: String) -> Self {
        Self::Halt { halt, generation: Some(attempt.child_generation.max(1)), reason: Some(reason) }
    }

    /// The task whose record it starts by reading.
    pub(crate) fn task(&self) -> Option<u32> {
        match *self {
            Self::Join { node, .. } | Self::Admitted { node } => Some(node).filter(|&node| node != RUN),
            Self::Wake { task }
            | Self::BeginWait { task }
            | Self::Finish { task, .. }
            | Self::Requeue { task }
            | Self::CheckPeriod { task, .. } => Some(task),
            _ => None,
        }
    }
}
