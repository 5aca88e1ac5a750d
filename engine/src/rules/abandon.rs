//! What is kept of a run that is cancelled although it cannot be read.

use porpoise_schema::record::{Attempt, End, Halt, Outcome, Run, Task};
use porpoise_schema::{RunState, TaskState};

use crate::time::Now;

pub(crate) const ABANDONED: &str = "its run was given up";

pub(crate) fn abandoned(known: &Run, state: RunState, now: Now) -> Run {
    Run {
        abandoned: true,
        state: state.into(),
        verdict: Some(state.into()),
        halt: Halt::Cancel.into(),
        priority: known.priority().into(),
        stage: 0,
        pause: 0,
        timeout_due: None,
        deadline_due: None,
        ended_at: known.ended_at.or(Some(now.wall)),
        ..known.clone()
    }
}

/// Its latest attempt stays, so that the log can still be read.
pub(crate) fn abandoned_task(known: &Task, now: Now) -> Task {
    let attempt = known.attempt.clone().map(|attempt| {
        let end = attempt.end.filter(|end| Outcome::try_from(end.outcome).is_ok()).unwrap_or_else(|| End {
            outcome: Outcome::Cancelled.into(),
            reason: ABANDONED.into(),
            at: now.wall,
            ..End::default()
        });
        Attempt { end: Some(end), ..attempt }
    });
    Task {
        state: TaskState::Cancelled.into(),
        reason: ABANDONED.into(),
        attempt,
        items: known.items.clone(),
        earlier: known.earlier,
        ended_at: Some(now.wall),
        ..Task::default()
    }
}
