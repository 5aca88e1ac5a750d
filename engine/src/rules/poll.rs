//! The tries of a task with `poll`. Each has an attempt's number, and takes the place of the one before.

use std::time::Duration;

use porpoise_schema::record::{self, Outcome, Polling};
use porpoise_schema::{units::format_duration, workflow::Task};

use crate::time::{Now, between};

/// The last try begins as the timeout ends, and may take this long if the timeout is no shorter.
const LAST_TRY: Duration = Duration::from_secs(60);

/// Begins a try, and gives how long it may take.
pub(crate) fn begin(record: &mut record::Task, task: &Task, now: Now) -> Option<Duration> {
    if task.poll.is_none() {
        return task.timeout;
    }
    let due = task.timeout.map(|timeout| now.after(timeout).steady);
    let polling = record.polling.get_or_insert_with(|| Polling { tries: 0, due, timeout_ms: 0 }.into());
    let left =
        polling.due.zip(task.timeout).map(|(due, all)| between(now.steady, due).max(all.min(LAST_TRY)));
    polling.timeout_ms = left.map_or(0, |left| (left.as_millis() as u64).max(1));
    left
}

/// Counts a try that has failed. Gives the wait before the next and the words for that, or else why the attempt fails.
pub(crate) fn after_failure(
    record: &mut record::Task,
    task: &Task,
    cause: &str,
    now: Now,
) -> Result<(Duration, String), String> {
    let (Some(polling), Some(every)) = (&mut record.polling, task.poll) else { return Err(cause.into()) };
    polling.tries += 1;
    let tries = format!("{} {}", polling.tries, if polling.tries == 1 { "try" } else { "tries" });
    match polling.due.map(|due| between(now.steady, due)) {
        Some(Duration::ZERO) => {
            record.polling = None;
            Err(format!(
                "timed out after {} and {tries}: {cause}",
                format_duration(task.timeout.unwrap_or_default())
            ))
        }
        left => {
            // A worker has seen it through, so the task is not what made earlier ones go.
            record.losses = 0;
            Ok((
                left.map_or(every, |left| left.min(every)),
                format!("not yet after {tries}: {cause}; it polls again at"),
            ))
        }
    }
}

/// Whether its latest attempt is a try that has said "not yet", of which nothing is kept once the next begins.
pub(crate) fn is_between_tries(record: &record::Task) -> bool {
    let end = record.attempt.as_ref().and_then(|attempt| attempt.end.as_ref());
    record.polling.as_ref().is_some_and(|it| it.tries > 0)
        && end.is_some_and(|end| end.outcome() == Outcome::Failed)
}
