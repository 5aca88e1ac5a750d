//! The life of a task: every legal change of state is one arm of [`transition`].

use std::time::Duration;

use porpoise_schema::TaskState::{
    self, Cancelled, Failed, Pending, Queued, Running, Skipped, Succeeded, Waiting,
};
use porpoise_schema::record::{self, Attempt, End, Hold, Items, Outcome};
use porpoise_schema::workflow::{OnLost, Task};
use porpoise_schema::{RunId, SessionId};

use super::{approval, join::Decision, poll, run};
use crate::error::{Error, Result};
use crate::time::{Now, timestamp};

/// A task fails at this many lost or unfit workers, in case it is what makes them so.
pub const MAX_LOSSES: u32 = 5;
/// How the reason of a marked task begins. Its record has no other sign of that.
pub(crate) const MARKED: &str = "marked as succeeded by";

#[derive(Debug)]
pub(crate) enum TaskEvent<'a> {
    Decided(Decision),
    /// Its delay or its run's pause is over.
    Woken,
    /// It has a slot in its pool.
    Admitted,
    /// It could start, but its run is paused.
    Paused,
    /// Someone declares it to have succeeded, or it is mocked.
    Marked {
        reason: String,
        outputs_bytes: u64,
    },
    Claimed {
        session: SessionId,
        worker: &'a str,
    },
    /// An attempt that needs no worker begins to wait.
    Began {
        reason: String,
        /// With its generation.
        child: Option<(RunId, u32)>,
    },
    Finished(End),
    /// It has this many items.
    Expanded(u32),
    /// Its items have ended.
    ItemsEnded(TaskState, String),
    /// Its run is halted, and it has no attempt under way.
    Stopped(&'static str),
    /// What it was decided from is being retried or marked, and it has no attempt on a worker and no child run.
    Withdrawn,
}

pub(crate) struct Context<'a> {
    pub task: &'a Task,
    /// From [`stops`](run::stops).
    pub stop: Option<&'static str>,
    pub is_paused: bool,
    pub now: Now,
}

pub(crate) fn transition(record: &mut record::Task, event: TaskEvent, context: &Context) -> Result<()> {
    let now = context.now;
    record.set_hold(Hold::None);
    match (record.state(), event) {
        (Pending, TaskEvent::Decided(decision)) => {
            record.join = None;
            match decision {
                Decision::Run => start_after(record, context.task.delay, "delayed until", context),
                Decision::End(state, reason) => end(record, state, reason, now),
                Decision::Pass(reason) => {
                    record.passed = true;
                    end(record, Skipped, reason.into(), now);
                }
            }
        }
        (Waiting, TaskEvent::Woken) => queue(record, String::new(), context),
        (Waiting, TaskEvent::Admitted) if !context.is_paused => record.set_state(Queued),
        (Waiting | Queued, TaskEvent::Admitted | TaskEvent::Paused) => hold(record, Hold::Pause),
        (Pending | Waiting | Queued, TaskEvent::Marked { reason, outputs_bytes }) => {
            record.join = None;
            mark(record, reason, outputs_bytes, now)
        }
        (Queued, TaskEvent::Claimed { session, worker }) => {
            let (session, worker) = (session.0.to_vec(), worker.to_owned());
            record.attempt = Some(Attempt { session, worker, ..next_attempt(record, now) });
            record.set_state(Running);
            record.reason.clear();
            poll::begin(record, context.task, now);
        }
        (Queued, TaskEvent::Began { reason, child }) => {
            let child_generation = child.map(|(_, it)| it).filter(|&it| it > 1).unwrap_or(0);
            let child = child.map(|(id, _)| id.0.to_vec());
            record.attempt = Some(Attempt { child, child_generation, ..next_attempt(record, now) });
            record.set_state(Waiting);
            record.resumes = false;
            record.wake_due = poll::begin(record, context.task, now).map_or(0, |left| now.after(left).steady);
            (record.reason, record.ballot) = (reason, None);
        }
        (Pending, TaskEvent::Expanded(count)) => {
            record.set_state(Running);
            (record.join, record.queued_at) = (None, Some(now.wall));
            record.items = Some(Box::new(Items { count, ..Items::default() }));
        }
        (Running, TaskEvent::ItemsEnded(state, reason)) => end(record, state, reason, now),
        (state, TaskEvent::Finished(mut how)) if state == Running || record.is_awaiting() => {
            // A script that is stopped may exit with any code.
            let has_failed = how.outcome() == Outcome::Failed && !how.reason.starts_with("timed out");
            if let Some(code) = context.task.skip_code.filter(|&it| has_failed && how.exit_code == Some(it)) {
                (how.outcome, how.reason) =
                    (Outcome::Skipped.into(), format!("it exited with its `skip_code`, {code}"));
            }
            finish(record, &how, context);
            record.attempt.get_or_insert_default().end = Some(how);
        }
        (Waiting | Queued, TaskEvent::Stopped(reason)) => end(record, Cancelled, reason.into(), now),
        (Waiting | Queued, TaskEvent::Withdrawn) => {
            if let Some(attempt) = &mut record.attempt {
                let reason = "a task before it was retried or marked".into();
                attempt.end.get_or_insert(End {
                    outcome: Outcome::Cancelled.into(),
                    reason,
                    at: now.wall,
                    ..End::default()
                });
            }
            record.set_state(Pending);
        }
        (state, event) => {
            return Err(Error::Damaged(format!("a task that is {state} cannot take {event:?}")));
        }
    }
    Ok(())
}

/// Whether it has ended so that the retry of its group must not run it again, as its own would not.
pub(crate) fn bars_retry(record: &record::Task, task: &Task) -> bool {
    let latest = record.attempt.as_ref().filter(|attempt| attempt.number > record.earlier);
    match latest.and_then(|attempt| attempt.end.as_ref()).map(|end| end.outcome()) {
        Some(Outcome::Lost) => record.state().has_ended() && task.on_lost == OnLost::Fail,
        // A worker that gives an attempt up counts as lost too, and a child run that somebody cancels is not wanted again.
        Some(Outcome::Unrunnable | Outcome::Cancelled) => record.state() == TaskState::Failed,
        _ => false,
    }
}

/// Whether it has a slot in its pool or waits for one, if it has a pool.
pub(crate) fn uses_pool(record: &record::Task) -> bool {
    record.hold() == Hold::Pool || matches!(record.state(), Queued | Running) && record.items.is_none()
}

/// Whether a worker, a child run or its items are at work on it.
pub(crate) fn is_at_work(record: &record::Task) -> bool {
    record.state() == Running
        || record.is_awaiting() && record.attempt.as_ref().is_some_and(|it| it.child.is_some())
}

/// Why a task that has not failed cannot be marked as succeeded while its run is under way.
pub(crate) fn unmarkable(run: &record::Run, task: &Task, record: &record::Task) -> Option<String> {
    Some(match (record.state(), run::stops(run, task)) {
        (Succeeded, _) => "it has succeeded".into(),
        _ if approval::restricted(task).is_some() => "it is a restricted approval".into(),
        (state, _) if state.has_ended() => {
            format!("it is {state}, and its run has not ended: wait, or cancel that")
        }
        (_, Some(why)) => format!("it is being stopped: {why}"),
        (Pending, _) => "it has not been reached yet".into(),
        _ if is_at_work(record) => "it is under way: wait, or cancel its run".into(),
        _ => return None,
    })
}

/// An attempt that waits ends with it.
pub(crate) fn mark(record: &mut record::Task, reason: String, outputs_bytes: u64, now: Now) {
    if let Some(attempt) = &mut record.attempt {
        attempt.end.get_or_insert_with(|| End { reason: reason.clone(), at: now.wall, ..End::default() });
    }
    record.outputs_bytes = outputs_bytes;
    end(record, Succeeded, reason, now);
}

/// Makes a task that has ended pending again, with all its retries. Its attempts' numbers go on.
pub(crate) fn reset(record: &mut record::Task) {
    let earlier = record.attempt_number();
    *record = record::Task { attempt: record.attempt.take(), earlier, ..record::Task::default() };
}

fn next_attempt(record: &record::Task, now: Now) -> Attempt {
    Attempt { number: record.attempt_number() + 1, started_at: now.wall, ..Attempt::default() }
}

fn finish(record: &mut record::Task, how: &End, context: &Context) {
    let &Context { task, stop, now, .. } = context;
    let number = record.attempt_number();
    let mut cause = &how.reason;
    let timed_out;
    if how.outcome() == Outcome::Failed && record.polling.is_some() {
        match (poll::after_failure(record, task, cause, now), stop) {
            (Ok(_), Some(stop)) => return end(record, Cancelled, stop.into(), now),
            (Ok((wait, until)), None) => return start_after(record, Some(wait), &until, context),
            (Err(why), _) => timed_out = why,
        }
        cause = &timed_out;
    }
    match (how.outcome(), stop) {
        // Work that was done stands, even if a cancel was on its way.
        (Outcome::Succeeded, _) => {
            (record.outputs_bytes, record.sealed_bytes) = (how.outputs_bytes, how.sealed_bytes);
            end(record, Succeeded, if task.body.waits() { cause.clone() } else { String::new() }, now);
        }
        (Outcome::Skipped, _) => end(record, Skipped, cause.clone(), now),
        (Outcome::Failed, None) if record.failures < task.retry.times => {
            record.failures += 1;
            let retry = format!(
                "attempt {number} failed: {cause}; retry {} of {}",
                record.failures, task.retry.times
            );
            let delay = task.retry.delay_after(record.failures);
            start_after(record, Some(delay), &format!("{retry} at"), context);
        }
        (Outcome::Failed | Outcome::Unrunnable, _) => end(record, Failed, cause.clone(), now),
        (Outcome::Cancelled | Outcome::Lost | Outcome::Returned | Outcome::NoRoom, Some(stop)) => {
            end(record, Cancelled, stop.into(), now)
        }
        // Someone cancelled its child run, and would not want another.
        (Outcome::Cancelled, None) if task.body.waits() => end(record, Failed, cause.clone(), now),
        (Outcome::Returned, None) => queue(record, String::new(), context),
        (Outcome::NoRoom, None) => {
            record.losses += 1;
            if record.losses >= MAX_LOSSES {
                let given_up = format!("{cause}; {MAX_LOSSES} of its attempts found no room or were lost");
                end(record, Failed, given_up, now);
            } else {
                queue(record, format!("attempt {number} did not start: {cause}"), context);
            }
        }
        (Outcome::Cancelled | Outcome::Lost, None) => {
            record.losses += 1;
            if task.on_lost == OnLost::Fail {
                end(record, Failed, format!("{cause}; its outcome is unknown, and on_lost is fail"), now);
            } else if record.losses >= MAX_LOSSES {
                end(record, Failed, format!("{cause}; it has lost its worker {MAX_LOSSES} times"), now);
            } else {
                queue(record, format!("attempt {number} was lost: {cause}"), context);
            }
        }
    }
}

fn start_after(record: &mut record::Task, delay: Option<Duration>, until: &str, context: &Context) {
    match delay.filter(|delay| !delay.is_zero()) {
        None => queue(record, String::new(), context),
        Some(delay) => {
            let then = context.now.after(delay);
            record.set_state(Waiting);
            record.wake_due = then.steady;
            record.reason = format!("{until} {:.3}", timestamp(then.wall));
        }
    }
}

fn queue(record: &mut record::Task, reason: String, context: &Context) {
    (record.reason, record.queued_at) = (reason, Some(context.now.wall));
    match context.task.pool {
        _ if context.is_paused => hold(record, Hold::Pause),
        Some(_) => hold(record, Hold::Pool),
        None => record.set_state(Queued),
    }
}

fn hold(record: &mut record::Task, hold: Hold) {
    (record.state, record.hold, record.wake_due) = (Waiting.into(), hold.into(), 0);
}

fn end(record: &mut record::Task, state: TaskState, reason: String, now: Now) {
    record.set_state(state);
    (record.reason, record.ended_at, record.polling) = (reason, Some(now.wall), None);
}

/// What a halt or a pause does to a task that is about to start.
pub(crate) fn interruption(run: &record::Run, task: &Task) -> Option<TaskEvent<'static>> {
    run::stops(run, task).map(TaskEvent::Stopped).or(run::pauses(run, task).then_some(TaskEvent::Paused))
}

/// Why an approval named `name` cannot be approved or rejected.
pub(crate) fn unanswerable(
    run: &record::Run,
    task: &Task,
    name: &str,
    record: &record::Task,
) -> Option<String> {
    Some(match (record.state(), run::stops(run, task)) {
        (state, _) if state.has_ended() => format!("task {name:?} has already ended as {state}"),
        (_, Some(why)) => format!("task {name:?} is being stopped: {why}"),
        (Running, _) => format!("task {name:?} has items: name one, such as {name}[0]"),
        _ if !record.is_awaiting() => format!("task {name:?} is not waiting for approval yet"),
        _ => return None,
    })
}
