//! Running some of an ended run's tasks again, and marking tasks as succeeded.
//!
//! One commit reopens the run and stores its retry set. Pages then make those tasks pending, and only when
//! all are does the run arrive again and have them joined. No join can therefore count an old result.

use std::sync::Arc;

use porpoise_schema::record::{RetrySet, Run};
use porpoise_schema::{RunId, TaskState, keys};
use porpoise_store::Direction;
use prost::Message;

use super::{joins, run_state, tasks, transaction::SchedulerTx};
use crate::error::{Error, Result};
use crate::inputs::outputs;
use crate::plan::{Plan, RUN};
use crate::rules::{self, job::Job, restrictions::owner, task::TaskEvent};
use crate::storage::{self, decode_optional};

/// A task that a person declares to have succeeded.
pub(crate) struct Marked {
    pub task: u32,
    pub reason: String,
    pub outputs: serde_json::Value,
}

/// Replaces the record of a run that has ended by `next`, whose plan is `plan`.
pub(crate) async fn reopen(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    (next, plan): (&Run, &Arc<Plan>),
    retry_set: &RetrySet,
    marked: Option<&Marked>,
) -> Result<()> {
    let loaded = stx.records.of(id);
    loaded.plan = plan.clone();
    *loaded.run_mut() = next.clone();
    run_state::update_state(stx, id);
    if let Some(marked) = marked {
        stx.records.fetch_tasks(id, &[marked.task]).await?;
        mark_ended(stx, id, marked);
    }
    stx.tx.set(keys::retry_set(id), retry_set.encode_to_vec());
    stx.push(id, Job::Reset { first: 0 });
    Ok(())
}

/// For a task that has been fetched.
pub(super) fn mark_ended(
    stx: &mut SchedulerTx,
    id: RunId,
    &Marked { task, ref reason, ref outputs }: &Marked,
) {
    let outputs_bytes = storage::tasks::write_outputs(stx.tx, id, task, outputs);
    rules::task::mark(stx.records.of(id).task_mut(task), reason.clone(), outputs_bytes, stx.now);
    stx.tx.clear(keys::failure(id, task));
    tasks::produce(stx, id, task);
}

/// For a task that waits, in a run that has not ended.
pub(super) async fn mark_waiting(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    marked: &Marked,
    is_dry: bool,
) -> Result<()> {
    let &Marked { task, ref reason, ref outputs } = marked;
    stx.records.fetch_tasks(id, &[task]).await?;
    let (plan, run) = stx.records.plan_and_run(id);
    if let Some(why) = rules::task::unmarkable(&run, plan.task(task), stx.records.of(id).task(task)) {
        return Err(Error::Conflict(format!("task {:?} cannot be marked: {why}", plan.name(task))));
    }
    if !is_dry {
        let outputs_bytes = storage::tasks::write_outputs(stx.tx, id, task, outputs);
        tasks::change(stx, id, task, TaskEvent::Marked { reason: reason.clone(), outputs_bytes })?;
    }
    Ok(())
}

async fn read_retry_set(stx: &SchedulerTx<'_>, id: RunId) -> Result<RetrySet> {
    Ok(decode_optional(stx.tx.snapshot_get(&keys::retry_set(id)).await?)?.unwrap_or_default())
}

pub(super) async fn reset(stx: &mut SchedulerTx<'_>, id: RunId, first: u32) -> Result<()> {
    let (retry_set, plan) = (read_retry_set(stx, id).await?, stx.records.of(id).plan.clone());
    let (tasks, mut next) = stx.records.fetch_page(id, first).await?;
    let files = keys::artifacts_of(id, first..next.unwrap_or(RUN));
    let has_artifacts = !stx.tx.snapshot_range(files, 1, Direction::Forward).await?.is_empty();
    for &task in &tasks {
        if stx.budget.is_spent() && task != tasks[0] {
            next = Some(task);
            break;
        }
        if rules::retry::resets(&plan, &retry_set, task, stx.records.of(id).task(task).state()) {
            reset_task(stx, id, task, retry_set.partly.binary_search(&owner(&plan, task)).is_ok());
            if has_artifacts {
                storage::artifacts::withdraw(stx.tx, id, task).await?;
            }
        }
        stx.budget.spend(1);
    }
    stx.push(id, next.map_or(Job::Arrive, |next| Job::Reset { first: next }));
    Ok(())
}

/// With `resumes`, nothing before it runs again.
pub(super) fn reset_task(stx: &mut SchedulerTx, id: RunId, task: u32, resumes: bool) {
    let has_part = stx.records.of(id).plan.task(task).body.runs_a_part();
    let record = stx.records.of(id).task_mut(task);
    if record.state() == TaskState::Failed {
        stx.tx.clear(keys::failure(id, task));
    }
    storage::tasks::archive_attempt(stx.tx, id, task, record);
    outputs::clear(stx.tx, id, task, (record.outputs_bytes, record.sealed_bytes));
    if record.items.is_some() {
        let page = |last| keys::Sealed::items(id, task, last);
        stx.tx.clear_range(page(0).until(page(u32::MAX)));
        stx.tx.clear_range(keys::items(id, task, 0)..keys::items(id, task, u32::MAX));
    }
    // One that was cancelled before it began again still has the part from before that, if it was to go on with it.
    let is_current = record.resumes || record.attempt_number() > record.earlier;
    rules::task::reset(record);
    record.resumes = resumes && has_part && is_current;
}

pub(super) async fn rejoin(stx: &mut SchedulerTx<'_>, id: RunId, first: u32) -> Result<()> {
    let retry_set = read_retry_set(stx, id).await?;
    let mut rest = retry_set.tasks_from(first).peekable();
    let page = Vec::from_iter(retry_set.tasks_from(first).take(stx.budget.left() / 2 + 1));
    stx.records.fetch_tasks(id, &page).await?;
    for task in rest.by_ref().take(page.len()) {
        joins::join(stx, id, task).await?;
        stx.budget.spend(1);
        if stx.budget.is_spent() {
            break;
        }
    }
    stx.push(id, rest.peek().map_or(Job::Join { node: RUN, passed: 0 }, |&next| Job::Rejoin { first: next }));
    Ok(())
}
