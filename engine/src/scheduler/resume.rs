//! Going on with the part that a task's last attempt has run, so that a retry runs only what has failed in it.

use porpoise_schema::record::{Outcome, Run};
use porpoise_schema::{AttemptId, RunId, RunState, keys};

use super::{retries, runs, transaction::SchedulerTx};
use crate::error::{Result, damaged};
use crate::rules::{self, job::Job, retry::RetryScope};

/// The part that the next attempt of a task would go on with.
pub(super) fn earlier_part(stx: &mut SchedulerTx, id: RunId, task: u32) -> Result<Option<RunId>> {
    let is_part = stx.records.of(id).plan.task(task).body.runs_a_part();
    let record = stx.records.of(id).task(task);
    let last = record.attempt.as_ref().filter(|last| {
        let has_failed = last.end.as_ref().is_some_and(|end| end.outcome() == Outcome::Failed);
        is_part && (record.resumes || has_failed && last.number > record.earlier)
    });
    last.and_then(|last| last.child.as_deref()).map(RunId::try_from).transpose().map_err(damaged)
}

/// Has `attempt` wait for that part, and gives the generation that it waits for. A part that someone has retried meanwhile is
/// taken as it stands. `None` if it cannot go on, and another must take its place.
pub(super) async fn resume(stx: &mut SchedulerTx<'_>, attempt: AttemptId, id: RunId) -> Result<Option<u32>> {
    if stx.broken.contains_key(&id) || stx.tx.get(&keys::run(id)).await?.is_none() {
        return Ok(None);
    }
    let (parent, mut run) = (stx.records.of(attempt.run).run(), Run::clone(&*stx.run(id).await?));
    if run.abandoned || run.version != parent.version {
        return Ok(None);
    }
    let is_unfinished = run.state().has_ended() && run.state() != RunState::Succeeded;
    if is_unfinished {
        run = rules::run::reopened(&run, stx.scheduler.tracer.retry_trace(id, &run, stx.now));
    }
    let others =
        Vec::from_iter(parent.retried_by.iter().filter(|name| !run.retried_by.contains(name)).cloned());
    run.retried_by.extend(others);
    (run.parent, run.awaited) = (Some(attempt.to_token()), run.generation);
    if is_unfinished {
        let plan = stx.records.of(id).plan.clone();
        let tasks = Vec::from_iter(0..plan.workflow.tasks.len() as u32);
        stx.records.fetch_tasks(id, &tasks).await?;
        stx.budget.spend(tasks.len());
        let states = Vec::from_iter(tasks.iter().map(|&task| stx.records.of(id).task(task).state()));
        let again = rules::retry::select(&plan, &states, &RetryScope::Failed, |_| true);
        retries::reopen(stx, id, (&run, &plan), &again, None).await?;
    } else {
        *stx.records.of(id).run_mut() = run.clone();
        match run.state() {
            RunState::Succeeded => runs::notify_starter(stx, id, &run).await?,
            _ => stx.push(id, Job::FollowParent),
        }
    }
    Ok(Some(run.generation))
}
