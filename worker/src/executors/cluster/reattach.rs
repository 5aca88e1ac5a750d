//! Following the job that a lost attempt has left running.

use super::jobs::State;
use super::{control, submission::Submission};
use crate::runner::{Result, fail, send};
use crate::supervisor::Event;

pub(super) fn is_possible(submission: &dyn Submission, id: &str) -> bool {
    submission.may_reattach() && control::question(submission, id).is_some()
}

/// Says whether the job has succeeded. If it had ended otherwise before this attempt began, as when the lost worker
/// has killed it, another is to be submitted.
pub(super) async fn follow(submission: &dyn Submission, id: &str) -> Result<bool> {
    let end = match control::present_state(submission, id).await? {
        Some(State::Running) => {
            println!(
                "[porpoise: job {id} of an earlier attempt is still running, so this one follows it and submits none]"
            );
            control::final_state(submission, id).await?
        }
        Some(State::Succeeded) => {
            println!("[porpoise: job {id} of an earlier attempt has succeeded, so this one submits none]");
            Some(State::Succeeded)
        }
        _ => return Ok(false),
    };
    match end {
        // It is not noted as ended: if this attempt is lost too, the next finds it as it is.
        Some(State::Succeeded) => Ok(true),
        Some(State::Failed(word)) => {
            send(Event::JobEnded(id.into()))?;
            fail(format!("job {id} ended as {word}"))
        }
        _ => fail(format!("nothing says how job {id} ended: its cluster does not know it")),
    }
}
