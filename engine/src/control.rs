//! What people do to a run that is under way, and the record of who did it.

mod abandon;

use futures::{FutureExt, future::BoxFuture};
use porpoise_schema::{
    RunId, RunState, api, keys,
    record::{Action, Halt, Pause, Run},
};
use porpoise_store::Direction;
use prost::Message;

pub(crate) use self::abandon::indexed_state;
use crate::{Engine, Error, Now, error::decode, now::timestamp, step::Step, view::page_of};

pub(crate) fn action(action: &str, by: &str, now: Now) -> Action {
    Action { at: now.wall, by: by.into(), action: action.into(), task: None, detail: None }
}

impl Engine {
    /// Commits what `body` does together with the record of `action`, unless it says that nothing has changed.
    /// That record is how a later try knows that an earlier one did commit.
    pub(crate) async fn act<I: Sync + ?Sized>(
        &self,
        id: RunId,
        (action, now): (&Action, Now),
        input: &I,
        body: for<'s, 'a> fn(&'s mut Step<'a>, RunId, &'s I) -> BoxFuture<'s, Result<bool, Error>>,
    ) -> Result<(), Error> {
        let input = (action, input);
        let act = self.step(now, &input, |step, &(action, input)| {
            async move {
                let (key, run) = (keys::action(id, action.at, &action.action, action.task()), keys::run(id));
                let (done, run) = tokio::try_join!(step.tx.get(&key), step.tx.snapshot_get(&run))?;
                run.ok_or_else(|| Error::no_run(id))?;
                if done != Some(action.encode_to_vec()) && body(step, id, input).await? {
                    step.tx.set(key, action.encode_to_vec());
                }
                Ok(())
            }
            .boxed()
        });
        act.await
    }

    /// Once this returns, nothing more of the run is claimed. The run ends when its running tasks
    /// have been stopped, or at once if it cannot be read.
    pub async fn cancel(&self, id: RunId, by: &str, now: Now) -> Result<(), Error> {
        let damage = match self.run_and_plan(id).await {
            Ok((run, _)) if run.abandoned => Some(String::new()),
            Ok(_) => {
                self.halt_as_cancelled(id, by, now).await?;
                self.damage(id).await?
            }
            Err(error @ (Error::Damaged(_) | Error::NotFound(_))) => Some(error.to_string()),
            Err(error) => return Err(error),
        };
        match damage {
            Some(cause) => self.abandon(id, &cause, by, now).await,
            None => Ok(()),
        }
    }

    async fn halt_as_cancelled(&self, id: RunId, by: &str, now: Now) -> Result<(), Error> {
        let action = action("cancel", by, now);
        let cancel = self.act(id, (&action, now), by, |step, id, by| {
            async move {
                let run = step.run(id).await?;
                if run.state() == RunState::Cancelled || run.halt() == Halt::Cancel {
                    return Ok(false);
                }
                refuse_if_ended(id, run.state())?;
                step.halt(id, Halt::Cancel, Some(format!("cancelled by {by}")));
                Ok(true)
            }
            .boxed()
        });
        cancel.await
    }

    /// Once a pause returns, no task of the run is claimed until it is resumed. Running attempts go on.
    pub async fn set_paused(&self, id: RunId, paused: bool, by: &str, now: Now) -> Result<(), Error> {
        let (verb, pause) = if paused { ("pause", Pause::Own) } else { ("resume", Pause::None) };
        let action = action(verb, by, now);
        let set = self.act(id, (&action, now), &pause, |step, id, &pause| {
            async move {
                let run = step.run(id).await?;
                refuse_if_ended(id, run.state())?;
                if run.pause() != pause {
                    step.pause(id, pause);
                }
                Ok(run.pause() != pause)
            }
            .boxed()
        });
        set.await
    }

    /// Approves or rejects a task that waits for that. What follows it is queued in the same commit.
    pub async fn judge(
        &self,
        id: RunId,
        task: u32,
        approved: bool,
        by: &str,
        comment: &str,
        now: Now,
    ) -> Result<(), Error> {
        let (_, plan) = self.run_and_plan(id).await?;
        let action = Action {
            task: Some(plan.name(task).into()),
            detail: Some(comment.to_owned()).filter(|comment| !comment.is_empty()),
            ..action(if approved { "approve" } else { "reject" }, by, now)
        };
        let verdict = (task, approved, by, comment);
        let judge = self.act(id, (&action, now), &verdict, |step, id, &(task, approved, by, comment)| {
            async move { step.judge(id, task, approved, by, comment).await.map(|()| true) }.boxed()
        });
        judge.await
    }

    /// Oldest first, from the time `first`.
    pub async fn actions(
        &self,
        id: RunId,
        first: i64,
        limit: usize,
    ) -> Result<api::Page<api::Action>, Error> {
        let run = self.peek(&keys::run(id)).await?.ok_or_else(|| Error::no_run(id))?;
        let read = self.store.transact(|tx| async move {
            tx.snapshot_range(keys::actions_from(id, first), limit + 1, Direction::Forward).await
        });
        let describe = |Action { at, by, action, task, detail }| api::Action {
            at: timestamp(at),
            by,
            action,
            task,
            detail,
        };
        let mut actions = self.skips(&decode(&run).unwrap_or_default()).await?;
        actions.retain(|skip| skip.at >= first);
        for (_, stored) in read.await? {
            actions.push(decode(&stored)?);
        }
        actions.sort_by_key(|action| action.at);
        let items = actions.into_iter().map(describe).collect();
        Ok(page_of(items, limit, |last: &api::Action| (last.at.as_microsecond() + 1).to_string()))
    }

    /// A run's own record says who started it with which tasks skipped. Actions are paged by their times, so
    /// these are a microsecond apart.
    async fn skips(&self, run: &Run) -> Result<Vec<Action>, Error> {
        if run.skip.is_empty() {
            return Ok(Vec::new());
        }
        let plan = match self.plan(&run.definition).await {
            Err(Error::Damaged(_) | Error::NotFound(_)) if run.abandoned => return Ok(Vec::new()),
            plan => plan?,
        };
        let mut tasks = run.skip.clone();
        tasks.dedup();
        let skip = |(task, at)| Action {
            at,
            by: run.started_by.clone(),
            action: "skip".into(),
            task: Some(plan.name(task).into()),
            detail: None,
        };
        Ok(tasks.into_iter().zip(run.created_at..).map(skip).collect())
    }
}

fn refuse_if_ended(id: RunId, state: RunState) -> Result<(), Error> {
    let verb = if matches!(state, RunState::Cancelled | RunState::Skipped) { "been " } else { "" };
    if state.has_ended() {
        Err(Error::Conflict(format!("run {id} has already {verb}{state}")))
    } else {
        Ok(())
    }
}
