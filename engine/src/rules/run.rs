//! The life of a run: it arrives, gets its slot, may be halted or paused, comes to a verdict, and ends once its
//! handlers have.

use std::time::Duration;

use porpoise_schema::record::{self, Halt, Outcome, Pause, Run, Stage};
use porpoise_schema::workflow::{Occasion, Task, When};
use porpoise_schema::{AttemptId, RunId, RunState, TaskState};

use super::{job::Job, reason::shorten};
use crate::error::{Result, damaged};
use crate::plan::{Plan, RUN};
use crate::time::{Now, between};

/// What a new or reopened run does first.
#[derive(Debug, PartialEq)]
pub(crate) enum Arrival {
    Begin,
    RequestSlot,
    /// It was halted before it could ask.
    Conclude,
}

/// Why the task must not go on, if its run is halted in a way that reaches it.
pub(crate) fn stops(run: &Run, task: &Task) -> Option<&'static str> {
    match (run.halt(), task.when) {
        (Halt::None, _) | (Halt::Stop, When::Failure | When::Always) => None,
        (Halt::Timeout, _) if task.handles.is_some() => None,
        (Halt::Stop, _) => Some("another task failed, and on_failure is stop"),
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

/// Whether a job is still to be done. It may have outlived its reason, and must neither count results that a
/// retry is about to undo nor begin a run that has no slot.
pub(crate) fn accepts(run: &Run, plan: &Plan, job: &Job) -> bool {
    match *job {
        Job::Publish => true,
        _ if run.state().has_ended() => false,
        Job::Release { node, .. } if plan.is_handler(node) => true,
        Job::Release { .. } | Job::Join { .. } | Job::Rejoin { .. } => run.stage() == Stage::Going,
        Job::Sweep { .. } => run.stage() != Stage::Resetting,
        Job::Timeout { retries: then } | Job::Deadline { retries: then } => then == retries(run),
        Job::Admitted { node: RUN } | Job::Dismissed { .. } => {
            run.stage() == Stage::InLine && run.verdict.is_none()
        }
        Job::Halt { generation: Some(generation), .. } => generation == run.generation,
        _ => true,
    }
}

pub(crate) fn retries(run: &Run) -> u32 {
    run.generation.saturating_sub(1)
}

pub(crate) fn arrival(run: &Run) -> Arrival {
    match (&run.concurrency_key, run.halt()) {
        (None, _) => Arrival::Begin,
        (Some(_), Halt::None) => Arrival::RequestSlot,
        (Some(_), _) => Arrival::Conclude,
    }
}

/// When an arriving run becomes late, on the steady clock. Whoever retries a run after its deadline knows
/// that it is late.
pub(crate) fn deadline_due(run: &Run, now: Now) -> Option<i64> {
    let at = run.deadline.filter(|&at| run.generation == 1 || !run.late && at > now.wall)?;
    Some(now.after(between(now.wall, at)).steady)
}

/// Starts its timeout, and returns the job that starts its tasks.
pub(crate) fn begin(run: &mut Run, timeout: Option<Duration>, now: Now) -> Job {
    (run.stage, run.timeout_due) = (Stage::Going.into(), timeout.map(|timeout| now.after(timeout).steady));
    if run.generation == 1 { Job::Release { node: RUN, offset: 0 } } else { Job::Rejoin { first: 0 } }
}

/// `None` if the halt changes nothing. Only a cancel reaches handlers, and it leaves the verdict as it is.
pub(crate) fn halted(run: &Run, halt: Halt, reason: Option<String>) -> Option<Run> {
    (halt > run.halt() && (run.verdict.is_none() || halt == Halt::Cancel)).then(|| Run {
        halt: halt.into(),
        reason: reason.filter(|_| run.verdict.is_none()).or_else(|| run.reason.clone()),
        ..run.clone()
    })
}

/// The attempt that waits for this run. The parent of one that has been retried has had its answer.
pub(crate) fn waiting_parent(run: &Run) -> Result<Option<AttemptId>> {
    let token = run.parent.as_deref().filter(|_| run.is_awaited());
    token.map(AttemptId::from_token).transpose().map_err(damaged)
}

/// The pause that a child run must change to. One of its own stays.
pub(crate) fn follow_pause(own: Pause, parent: Pause) -> Option<Pause> {
    match (own, parent) {
        (Pause::None, Pause::Own | Pause::Parent) => Some(Pause::Parent),
        (Pause::Parent, Pause::None) => Some(Pause::None),
        _ => None,
    }
}

/// Whether it is under way, and will fail unless a task is retried or marked.
pub(crate) fn is_failing(run: &Run) -> bool {
    !run.state().has_ended() && run.verdict.is_none() && run.reason.is_some() && run.halt() <= Halt::Stop
}

pub(crate) fn can_become_late(run: &Run) -> bool {
    !run.late && run.verdict.is_none() && run.halt() != Halt::Cancel
}

/// The state of a run whose tasks have all ended.
pub(crate) fn final_state(run: &Run) -> RunState {
    match (run.halt(), &run.reason) {
        (Halt::Cancel, _) => RunState::Cancelled,
        (Halt::None, None) => RunState::Succeeded,
        _ => RunState::Failed,
    }
}

/// Fixes how the run ends, and returns the timers that it no longer needs.
pub(crate) fn conclude(run: &mut Run, verdict: RunState) -> impl Iterator<Item = (i64, Job)> + use<> {
    let retries = retries(run);
    run.verdict = Some(verdict.into());
    let timeout = run.timeout_due.take().map(|due| (due, Job::Timeout { retries }));
    timeout.into_iter().chain(run.deadline_due.take().map(|due| (due, Job::Deadline { retries })))
}

/// The handler that a verdict calls for.
pub(crate) fn occasion(verdict: RunState) -> Option<Occasion> {
    match verdict {
        RunState::Failed => Some(Occasion::Failure),
        RunState::Succeeded => Some(Occasion::Success),
        _ => None,
    }
}

/// Whether a handler keeps a run that has its verdict from ending.
pub(crate) fn is_under_way(handler: &record::Task) -> bool {
    handler.state() != TaskState::Pending && !handler.state().has_ended()
}

/// Ends a run that has its verdict. Handlers that failed add to its reason, and change nothing else.
pub(crate) fn end(run: &mut Run, plan: &Plan, handlers: &[(u32, record::Task)], now: Now) {
    for (handler, record) in handlers.iter().filter(|(_, record)| record.state() == TaskState::Failed) {
        let failure = shorten(format!("{} failed: {}", plan.name(*handler), record.reason));
        run.reason = Some(run.reason.take().map(|reason| format!("{reason}; {failure}")).unwrap_or(failure));
    }
    run.ended_at = Some(now.wall);
}

/// The next generation of a run that has ended.
pub(crate) fn reopened(earlier: &Run, trace: Option<record::Trace>) -> Run {
    Run {
        generation: earlier.generation + 1,
        stage: Stage::Resetting.into(),
        halt: Halt::None.into(),
        pause: Pause::None.into(),
        joined: 0,
        verdict: None,
        reason: None,
        ended_at: None,
        outputs_bytes: 0,
        sealed_bytes: 0,
        is_beyond_retry: false,
        trace,
        ..earlier.clone()
    }
}

pub(crate) fn failure_reason(task: &str, cause: &str) -> String {
    shorten(format!("task {task} failed: {cause}"))
}

/// Whether the run's reason is the failure of the task with this name.
pub(crate) fn blames(run: &Run, task: &str) -> bool {
    run.reason().starts_with(&failure_reason(task, ""))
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
    if child.is_part() && child.state() == RunState::Failed {
        return (if child.is_beyond_retry { Outcome::Unrunnable } else { outcome }, shorten(cause.into()));
    }
    (outcome, shorten(format!("run {id} of {} {verb}: {cause}", child.workflow)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Now = Now { wall: 1_000, steady: 50 };

    fn first() -> Run {
        Run { generation: 1, ..Run::default() }
    }

    #[test]
    fn only_a_stronger_halt_counts_and_only_a_cancel_follows_a_verdict() {
        let mut run = halted(&first(), Halt::Timeout, Some("slow".into())).unwrap();
        assert_eq!((halted(&run, Halt::Stop, None), final_state(&run)), (None, RunState::Failed));
        conclude(&mut run, RunState::Failed).for_each(drop);
        let cancelled = halted(&run, Halt::Cancel, Some("by hand".into())).unwrap();
        assert_eq!((cancelled.verdict(), cancelled.reason()), (RunState::Failed, "slow"));
        assert_eq!(halted(&Run { halt: 0, ..run }, Halt::Timeout, None), None);
    }

    #[test]
    fn a_retry_outdates_the_timers_and_the_joins_of_the_generation_before() {
        let (plan, mut run) = (Plan::of(serde_json::json!({"tasks": {"a": {"noop": {}}}})), first());
        let release = begin(&mut run, Some(Duration::from_micros(7)), NOW);
        let timers = Vec::from_iter(conclude(&mut run, RunState::Failed));
        assert_eq!(timers, [(57, Job::Timeout { retries: 0 })]);
        let jobs = [release, timers[0].1.clone(), Job::halt_unless_retried(Halt::Cancel, String::new())];
        assert!(jobs.iter().all(|job| accepts(&run, &plan, job)));
        let mut next = reopened(&run, None);
        assert!(!jobs.iter().any(|job| accepts(&next, &plan, job)));
        assert_eq!(begin(&mut next, None, NOW), Job::Rejoin { first: 0 });
    }

    #[test]
    fn a_deadline_that_has_passed_binds_a_new_run_and_not_a_retried_one() {
        let due = |generation, at| deadline_due(&Run { generation, deadline: Some(at), ..first() }, NOW);
        assert_eq!([due(1, 900), due(2, 900), due(2, 1_010)], [Some(50), None, Some(60)]);
    }
}
