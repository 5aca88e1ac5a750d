//! Ending the work that was in progress, when some of what keeps it going is lost.

use std::collections::BTreeSet;

use porpoise_schema::record::{Backfill, End, Halt, Outcome, Run, Semaphore, Task, Version};
use porpoise_schema::{RunId, RunState, TaskState, keys};
use porpoise_store::Write;

use super::state::Repair;
use crate::error::{Result, damaged};
use crate::storage::{self, decode};
use crate::{time::Now, triggers::dependents::subscribe};

const REASON: &str = "the store was repaired while it was under way";

fn cancelled(task: Task, now: Now) -> Task {
    let Task { mut attempt, failures, losses, earlier, items, .. } = task;
    if let Some(attempt) = &mut attempt {
        let end =
            End { outcome: Outcome::Lost.into(), reason: REASON.into(), at: now.wall, ..End::default() };
        attempt.end.get_or_insert(end);
    }
    let (state, reason, ended_at) = (TaskState::Cancelled.into(), REASON.into(), Some(now.wall));
    Task { state, reason, ended_at, attempt, failures, losses, earlier, items, ..Task::default() }
}

pub(super) fn is_lost(repair: &Repair<'_>) -> bool {
    let others = [
        keys::pools(),
        keys::all_subscriptions(),
        keys::backfills().start..keys::backfill_parts(RunId([0xff; 16])).end,
    ];
    keys::work_in_progress().iter().chain(&others).any(|range| repair.is_lost(range))
}

/// As a cancel would leave it, with no handler run.
pub(super) async fn stop(repair: &mut Repair<'_>, id: RunId, run: &mut Run) -> Result<()> {
    let (mut unread, mut unrecorded) = (keys::tasks_from(id, 0), BTreeSet::from_iter(0..run.task_count));
    while let Some(page) = repair.db.next_page(&mut unread).await? {
        for (key, stored) in page {
            unrecorded.remove(&storage::tasks::number(&key)?);
            let task: Task = decode(&stored)?;
            if !task.state().has_ended() {
                repair.set(key, &cancelled(task, repair.now)).await?;
            }
        }
    }
    for task in unrecorded {
        repair.set(keys::task(id, task), &cancelled(Task::default(), repair.now)).await?;
    }
    if run.verdict.is_none() {
        (run.verdict, run.reason) = (Some(RunState::Cancelled.into()), Some(REASON.into()));
    }
    (run.state, run.halt, run.ended_at) = (run.verdict().into(), Halt::Cancel.into(), Some(repair.now.wall));
    (run.stage, run.pause, run.timeout_due, run.deadline_due) = (0, 0, None, None);
    repair.set(keys::run(id), run).await?;
    repair.put(keys::quarantine(id), Write::Clear).await?;
    repair.losses.cancelled_runs.insert(id);
    repair.record_action(id, "work", "it was cancelled").await
}

pub(super) async fn repair_work(repair: &mut Repair<'_>, is_stopping: bool) -> Result<()> {
    if repair.is_lost(&(keys::all_spans().start..porpoise_store::key_after(&keys::span_bytes()))) {
        repair.clear([keys::all_spans()]).await?;
        repair.put(keys::span_bytes(), Write::Clear).await?;
    }
    if is_stopping {
        repair.clear(keys::work_in_progress().into_iter().chain([keys::session_signals()])).await?;
        let mut unread = keys::pools();
        while let Some(page) = repair.page(&mut unread).await? {
            for (key, stored) in page {
                repair.set(key, &Semaphore { held: 0, waiting: 0, ..decode(&stored)? }).await?;
            }
        }
        stop_backfills(repair).await?;
    }
    if is_stopping || repair.is_lost(&keys::all_completions()) {
        subscribe_again(repair).await?;
    }
    repair.flush().await
}

async fn stop_backfills(repair: &mut Repair<'_>) -> Result<()> {
    let mut unread = keys::backfills();
    while let Some(page) = repair.page(&mut unread).await? {
        for (key, stored) in page {
            let id = keys::parse_backfill(&key).ok_or_else(|| damaged("a backfill's key"))?;
            let backfill: Backfill = decode(&stored)?;
            // Its counts of runs would be wrong.
            if backfill.ended_at.is_none() || repair.is_lost(&keys::backfill_parts(id)) {
                repair.put(key, Write::Clear).await?;
                repair.clear([keys::backfill_parts(id)]).await?;
                repair
                    .report(format!("backfill {id} of {:?} is gone, though not its runs", backfill.workflow));
            }
        }
    }
    Ok(())
}

/// Records again, for all stored runs, the completions that any version's dependents name.
async fn subscribe_again(repair: &mut Repair<'_>) -> Result<()> {
    repair.clear([keys::all_subscriptions()]).await?;
    let mut unread = keys::all_versions();
    while let Some(page) = repair.page(&mut unread).await? {
        for (_, stored) in page {
            let plan = repair.engine.scheduler.plans.get(&decode::<Version>(&stored)?.definition).await?;
            subscribe(&repair.engine.scheduler, &plan.project, &plan.workflow, repair.now).await?;
        }
    }
    Ok(())
}
