//! Applying a halt, a pause or a resume to a run's tasks, a page at a time.

use porpoise_schema::record::{Halt, Hold, Stage};
use porpoise_schema::{AttemptId, RunId, SessionId, TaskState, keys};

use super::{runs, tasks, transaction::SchedulerTx, waits};
use crate::error::{Result, damaged};
use crate::rules::{self, job::Job, task::TaskEvent};
use crate::storage;

/// Pending tasks are left alone: they meet the run's flags as their needs end.
pub(super) async fn sweep(stx: &mut SchedulerTx<'_>, id: RunId, first: u32) -> Result<()> {
    let run = stx.records.of(id).run();
    if run.stage() == Stage::InLine && run.halt() != Halt::None {
        runs::conclude(stx, id, rules::run::final_state(&run)).await?;
    }
    let (tasks, mut next) = stx.records.fetch_page(id, first).await?;
    let mut running = Vec::new();
    for &task in &tasks {
        if stx.budget.is_spent() && task != tasks[0] {
            next = Some(task);
            break;
        }
        running.extend(sweep_task(stx, id, task)?);
        stx.budget.spend(1);
    }
    if let Some(next) = next {
        stx.push(id, Job::Sweep { first: next });
    }
    cancel_attempts(stx, &running).await
}

/// Returns the attempt that a worker must be told to stop, if there is one.
fn sweep_task(stx: &mut SchedulerTx, id: RunId, task: u32) -> Result<Option<(SessionId, AttemptId)>> {
    let (plan, run) = stx.records.plan_and_run(id);
    let (stop, is_paused) =
        (rules::run::stops(&run, plan.task(task)), rules::run::pauses(&run, plan.task(task)));
    let record = stx.records.of(id).task(task);
    match (stop, record.state(), &record.attempt) {
        (Some(reason), ..) if record.is_awaiting() => {
            waits::stop(stx, id, task, Halt::Cancel, reason.into())?
        }
        (Some(reason), TaskState::Waiting | TaskState::Queued, _) => {
            tasks::change(stx, id, task, TaskEvent::Stopped(reason))?
        }
        (Some(_), TaskState::Running, Some(attempt)) if attempt.end.is_none() => {
            let session = SessionId::try_from(attempt.session.as_slice()).map_err(damaged)?;
            return Ok(Some((session, AttemptId { run: id, task, number: attempt.number })));
        }
        (None, _, Some(attempt)) if record.is_awaiting() && plan.task(task).handles.is_none() => {
            if let Some(child) = attempt.child.as_deref() {
                let child = RunId::try_from(child).map_err(damaged)?;
                stx.push(child, Job::FollowParent);
            }
        }
        (None, state, _) if is_paused && (state == TaskState::Queued || record.hold() == Hold::Pool) => {
            tasks::change(stx, id, task, TaskEvent::Paused)?
        }
        _ if !is_paused && record.hold() == Hold::Pause => tasks::change(stx, id, task, TaskEvent::Woken)?,
        _ => {}
    }
    Ok(None)
}

async fn cancel_attempts(stx: &SchedulerTx<'_>, running: &[(SessionId, AttemptId)]) -> Result<()> {
    let keys: Vec<_> = running.iter().map(|&(session, attempt)| keys::held(session, attempt)).collect();
    let held = stx.tx.snapshot_get_many(&keys).await?;
    // One is no longer held if its result came in while the run was quarantined.
    for ((key, &(session, _)), held) in keys.into_iter().zip(running).zip(held) {
        let Some(held) = held else { continue };
        stx.tx.conflict_on(key.clone());
        storage::sessions::cancel_held(stx.tx, session, key, &held);
    }
    Ok(())
}
