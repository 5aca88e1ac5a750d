//! What people are shown of a task's record, whether in full or in outline.

use std::collections::BTreeMap;

use porpoise_schema::record::{Attempt, Run, Task};
use porpoise_schema::{RunState, TaskState};

use crate::{plan::Plan, rules};

/// Ends a task that will never start, and has no record to say so. `loops` has the task of an item.
pub(super) fn settle(run: &Run, plan: &Plan, loops: &BTreeMap<u32, Task>, task: u32, record: &mut Task) {
    let spec = plan.task(task);
    let owner = plan.item(task).and_then(|(owner, _)| loops.get(&owner));
    if let Some(owner) = owner.filter(|owner| owner.state().has_ended() && !record.state().has_ended()) {
        record.set_state(TaskState::Cancelled);
        let reason = rules::run::stops(run, spec).unwrap_or("it was never started");
        (record.reason, record.ended_at) = (reason.into(), owner.ended_at);
    }
    if run.state().has_ended() && !record.state().has_ended() {
        let is_skipped = run.state() == RunState::Skipped || spec.handles.is_some();
        record.set_state(if is_skipped { TaskState::Skipped } else { TaskState::Cancelled });
        record.reason = match spec.handles {
            Some(_) => "its event did not come",
            None if run.abandoned => rules::abandon::ABANDONED,
            None => "the run never began",
        }
        .into();
    }
}

/// The latest, unless a retry has made the task pending since.
pub(super) fn attempt(record: &Task) -> Option<&Attempt> {
    record.attempt.as_ref().filter(|_| record.attempt_number() > record.earlier)
}

/// A task with items has no attempt, and starts when they are known.
pub(super) fn started_at(record: &Task) -> Option<i64> {
    attempt(record).map(|it| it.started_at).or(record.items.as_ref().and(record.queued_at))
}

pub(super) fn is_marked(record: &Task) -> bool {
    record.state() == TaskState::Succeeded && record.reason.starts_with(rules::task::MARKED)
}
