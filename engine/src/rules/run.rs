//! What a run's tasks mean for the run, and the run for its tasks.

use porpoise_schema::{
    RunId, RunState,
    record::{Halt, Outcome, Run},
    workflow::{Task, When},
};

/// Why the task must not go on, if its run is halted in a way that reaches it.
pub(crate) fn stops(run: &Run, task: &Task) -> Option<&'static str> {
    match (run.halt(), task.when) {
        (Halt::None, _) | (Halt::Stop, When::Failure | When::Always) => None,
        (Halt::Stop, When::Success) => Some("another task failed, and on_failure is stop"),
        (Halt::Timeout, _) => Some("the run timed out"),
        (Halt::Cancel, _) => Some("the run was cancelled"),
    }
}

/// The run's reason for failing, if this failure of `task` is the first that counts against it.
pub(crate) fn failure_reason(run: &Run, task: &Task, name: &str, cause: &str) -> Option<String> {
    let counts = run.reason.is_none() && !task.allow_failure;
    counts.then(|| shorten(format!("task {name} failed: {cause}")))
}

/// Keeps a reason that quotes users' text to a size that every record can afford.
pub(crate) fn shorten(mut reason: String) -> String {
    // The middle goes, since a reason that quotes others has the first cause at its end.
    if reason.len() > 700 {
        reason.replace_range(
            reason.floor_char_boundary(450)..reason.ceil_char_boundary(reason.len() - 245),
            " ... ",
        );
    }
    reason
}

/// What the end of a child run means for the attempt that started it.
pub(crate) fn child_outcome(id: RunId, child: &Run) -> (Outcome, String) {
    let (outcome, verb) = match child.state() {
        RunState::Succeeded => {
            return (Outcome::Succeeded, format!("run {id} of {} succeeded", child.workflow));
        }
        RunState::Cancelled => (Outcome::Cancelled, "was cancelled"),
        _ => (Outcome::Failed, "failed"),
    };
    let cause = child.reason.as_deref().unwrap_or_default();
    (outcome, shorten(format!("run {id} of {} {verb}: {cause}", child.workflow)))
}

/// The state of a run whose tasks have all ended.
pub(crate) fn final_state(run: &Run) -> RunState {
    match (run.halt(), &run.reason) {
        (Halt::Cancel, _) => RunState::Cancelled,
        (Halt::None, None) => RunState::Succeeded,
        _ => RunState::Failed,
    }
}
