//! Retrying or marking a failed task while its run goes on.
//!
//! One commit does all of it, and writes the run's record. Every transaction that decides anything in the run conflicts on
//! that, so none that has counted the failure lands afterwards. The joins that may have counted it start again.

use std::collections::BTreeSet;

use porpoise_schema::{RunId, TaskState, keys, record::Task};
use porpoise_store::{Direction, MAX_TRANSACTION_BYTES};

use super::retries::{Marked, mark_ended, mark_waiting, reset_task};
use super::{items, tasks, transaction::SchedulerTx};
use crate::error::{Error, Result, damaged};
use crate::plan::{Plan, RUN};
use crate::rules::amendment::{self, Failures, MAX_AMENDED, MAX_RETRIED_ITEMS, Reach};
use crate::rules::{approval, job::Job, restrictions::owner, task::TaskEvent};
use crate::storage::{self, decode, format::require_format};

/// The records that are written afterwards take about as much again.
const MAX_RESET_BYTES: usize = MAX_TRANSACTION_BYTES / 4;

pub(crate) enum Amendment {
    /// Of these tasks and items, or of all that have failed, by this name.
    Retry {
        tasks: Vec<u32>,
        by: String,
    },
    Mark(Marked),
}

/// Returns the tasks and items that are decided again, ascending.
pub(crate) async fn amend(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    amendment: &Amendment,
    is_dry: bool,
) -> Result<Vec<u32>> {
    let (run, plan) = (stx.run(id).await?, stx.records.of(id).plan.clone());
    let (named, marked) = match amendment {
        Amendment::Retry { tasks, .. } => (&tasks[..], None),
        Amendment::Mark(marked) => (std::slice::from_ref(&marked.task), Some(marked)),
    };
    stx.records.fetch_tasks(id, named).await?;
    if let Some(marked) = marked.filter(|it| stx.records.of(id).task(it.task).state() != TaskState::Failed) {
        return mark_waiting(stx, id, marked, is_dry).await.map(|()| Vec::new());
    }
    let refuse = |why: &str| Error::Conflict(format!("run {id} has not ended, and {why}"));
    amendment::refusal(&run).map_or(Ok(()), |why| Err(refuse(why)))?;
    require_format(stx.tx, 5, "a retry or a mark in a run that is under way").await?;
    if stx.tx.get(&keys::quarantine(id)).await?.is_some() {
        return Err(refuse("it is set aside"));
    }

    let mut failures = read_failures(stx, id, &plan).await?;
    let mut chosen = amendment::chosen(&plan, &failures, named).map_err(|task| {
        let state = stx.records.of(id).task(task).state();
        let why = if plan.is_handler(task) { "a handler".into() } else { format!("{state}, not failed") };
        refuse(&format!("its task {:?} is {why}", plan.name(task)))
    })?;
    if chosen.is_empty() {
        return Err(refuse("no task of it has failed: wait for its end, or cancel it"));
    }
    if let Some(marked) = marked {
        // The items of a task that is marked stay as they are.
        chosen.retain(|&task| task == marked.task || plan.item(task).is_none());
    }
    let reach = walk(stx, id, &plan, &chosen).await?;
    let (counted, ended): (Vec<u32>, Vec<u32>) =
        chosen.iter().partition(|&&it| !failures.contains_key(&owner(&plan, it)));
    check_counted(stx, id, &plan, &counted)?;
    let is_marked = |task: u32| marked.is_some_and(|marked| marked.task == task);
    let again = Vec::from_iter((&chosen | &reach.decided).into_iter().filter(|&task| !is_marked(task)));
    if is_dry {
        return Ok(again);
    }

    let dropped_items = items_of(stx, id, &plan, &reach).await?;
    failures.retain(|&task, _| {
        let owner = owner(&plan, task);
        !chosen.contains(&task) && !reach.decided.contains(&owner) && !is_marked(owner)
    });
    let amended = stx.records.of(id).run_mut();
    (amended.reason, amended.is_amended) = (amendment::reason(&plan, &run, &failures), true);
    match amendment {
        Amendment::Retry { by, .. } => approval::add_retrier(amended, by)?,
        Amendment::Mark(marked) => mark_ended(stx, id, marked),
    }
    reset(stx, id, BTreeSet::from_iter(again.iter().copied().chain(dropped_items)), &reach).await?;
    recount(stx, id, &plan, &counted, &failures).await?;
    for task in ended.into_iter().filter(|&task| plan.item(task).is_none()).chain(reach.decided) {
        stx.push(
            id,
            if is_marked(task) {
                Job::Release { node: task, offset: 0 }
            } else {
                Job::Join { node: task, passed: 0 }
            },
        );
    }
    for node in reach.joins {
        match node {
            RUN => stx.records.of(id).run_mut().joined = 0,
            task => stx.records.of(id).task_mut(task).join = None,
        }
        stx.push(id, Job::Join { node, passed: 0 });
    }
    Ok(again)
}

fn too_many(id: RunId, what: &str) -> Error {
    Error::Conflict(format!("run {id} has more than {MAX_AMENDED} {what}: retry it once it has ended"))
}

/// Those that count: no handler's, and none of an item whose task has been marked.
async fn read_failures(stx: &mut SchedulerTx<'_>, id: RunId, plan: &Plan) -> Result<Failures> {
    // A failure does not write a run that already has a reason, so this stands for those that come meanwhile.
    stx.tx.conflict_on_range(keys::failures(id));
    let listed = storage::tasks::read_failures(stx.tx, id, MAX_AMENDED + 1).await?;
    if listed.len() > MAX_AMENDED {
        return Err(too_many(id, "failures"));
    }
    stx.records.fetch_tasks(id, &Vec::from_iter(listed.iter().flat_map(|&it| [it, owner(plan, it)]))).await?;
    let mut failures = Failures::new();
    for task in listed.into_iter().filter(|&task| !plan.is_handler(task)) {
        // A task with a failed item succeeds only by a mark, which writes the run. Its record changes with each item's end.
        let is_marked =
            stx.records.peek(id, owner(plan, task)).is_some_and(|it| it.state() == TaskState::Succeeded);
        let loaded = stx.records.of(id);
        if loaded.task(task).state() == TaskState::Failed && !is_marked {
            failures.insert(task, loaded.task(task).clone());
        }
    }
    Ok(failures)
}

async fn walk(stx: &mut SchedulerTx<'_>, id: RunId, plan: &Plan, chosen: &BTreeSet<u32>) -> Result<Reach> {
    let mut from = Vec::from_iter(chosen.iter().copied().filter(|&task| plan.item(task).is_none()));
    let mut reach = Reach::default();
    while !from.is_empty() {
        let next = reach.next(plan, &std::mem::take(&mut from));
        if reach.len() + next.len() > MAX_AMENDED {
            return Err(too_many(id, "tasks after that failure"));
        }
        stx.records.fetch_tasks(id, &next).await?;
        for task in next {
            let at_work = || {
                let name = plan.name(task);
                Error::Conflict(format!(
                    "task {name:?} was started after that failure, and is under way: wait for its end"
                ))
            };
            if has_kept_items(stx, id, plan, task).await? {
                return Err(Error::Conflict(format!(
                    "task {:?} is about to start again: try again",
                    plan.name(task)
                )));
            }
            from.extend(reach.meet(task, stx.records.of(id).task(task)).ok_or_else(at_work)?.then_some(task));
        }
    }
    Ok(reach)
}

/// Whether an earlier retry has made it pending and kept its items, which hold only for the list that it had.
async fn has_kept_items(stx: &mut SchedulerTx<'_>, id: RunId, plan: &Plan, task: u32) -> Result<bool> {
    if plan.task(task).for_each.is_none() || stx.records.of(id).task(task).state() != TaskState::Pending {
        return Ok(false);
    }
    let items = keys::task(id, plan.item_id(task, 0))..keys::task(id, plan.item_id(task + 1, 0));
    let first = stx.tx.snapshot_range(items, MAX_AMENDED, Direction::Forward).await?;
    Ok(first.iter().any(|(_, it)| decode::<Task>(it).is_ok_and(|item| item.state() != TaskState::Pending)))
}

/// `items` are of tasks that are still going through theirs.
fn check_counted(stx: &mut SchedulerTx, id: RunId, plan: &Plan, items: &[u32]) -> Result<()> {
    let loaded = stx.records.of(id);
    for (number, (task, index)) in items.iter().filter_map(|&number| Some((number, plan.item(number)?))) {
        let has_started = loaded.task(task).items.as_ref().is_some_and(|counts| index < counts.started);
        if !has_started || !loaded.task(number).is_counted {
            let name = plan.name(number);
            return Err(Error::Conflict(format!(
                "the failure of {name:?} has yet to be counted: try again, or wait until its task has ended"
            )));
        } else if loaded.task(task).retried_items.len() + items.len() > MAX_RETRIED_ITEMS {
            let name = plan.name(task);
            return Err(Error::Conflict(format!(
                "{MAX_RETRIED_ITEMS} items of {name:?} may wait to run again: wait for its end"
            )));
        }
    }
    Ok(())
}

/// Those of the tasks that are decided again from the start, and so may get other items.
async fn items_of(stx: &mut SchedulerTx<'_>, id: RunId, plan: &Plan, reach: &Reach) -> Result<Vec<u32>> {
    let mut items = Vec::new();
    for &task in &reach.decided {
        let count = stx.records.of(id).task(task).items.as_ref().map_or(0, |counts| counts.started);
        if reach.len() + items.len() + count as usize > MAX_AMENDED {
            return Err(too_many(id, "tasks and items after that failure"));
        }
        items.extend((0..count).map(|index| plan.item_id(task, index)));
    }
    stx.records.fetch_tasks(id, &items).await.map(|()| items)
}

async fn reset(stx: &mut SchedulerTx<'_>, id: RunId, all: BTreeSet<u32>, reach: &Reach) -> Result<()> {
    let plan = stx.records.of(id).plan.clone();
    let has_artifacts =
        !stx.tx.snapshot_range(keys::artifacts_of(id, 0..RUN), 1, Direction::Forward).await?.is_empty();
    let mut withdrawn = Vec::new();
    for task in all {
        match stx.records.of(id).task(task).state() {
            TaskState::Waiting | TaskState::Queued => tasks::change(stx, id, task, TaskEvent::Withdrawn)?,
            TaskState::Succeeded if has_artifacts => {
                withdrawn.push(storage::artifacts::withdraw(stx.tx, id, task))
            }
            _ => {}
        }
        reset_task(stx, id, task, !reach.decided.contains(&owner(&plan, task)));
        if stx.tx.size() > MAX_RESET_BYTES {
            return Err(Error::Conflict(format!(
                "run {id} has too much to undo for one commit: name fewer tasks, or retry it once it has ended"
            )));
        }
    }
    futures::future::try_join_all(withdrawn).await.map(drop)
}

/// Has the tasks of `items` forget their failures, which `standing` no longer has.
async fn recount(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    plan: &Plan,
    items: &[u32],
    standing: &Failures,
) -> Result<()> {
    let mut tasks = BTreeSet::new();
    for (number, (task, index)) in items.iter().filter_map(|&number| Some((number, plan.item(number)?))) {
        let others = standing.range(plan.item_id(task, 0)..).next().and_then(|(&other, _)| plan.item(other));
        let is_marked = stx.records.of(id).task(number).state() == TaskState::Succeeded;
        let record = stx.records.of(id).task_mut(task);
        let counts = record.items.as_mut().ok_or_else(|| damaged("an item of a task that has none"))?;
        amendment::uncount(counts, others.filter(|other| other.0 == task).map(|other| other.1));
        // A marked one takes its turn too, and is then counted as it stands.
        record.retried_items.insert(if is_marked { 0 } else { record.retried_items.len() }, index);
        tasks.insert(task);
    }
    for task in tasks {
        items::start_next(stx, id, task).await?;
    }
    Ok(())
}
