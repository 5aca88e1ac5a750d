//! Tasks with `for_each`. The task's record counts its items, and each that ends starts the next.

use std::mem;

use porpoise_schema::{RunId, TaskState, keys, record::Unmasked, workflow::ForEach};

use super::{evaluate, mocks, tasks, transaction::SchedulerTx};
use crate::encryption::{self, Masker};
use crate::error::{Error, Result, damaged};
use crate::rules::{self, job::Job, join::Decision, reason::shorten, task::TaskEvent};

/// Fixes the items of a task that is to run, and starts the first of them.
pub(super) async fn expand(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    task: u32,
    for_each: &ForEach,
) -> Result<()> {
    let (list, secrets) =
        match evaluate::expressions(stx, id, task, for_each.reads(), |scope| for_each.items(scope)).await? {
            Ok(evaluated) => evaluated,
            // Its list may come from a task that was left out.
            Err(_) if rules::join::only_feeds(&stx.records.of(id).run(), task) => {
                return Box::pin(mocks::succeed(stx, id, task)).await;
            }
            Err(error) => {
                let reason = shorten(format!("its `for_each` cannot be evaluated: {error}"));
                let failure = Decision::End(TaskState::Failed, reason);
                return tasks::change(stx, id, task, TaskEvent::Decided(failure));
            }
        };
    let mut masker = Masker::new(&secrets);
    for (last, page) in rules::items::pages(&list) {
        let mut page = page.into_bytes();
        if !masker.is_empty() {
            masker.value(&serde_json::from_slice(&page).map_err(damaged)?);
        }
        if !masker.found.is_empty() {
            let secrets = mem::take(&mut masker.found).into_iter().collect();
            let unmasked = Unmasked { json: mem::take(&mut page), secrets, is_lost: false };
            let prefix = keys::Sealed::items(id, task, last);
            for (key, chunk) in encryption::sealed::seal(&stx.scheduler.inputs.keyring, &prefix, &unmasked)? {
                stx.tx.set(key, chunk);
            }
        }
        stx.tx.set(keys::items(id, task, last), page);
    }
    tasks::change(stx, id, task, TaskEvent::Expanded(list.len() as u32))?;
    start_next(stx, id, task).await
}

pub(super) async fn item_ended(stx: &mut SchedulerTx<'_>, id: RunId, task: u32, index: u32) -> Result<()> {
    let number = stx.records.of(id).plan.item_id(task, index);
    stx.records.fetch_tasks(id, &[task, number]).await?;
    let loaded = stx.records.of(id);
    let item = loaded.task(number).clone();
    rules::items::count_ended(loaded.task_mut(task).items.as_mut().ok_or_else(no_items)?, index, &item);
    if item.state() == TaskState::Failed {
        loaded.task_mut(number).is_counted = true;
    }
    start_next(stx, id, task).await
}

/// Starts the items for which the limit has room, those that have been retried first, or else ends their task.
pub(super) async fn start_next(stx: &mut SchedulerTx<'_>, id: RunId, task: u32) -> Result<()> {
    let (plan, run) = stx.records.plan_and_run(id);
    let spec = plan.task(task);
    let (stop, limit) = (rules::run::stops(&run, spec), spec.for_each.as_ref().ok_or_else(no_items)?.limit);
    let limit = if rules::join::is_mocked(&run, task) { limit.min(mocks::ITEMS_AT_ONCE) } else { limit };
    let record = stx.records.of(id).task_mut(task);
    let counts = record.items.as_mut().ok_or_else(no_items)?;
    let again = rules::items::due_again(counts, record.retried_items.len(), limit, stop);
    let due = rules::items::due(counts, limit, stop);
    counts.started = due.end;
    let end = rules::items::final_state(counts, &spec.name, stop);
    let numbers =
        Vec::from_iter(record.retried_items.drain(..again).chain(due).map(|index| plan.item_id(task, index)));
    // Only after a retry can an item have a record before it starts.
    if run.generation > 1 || run.is_amended {
        stx.records.fetch_tasks(id, &numbers).await?;
    }
    for &number in &numbers {
        let loaded = stx.records.of(id);
        loaded.keep(number, None)?;
        if loaded.task(number).is_counted {
            loaded.task_mut(number).is_counted = false;
        }
        let decision = stop.map_or(Decision::Run, |why| Decision::End(TaskState::Cancelled, why.into()));
        match decision {
            _ if loaded.task(number).state().has_ended() => {
                stx.push(id, Job::Release { node: number, offset: 0 })
            }
            Decision::Run if rules::join::is_mocked(&run, task) => {
                Box::pin(mocks::succeed(stx, id, number)).await?
            }
            decision => tasks::change(stx, id, number, TaskEvent::Decided(decision))?,
        }
    }
    stx.budget.spend(numbers.len());
    end.map_or(Ok(()), |(state, reason)| tasks::change(stx, id, task, TaskEvent::ItemsEnded(state, reason)))
}

fn no_items() -> Error {
    damaged("an item of a task that has none")
}
