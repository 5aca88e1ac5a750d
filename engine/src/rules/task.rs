//! The life of a task: every legal change of state is one arm of [`transition`].

use std::time::Duration;

use porpoise_schema::{
    SessionId,
    TaskState::{self, Cancelled, Failed, Pending, Queued, Running, Skipped, Succeeded, Waiting},
    record::{self, Attempt, End, Outcome},
    workflow::{OnLost, Task},
};

use super::Decision;
use crate::{Error, Now, now::timestamp};

/// A task fails at this many lost workers, in case it is what kills them.
pub const MAX_LOSSES: u32 = 5;

#[derive(Debug)]
pub(crate) enum Event<'a> {
    Decided(Decision),
    /// Its delay is over.
    Woken,
    Claimed {
        session: SessionId,
        worker: &'a str,
    },
    Finished(End),
    /// Its run is halted, and it has no attempt under way.
    Stopped(&'static str),
}

pub(crate) struct Setting<'a> {
    pub task: &'a Task,
    /// From [`stops`](super::stops).
    pub stop: Option<&'static str>,
    pub now: Now,
}

pub(crate) fn transition(record: &mut record::Task, event: Event, setting: &Setting) -> Result<(), Error> {
    let now = setting.now;
    match (record.state(), event) {
        (Pending, Event::Decided(decision)) => {
            record.join = None;
            match decision {
                Decision::Run => start_after(record, setting.task.delay, "delayed until", now),
                Decision::End(state, reason) => end(record, state, reason, now),
                Decision::Pass(reason) => {
                    record.passed = true;
                    end(record, Skipped, reason.into(), now);
                }
            }
        }
        (Waiting, Event::Woken) => queue(record, String::new(), now),
        (Queued, Event::Claimed { session, worker }) => {
            let number = record.attempt.as_ref().map_or(1, |attempt| attempt.number + 1);
            let (session, worker) = (session.0.to_vec(), worker.to_owned());
            record.attempt = Some(Attempt { number, session, worker, started_at: now.wall, end: None });
            record.set_state(Running);
            record.reason.clear();
        }
        (Running, Event::Finished(how)) => {
            finish(record, &how, setting);
            record.attempt.get_or_insert_default().end = Some(how);
        }
        (Waiting | Queued, Event::Stopped(reason)) => end(record, Cancelled, reason.into(), now),
        (state, event) => {
            return Err(Error::Damaged(format!("a task that is {state} cannot take {event:?}")));
        }
    }
    Ok(())
}

fn finish(record: &mut record::Task, how: &End, &Setting { task, stop, now }: &Setting) {
    let number = record.attempt.as_ref().map_or(0, |attempt| attempt.number);
    let cause = &how.reason;
    match (how.outcome(), stop) {
        // Work that was done stands, even if a cancel was on its way.
        (Outcome::Succeeded, _) => {
            record.outputs_bytes = how.outputs_bytes;
            end(record, Succeeded, String::new(), now);
        }
        (Outcome::Failed, None) if record.failures < task.retry.times => {
            record.failures += 1;
            let retry = format!(
                "attempt {number} failed: {cause}; retry {} of {}",
                record.failures, task.retry.times
            );
            start_after(record, Some(task.retry.delay_after(record.failures)), &format!("{retry} at"), now);
        }
        (Outcome::Failed | Outcome::Unrunnable, _) => end(record, Failed, cause.clone(), now),
        (Outcome::Cancelled | Outcome::Lost | Outcome::Returned, Some(stop)) => {
            end(record, Cancelled, stop.into(), now)
        }
        (Outcome::Returned, None) => queue(record, String::new(), now),
        (Outcome::Cancelled | Outcome::Lost, None) => {
            record.losses += 1;
            if task.on_lost == OnLost::Fail {
                end(record, Failed, format!("{cause}; its outcome is unknown, and on_lost is fail"), now);
            } else if record.losses >= MAX_LOSSES {
                end(record, Failed, format!("{cause}; it has lost its worker {MAX_LOSSES} times"), now);
            } else {
                queue(record, format!("attempt {number} was lost: {cause}"), now);
            }
        }
    }
}

fn start_after(record: &mut record::Task, delay: Option<Duration>, until: &str, now: Now) {
    match delay.filter(|delay| !delay.is_zero()) {
        None => queue(record, String::new(), now),
        Some(delay) => {
            let then = now.after(delay);
            record.set_state(Waiting);
            record.wake_due = then.steady;
            record.reason = format!("{until} {:.3}", timestamp(then.wall));
        }
    }
}

fn queue(record: &mut record::Task, reason: String, now: Now) {
    record.set_state(Queued);
    (record.reason, record.queued_at) = (reason, Some(now.wall));
}

fn end(record: &mut record::Task, state: TaskState, reason: String, now: Now) {
    record.set_state(state);
    (record.reason, record.ended_at) = (reason, Some(now.wall));
}
