//! What a run's tasks mean for the run, and the run for its tasks.

use porpoise_schema::{
    RunId, RunState,
    keys::Rank,
    record::{Halt, Outcome, Pause, Run, Stage},
    workflow::{Task, When},
};

/// Why the task must not go on, if its run is halted in a way that reaches it.
pub(crate) fn stops(run: &Run, task: &Task) -> Option<&'static str> {
    match (run.halt(), task.when) {
        (Halt::None, _) | (Halt::Stop, When::Failure | When::Always) => None,
        (Halt::Timeout, _) if task.handles.is_some() => None,
        (Halt::Stop, When::Success | When::Finished) => Some("another task failed, and on_failure is stop"),
        (Halt::Timeout, _) => Some("the run timed out"),
        (Halt::Cancel, _) => Some("the run was cancelled"),
    }
}

/// Whether the task must not start for now.
pub(crate) fn pauses(run: &Run, task: &Task) -> bool {
    run.pause() != Pause::None && task.handles.is_none()
}

/// The state of a run that has not ended.
pub(crate) fn live_state(run: &Run) -> RunState {
    match run.pause() {
        _ if run.stage() != Stage::Going && run.concurrency_key.is_some() => RunState::Waiting,
        Pause::None => RunState::Running,
        Pause::Own | Pause::Parent => RunState::Paused,
    }
}

/// Those of a line that are not among its `kept` newest runs, and the newest.
pub(crate) fn displaced(mut line: Vec<Rank>, kept: usize) -> (Vec<Rank>, Option<RunId>) {
    line.sort_unstable_by_key(|rank| rank.run);
    let newest = line.last().map(|rank| rank.run);
    line.truncate(line.len().saturating_sub(kept));
    (line, newest)
}

pub(crate) fn failure_reason(task: &str, cause: &str) -> String {
    shorten(format!("task {task} failed: {cause}"))
}

/// A run's reason, with the failure of one of its handlers.
pub(crate) fn with_handler(reason: Option<String>, handler: &str, cause: &str) -> String {
    let failure = shorten(format!("{handler} failed: {cause}"));
    reason.map(|reason| format!("{reason}; {failure}")).unwrap_or(failure)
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
        RunState::Skipped => (Outcome::Failed, "was skipped"),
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
