//! The commits that end a run which cannot be read. They load none of its records.

use porpoise_schema::keys::{self, Key, Rank, Ready, Topic};
use porpoise_schema::record::{Action, Halt, Run, Task};
use porpoise_schema::{Actor, RunId, RunState, TaskState};
use prost::Message;

use super::{runs, transaction::SchedulerTx};
use crate::error::{Error, Result, damaged};
use crate::rules::{self, job::Job, semaphore::Request};
use crate::storage::audit::{self, Change};
use crate::storage::{self, decode_optional, runs::indexed_state};

/// What an abandoned run has left in the store.
pub(crate) enum Leftover {
    /// An attempt that a worker has.
    Held(Key),
    Queued(Key),
    /// One that has not ended, or is damaged.
    Task(u32, Box<Task>),
    /// One that nothing counts.
    Entry(Key),
    /// What tells dependents that the run is under way.
    Live(Key),
    /// Held or awaited at the semaphore with this key.
    Slot(Key, Rank),
}

/// Ends the run of which `known` is what is known. One that had ended keeps its state.
pub(crate) async fn end_run(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    known: &Run,
    (action, by): (&Action, &Actor),
) -> Result<()> {
    let stored = stx.tx.get(&keys::run(id)).await?.ok_or_else(|| Error::no_run(id))?;
    if Run::decode(&*stored).is_ok_and(|run| run.abandoned) {
        return Ok(());
    }
    let was = indexed_state(stx.tx, &known.project(), id).await?;
    let ended = was.filter(|state| state.has_ended());
    let run = rules::abandon::abandoned(known, ended.unwrap_or(RunState::Cancelled), stx.now);
    stx.tx.set(keys::run(id), run.encode_to_vec());
    stx.tx.set(keys::action(id, action.at, &action.action, ""), action.encode_to_vec());
    audit::write(stx.tx, by, stx.now, Change::new("run.cancel", Some(&run.project()), id));
    stx.tx.clear(keys::quarantine(id));
    storage::runs::index(stx.tx, id, &run, was);
    if ended.is_none() {
        stx.tx.add(keys::ended_runs(&run.workflow), 1);
        runs::notify_starter(stx, id, &run).await?;
    }
    Ok(())
}

pub(crate) async fn remove_leftovers(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    leftovers: &[Leftover],
) -> Result<()> {
    let run: Run = decode_optional(stx.tx.get(&keys::run(id)).await?)?.ok_or_else(|| Error::no_run(id))?;
    for leftover in leftovers {
        match leftover {
            Leftover::Held(key) => {
                let session = keys::parse_held_session(key).ok_or_else(|| damaged("an attempt's key"))?;
                if let Some(held) = stx.tx.get(key).await? {
                    storage::sessions::cancel_held(stx.tx, session, key.clone(), &held);
                }
            }
            Leftover::Queued(key) => {
                if stx.tx.get(key).await?.is_some() {
                    stx.queue.remove(&Ready::parse(key).ok_or_else(|| damaged("a key in the queue"))?);
                }
            }
            Leftover::Task(task, record) => {
                let attempt = record.attempt.as_ref().filter(|_| record.state() != TaskState::Pending);
                if let Some((attempt, child)) =
                    attempt.and_then(|it| Some((it, RunId::try_from(it.child.as_deref()?).ok()?)))
                {
                    stx.push(child, Job::halt_child(attempt, Halt::Cancel, "its parent was given up".into()));
                }
                let record = rules::abandon::abandoned_task(record, stx.now);
                stx.tx.set(keys::task(id, *task), record.encode_to_vec());
            }
            Leftover::Entry(key) => stx.tx.clear(key.clone()),
            Leftover::Live(key) => {
                stx.tx.clear(key.clone());
                stx.upstream_events.complete(id, &run, Topic::end(&run.workflow));
            }
            Leftover::Slot(semaphore, rank) => {
                stx.semaphore(semaphore.clone()).insert(*rank, Request::Release);
            }
        }
    }
    Ok(())
}
