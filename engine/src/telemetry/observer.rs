//! Notifying an observer of what a commit has done.

use std::sync::Arc;

use porpoise_schema::record::{Attempt, Execution, Halt, Link, Outcome, Run, SpanResult};
use porpoise_schema::{RunId, RunState, TaskState};

use crate::plan::Plan;

pub trait Observer: Send + Sync {
    /// Whether spans are wanted at all.
    fn is_tracing(&self) -> bool;

    /// Whether a new run in this trace is recorded. `caller` says whether its caller's span was, if it has one.
    fn samples(&self, trace: &[u8], caller: Option<bool>) -> bool;

    /// Called once the commit is durable, on the task path. A commit whose result was unknown may be missed.
    fn observe(&self, notifications: &[Notification]);
}

pub struct Notification {
    pub id: RunId,
    pub run: Arc<Run>,
    pub plan: Arc<Plan>,
    pub event: Event,
}

#[expect(
    clippy::large_enum_variant,
    reason = "its fields are released, and the large variant is half of all events"
)]
pub enum Event {
    RunStarted,
    /// It has passed its deadline.
    RunLate,
    RunEnded,
    AttemptEnded {
        task: u32,
        queued_at: Option<i64>,
        attempt: Attempt,
        work: Option<Execution>,
        links: Vec<Link>,
    },
    /// `unattempted` has its reason, and when it was queued, if no attempt ended with it.
    TaskEnded {
        task: u32,
        state: TaskState,
        unattempted: Option<(String, Option<i64>)>,
    },
}

impl Notification {
    /// How it ended, and why. Not every event is an end.
    pub fn result(&self) -> Option<(SpanResult, &str)> {
        Some(match &self.event {
            Event::RunStarted | Event::RunLate => return None,
            Event::RunEnded => {
                let result = match self.run.state() {
                    RunState::Succeeded => SpanResult::Success,
                    RunState::Cancelled => SpanResult::Cancellation,
                    RunState::Skipped => SpanResult::Skip,
                    _ if self.run.halt() == Halt::Timeout => SpanResult::Timeout,
                    _ => SpanResult::Failure,
                };
                (result, self.run.reason())
            }
            Event::AttemptEnded { attempt, .. } => {
                let end = attempt.end.as_ref()?;
                let result = match end.outcome() {
                    Outcome::Succeeded => SpanResult::Success,
                    Outcome::Failed if end.reason.starts_with("timed out") => SpanResult::Timeout,
                    Outcome::Failed | Outcome::Unrunnable => SpanResult::Failure,
                    Outcome::Skipped => SpanResult::Skip,
                    Outcome::Lost | Outcome::NoRoom => SpanResult::Error,
                    Outcome::Cancelled | Outcome::Returned => SpanResult::Cancellation,
                };
                (result, &end.reason)
            }
            Event::TaskEnded { state, unattempted, .. } => {
                let result = match state {
                    TaskState::Succeeded => SpanResult::Success,
                    TaskState::Failed => SpanResult::Failure,
                    TaskState::Cancelled => SpanResult::Cancellation,
                    _ => SpanResult::Skip,
                };
                (result, unattempted.as_ref().map_or("", |(reason, _)| reason))
            }
        })
    }
}
