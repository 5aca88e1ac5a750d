//! Tasks with `for_each`. The task's record counts its items, and each that ends starts the next.

use std::mem;

use porpoise_schema::{RunId, TaskState, keys, record::Unmasked, workflow::ForEach};

use super::{evaluate, tasks, transaction::SchedulerTx};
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
    start_next(stx, id, task).await
}

async fn start_next(stx: &mut SchedulerTx<'_>, id: RunId, task: u32) -> Result<()> {
    let (plan, run) = stx.records.plan_and_run(id);
    let spec = plan.task(task);
    let stop = rules::run::stops(&run, spec);
    let counts = stx.records.of(id).task_mut(task).items.as_mut().ok_or_else(no_items)?;
    let due = rules::items::due(counts, spec.for_each.as_ref().ok_or_else(no_items)?.limit, stop);
    counts.started = due.end;
    let end = rules::items::final_state(counts, &spec.name, stop);
    let numbers = Vec::from_iter(due.clone().map(|index| plan.item_id(task, index)));
    // Only after a retry of the run can an item have a record before it starts.
    if run.generation > 1 {
        stx.records.fetch_tasks(id, &numbers).await?;
    }
    for number in numbers {
        let loaded = stx.records.of(id);
        loaded.keep(number, None)?;
        match loaded.task(number).state() {
            TaskState::Succeeded => stx.push(id, Job::Release { node: number, offset: 0 }),
            _ => tasks::change(stx, id, number, TaskEvent::Decided(Decision::Run))?,
        }
    }
    stx.budget.spend(due.len());
    end.map_or(Ok(()), |(state, reason)| tasks::change(stx, id, task, TaskEvent::ItemsEnded(state, reason)))
}

fn no_items() -> Error {
    damaged("an item of a task that has none")
}
