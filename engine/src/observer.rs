//! Telling whoever watches what a commit has done.

use std::sync::Arc;

use porpoise_schema::{
    RunId, RunState, TaskState,
    record::{Attempt, Fate, Halt, Link, Outcome, Run, Work},
};

use crate::Plan;

pub trait Observer: Send + Sync {
    /// Whether spans are wanted at all.
    fn is_tracing(&self) -> bool;

    /// Whether a new run in this trace is recorded. `caller` says whether its caller's span was, if it has one.
    fn samples(&self, trace: &[u8], caller: Option<bool>) -> bool;

    /// Called once the commit is durable, on the task path. A commit whose result was unknown may go untold.
    fn observe(&self, notes: &[Note]);
}

pub struct Note {
    pub id: RunId,
    pub run: Arc<Run>,
    pub plan: Arc<Plan>,
    pub event: Event,
}

pub enum Event {
    RunStarted,
    RunEnded,
    AttemptEnded {
        task: u32,
        queued_at: Option<i64>,
        attempt: Attempt,
        work: Option<Work>,
        links: Vec<Link>,
    },
    /// `unattempted` has its reason, and when it was queued, if no attempt ended with it.
    TaskEnded {
        task: u32,
        state: TaskState,
        unattempted: Option<(String, Option<i64>)>,
    },
}

impl Note {
    /// How it ended, and why. A start has no end.
    pub fn fate(&self) -> Option<(Fate, &str)> {
        Some(match &self.event {
            Event::RunStarted => return None,
            Event::RunEnded => {
                let fate = match self.run.state() {
                    RunState::Succeeded => Fate::Success,
                    RunState::Cancelled => Fate::Cancellation,
                    RunState::Skipped => Fate::Skip,
                    _ if self.run.halt() == Halt::Timeout => Fate::Timeout,
                    _ => Fate::Failure,
                };
                (fate, self.run.reason())
            }
            Event::AttemptEnded { attempt, .. } => {
                let end = attempt.end.as_ref()?;
                let fate = match end.outcome() {
                    Outcome::Succeeded => Fate::Success,
                    Outcome::Failed if end.reason.starts_with("timed out") => Fate::Timeout,
                    Outcome::Failed | Outcome::Unrunnable => Fate::Failure,
                    Outcome::Lost | Outcome::NoRoom => Fate::Error,
                    Outcome::Cancelled | Outcome::Returned => Fate::Cancellation,
                };
                (fate, &end.reason)
            }
            Event::TaskEnded { state, unattempted, .. } => {
                let fate = match state {
                    TaskState::Succeeded => Fate::Success,
                    TaskState::Failed => Fate::Failure,
                    TaskState::Cancelled => Fate::Cancellation,
                    _ => Fate::Skip,
                };
                (fate, unattempted.as_ref().map_or("", |(reason, _)| reason))
            }
        })
    }
}
