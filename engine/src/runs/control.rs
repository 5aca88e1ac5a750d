//! Cancelling, pausing and approving, each committed with the record of who did it.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use porpoise_schema::record::{Action, Halt, Pause};
use porpoise_schema::{Actor, Project, RunId, RunState, api::Verdict, keys};
use prost::Message;

use super::abandon;
use crate::error::{Error, Result};
use crate::rules::approval::Answer;
use crate::scheduler::{self, Scheduler, SchedulerTx};
use crate::storage::audit::{self, Change};
use crate::storage::{Db, runs::action};
use crate::{plans::Plans, time::Now};

pub struct Control {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
    pub(crate) scheduler: Arc<Scheduler>,
}

impl Control {
    /// Once this returns, nothing more of the run is claimed. The run ends when its running tasks
    /// have been stopped, or at once if it cannot be read.
    pub async fn cancel(&self, id: RunId, by: &Actor, now: Now) -> Result<()> {
        let damage = match self.plans.of_run(id).await {
            Ok((run, _)) if run.abandoned => Some(String::new()),
            Ok(_) => {
                self.halt_as_cancelled(id, by, now).await?;
                abandon::damage(&self.db, id).await?
            }
            Err(error @ (Error::Damaged(_) | Error::NotFound(_))) => Some(error.to_string()),
            Err(error) => return Err(error),
        };
        match damage {
            Some(cause) => abandon::abandon(&self.scheduler, id, &cause, by, now).await,
            None => Ok(()),
        }
    }

    async fn halt_as_cancelled(&self, id: RunId, by: &Actor, now: Now) -> Result<()> {
        let action = action("cancel", &by.name, now);
        let cancel = act(&self.scheduler, id, (&action, by, now), by, |stx, id, by| {
            async move {
                let run = stx.run(id).await?;
                if run.state() == RunState::Cancelled || run.halt() == Halt::Cancel {
                    return Ok(false);
                }
                refuse_if_ended(id, run.state())?;
                scheduler::run_state::halt(stx, id, Halt::Cancel, Some(format!("cancelled by {}", by.name)));
                Ok(true)
            }
            .boxed()
        });
        cancel.await
    }

    /// Once a pause returns, no task of the run is claimed until it is resumed. Running attempts go on.
    pub async fn set_paused(&self, id: RunId, paused: bool, by: &Actor, now: Now) -> Result<()> {
        let (verb, pause) = if paused { ("pause", Pause::Own) } else { ("resume", Pause::None) };
        let action = action(verb, &by.name, now);
        let set = act(&self.scheduler, id, (&action, by, now), &pause, |stx, id, &pause| {
            async move {
                let run = stx.run(id).await?;
                refuse_if_ended(id, run.state())?;
                if run.pause() != pause {
                    scheduler::run_state::pause(stx, id, pause);
                }
                Ok(run.pause() != pause)
            }
            .boxed()
        });
        set.await
    }

    /// Approves or rejects a task that waits for that. Once it has all its approvals, what follows it is queued in the
    /// same commit.
    pub async fn answer_approval(
        &self,
        id: RunId,
        task: u32,
        approved: bool,
        by: &Actor,
        verdict: &Verdict,
        now: Now,
    ) -> Result<()> {
        let (_, plan) = self.plans.of_run(id).await?;
        let action = Action {
            task: Some(plan.name(task).into()),
            detail: Some(verdict.comment.clone()).filter(|comment| !comment.is_empty()),
            ..action(if approved { "approve" } else { "reject" }, &by.name, now)
        };
        let input = (task, Answer { approved, by, verdict });
        let answer = act(&self.scheduler, id, (&action, by, now), &input, |stx, id, (task, answer)| {
            scheduler::waits::answer(stx, id, *task, answer).map(|done| done.map(|()| true)).boxed()
        });
        answer.await
    }
}

/// Commits what `body` does together with the record of `action`, unless it says that nothing has changed.
/// That record is how a later try knows that an earlier one did commit.
pub(super) async fn act<I: Sync + ?Sized>(
    scheduler: &Scheduler,
    id: RunId,
    (action, by, now): (&Action, &Actor, Now),
    input: &I,
    body: for<'s, 'a> fn(&'s mut SchedulerTx<'a>, RunId, &'s I) -> BoxFuture<'s, Result<bool>>,
) -> Result<()> {
    let input = (action, by, input);
    let act = scheduler.transact(now, &input, |stx, &(action, by, input)| {
        async move {
            let (key, run) = (keys::action(id, action.at, &action.action, action.task()), keys::run(id));
            let (done, run) = tokio::try_join!(stx.tx.get(&key), stx.tx.snapshot_get(&run))?;
            run.ok_or_else(|| Error::no_run(id))?;
            if done != Some(action.encode_to_vec()) && body(stx, id, input).await? {
                stx.tx.set(key, action.encode_to_vec());
                audit::write(stx.tx, by, now, change(id, &stx.run(id).await?.project(), action));
            }
            Ok(())
        }
        .boxed()
    });
    act.await
}

/// What is done to a task has a comment as its detail. That may say anything, so it stays with the run.
fn change(id: RunId, project: &Project, action: &Action) -> Change {
    match &action.task {
        Some(task) => Change::new(&format!("task.{}", action.action), Some(project), format!("{id}/{task}")),
        None => {
            let change = Change::new(&format!("run.{}", action.action), Some(project), id);
            Change { detail: action.detail.clone(), ..change }
        }
    }
}

fn refuse_if_ended(id: RunId, state: RunState) -> Result<()> {
    let verb = if matches!(state, RunState::Cancelled | RunState::Skipped) { "been " } else { "" };
    if state.has_ended() {
        Err(Error::Conflict(format!("run {id} has already {verb}{state}")))
    } else {
        Ok(())
    }
}
