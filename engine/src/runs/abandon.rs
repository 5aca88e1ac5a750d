//! Cancelling a run that cannot be read.
//!
//! A halt needs the run's records and its plan, and this needs neither. One commit ends the run, after which no
//! job acts on it. Then the indexes are searched for what it has left there. That costs as much as they hold,
//! and may be cut short: the next cancel does it again.

use futures::FutureExt;
use porpoise_schema::keys::{self, Key, Rank};
use porpoise_schema::record::{Quarantine, Run, Task};
use porpoise_schema::{Actor, AttemptId, Priority, RunId, TaskState};
use porpoise_store::KeyRange;
use prost::Message;

use crate::error::{Error, Result};
use crate::scheduler::Scheduler;
use crate::scheduler::abandon::{Leftover, end_run, remove_leftovers};
use crate::storage::runs::{action, ids_in};
use crate::storage::{self, Db, PAGE, decode};
use crate::{rules::reason::shorten, time::Now};

/// Why work on a run that has been halted cannot end it, if that is so.
pub(super) async fn damage(db: &Db, id: RunId) -> Result<Option<String>> {
    if let Some(record) = db.get(&keys::quarantine(id)).await? {
        let record = decode::<Quarantine>(&record);
        return Ok(Some(record.map_or_else(|error| error.to_string(), |record| record.cause)));
    }
    let mut unread = keys::tasks_from(id, 0);
    while let Some(page) = db.next_page(&mut unread).await? {
        if let Some(error) = page.iter().find_map(|(_, stored)| decode::<Task>(stored).err()) {
            return Ok(Some(error.to_string()));
        }
    }
    Ok(None)
}

pub(super) async fn abandon(
    scheduler: &Scheduler,
    id: RunId,
    cause: &str,
    by: &Actor,
    now: Now,
) -> Result<()> {
    let db = &scheduler.db;
    let stored = db.get(&keys::run(id)).await?.ok_or_else(|| Error::no_run(id))?;
    let known = match Run::decode(&*stored) {
        Ok(run) if run.abandoned || !run.workflow.is_empty() => run,
        _ => reconstruct(db, id).await?,
    };
    if !known.abandoned {
        let reason = Some(shorten(format!("given up by {}, since {cause}", by.name)));
        let input = (Run { reason, ..known }, action("cancel", &by.name, now), by);
        let end = scheduler
            .transact(now, &input, |stx, (run, action, by)| end_run(stx, id, run, (action, by)).boxed());
        end.await?;
    }
    for page in leftovers(db, id).await?.chunks(PAGE) {
        scheduler.transact(now, page, |stx, page| remove_leftovers(stx, id, page).boxed()).await?;
    }
    Ok(())
}

/// A run's record, as far as the indexes and its parent show it.
async fn reconstruct(db: &Db, id: RunId) -> Result<Run> {
    let first = async |range| Ok::<_, Error>(mentions(db, id, range).await?.pop());
    let workflow =
        first(keys::all_workflow_run_indexes()).await?.and_then(|it| keys::parse_workflow_run_index(&it));
    let time = first(keys::all_dated()).await?.and_then(|it| keys::parse_dated_time(&it));
    let backfill = first(keys::all_backfill_parts()).await?.and_then(|it| keys::parse_backfill_run(&it));
    let created_at = id.millis() as i64 * 1000;
    Ok(Run {
        workflow: workflow.map(|(name, _)| name).unwrap_or_default(),
        time: time.unwrap_or(created_at),
        created_at,
        generation: 1,
        backfill: backfill.map(|id| id.0.into()),
        parent: waiting_parent(db, id).await?.map(AttemptId::to_token),
        ..Run::default()
    })
}

async fn waiting_parent(db: &Db, child: RunId) -> Result<Option<AttemptId>> {
    for (project, state, _) in
        storage::runs::oldest(db).await?.into_iter().filter(|(_, state, _)| !state.has_ended())
    {
        let mut runs = keys::runs_in(&project, state, None);
        while let Some(page) = db.next_page(&mut runs).await? {
            for run in ids_in(&page)? {
                for (task, record) in open_tasks(db, run).await? {
                    if let Some(attempt) = record.attempt.filter(|it| it.child.as_deref() == Some(&child.0)) {
                        return Ok(Some(AttemptId { run, task, number: attempt.number }));
                    }
                }
            }
        }
    }
    Ok(None)
}

/// Those that have not ended or are damaged, each with as much as decodes of it.
async fn open_tasks(db: &Db, id: RunId) -> Result<Vec<(u32, Task)>> {
    let (mut unread, mut open) = (keys::tasks_from(id, 0), Vec::new());
    while let Some(page) = db.next_page(&mut unread).await? {
        for (key, stored) in page {
            if !decode::<Task>(&stored).as_ref().map(Task::state).is_ok_and(TaskState::has_ended) {
                let task = storage::tasks::number(&key)?;
                open.push((task, Task::decode(&*stored).unwrap_or_default()));
            }
        }
    }
    Ok(open)
}

/// Attempts come first, so that their processes are being stopped by the time that a slot is given up.
async fn leftovers(db: &Db, id: RunId) -> Result<Vec<Leftover>> {
    let mut found = Vec::new();
    found.extend(mentions(db, id, keys::all_leases()).await?.into_iter().map(Leftover::Held));
    found.extend(mentions(db, id, keys::all_ready()).await?.into_iter().map(Leftover::Queued));
    found.extend(open_tasks(db, id).await?.into_iter().map(|(task, it)| Leftover::Task(task, it.into())));
    for index in [keys::approvals(), keys::all_waiters(), keys::timers()] {
        found.extend(mentions(db, id, index).await?.into_iter().map(Leftover::Entry));
    }
    found.extend(mentions(db, id, keys::all_live()).await?.into_iter().map(Leftover::Live));

    // In this order, one that is admitted meanwhile is found in the first or the second.
    let mut slots = mentions(db, id, keys::all_wait_queues()).await?;
    slots.extend(mentions(db, id, keys::all_holders()).await?);
    for mut semaphores in
        [keys::pools(), keys::all_concurrency_limits()].into_iter().filter(|_| !slots.is_empty())
    {
        while let Some(page) = db.next_page(&mut semaphores).await? {
            for (semaphore, _) in page {
                let (queue, holders) = (keys::wait_queue(&semaphore), keys::holders(&semaphore));
                let here = slots.iter().filter(|&key| queue.contains(key) || holders.contains(key));
                found.extend(here.filter_map(|key| Some(Leftover::Slot(semaphore.clone(), rank_of(key)?))));
            }
        }
    }
    Ok(found)
}

async fn mentions(db: &Db, id: RunId, mut index: KeyRange) -> Result<Vec<Key>> {
    let mut found = Vec::new();
    while let Some(page) = db.next_page(&mut index).await? {
        found.extend(page.into_iter().map(|(key, _)| key).filter(|key| keys::mentions(key, id)));
    }
    Ok(found)
}

/// A holder's key has no priorities, so any will do for it.
fn rank_of(slot: &[u8]) -> Option<Rank> {
    keys::parse_wait_entry(slot).or_else(|| {
        let (run, task) = keys::parse_holder(slot)?;
        Some(Rank { run_priority: Priority::Medium, run, task_priority: Priority::Medium, task })
    })
}
