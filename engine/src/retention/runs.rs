//! Deleting runs that have ended, by age and by count.
//!
//! One commit unlists a run and marks it as discarded. Its tasks and logs, which may be
//! of any size, are then cleared in pages.

use std::time::Duration;

use futures::future::try_join_all;
use porpoise_schema::{RunId, RunState, keys, record::Run};
use porpoise_store::{Direction, Transaction, counter};
use prost::Message;

use crate::error::{Result, damaged};
use crate::storage::{self, Db, PAGE, is_spent, runs::ids_in, take_page};
use crate::time::before;

/// No run is deleted sooner after its end, so that whoever waits for it reads its result, and no
/// transaction that began while it ran can still land.
pub const MIN_RUN_AGE: Duration = Duration::from_secs(10);

/// A run that has ended is deleted once either limit says so.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    /// Counted from a run's end.
    pub age: Option<Duration>,
    /// How many ended runs of each workflow stay. They are those that were started last.
    pub runs: Option<u32>,
}

impl Retention {
    pub(super) fn keeps_all(&self) -> bool {
        self.age.is_none() && self.runs.is_none()
    }
}

fn ended_states() -> impl Iterator<Item = RunState> {
    RunState::ALL.iter().copied().filter(|state| state.has_ended())
}

fn has_ended_by(run: &Run, cutoff: i64) -> bool {
    run.state().has_ended() && run.ended_at.is_some_and(|at| at <= cutoff)
}

fn excess(count: Option<&[u8]>, kept: u32) -> usize {
    (counter(count) - i64::from(kept)).try_into().unwrap_or(0)
}

pub(super) async fn expire(db: &Db, retention: &Retention, now: i64) -> Result<()> {
    clear_discarded(db, now).await?;
    if let Some(age) = retention.age {
        expire_by_age(db, before(now, age.max(MIN_RUN_AGE)), now).await?;
    }
    if let Some(kept) = retention.runs {
        expire_by_count(db, kept, before(now, MIN_RUN_AGE), now).await?;
    }
    Ok(())
}

/// Of the runs that are not due, this reads only each project's oldest, and those that were under way at `cutoff`.
async fn expire_by_age(db: &Db, cutoff: i64, now: i64) -> Result<()> {
    let first_kept = RunId::first_at((cutoff / 1000 + 1).try_into().unwrap_or(0));
    let oldest = storage::runs::oldest(db).await?.into_iter();
    for (project, state, _) in oldest.filter(|(_, state, id)| state.has_ended() && *id < first_kept) {
        let mut index = keys::runs_in(&project, state, Some(first_kept));
        while let Some(page) = db.next_page(&mut index).await? {
            let ids = &ids_in(&page)?;
            db.transact(|tx| async move { discard(&tx, ids, cutoff).await }).await?;
            clear_discarded(db, now).await?;
        }
    }
    Ok(())
}

async fn expire_by_count(db: &Db, kept: u32, cutoff: i64, now: i64) -> Result<()> {
    let mut counts = keys::all_ended_runs();
    while let Some(page) = db.next_page(&mut counts).await? {
        for (key, _) in page.iter().filter(|(_, count)| excess(Some(count), kept) > 0) {
            let name = &keys::parse_ended_runs(key).ok_or_else(|| damaged("the key of a count of runs"))?;
            let page = |tx| async move { discard_oldest(&tx, name, kept, cutoff).await };
            while db.transact(page).await? > 0 {
                clear_discarded(db, now).await?;
            }
            // A try that was reported as unknown may have discarded some.
            clear_discarded(db, now).await?;
        }
    }
    Ok(())
}

async fn clear_discarded(db: &Db, now: i64) -> Result<()> {
    while db.transact(|tx| async move { clear_page(&tx, now).await }).await? {}
    Ok(())
}

async fn discard_oldest(tx: &Transaction, workflow: &str, kept: u32, cutoff: i64) -> Result<usize> {
    // By snapshot, because a run that ends meanwhile only makes more of them due.
    let excess = excess(tx.snapshot_get(&keys::ended_runs(workflow)).await?.as_deref(), kept);
    let heads = ended_states().map(|state| {
        tx.snapshot_range(keys::runs_before(Some(workflow), state, None), PAGE, Direction::Forward)
    });
    let mut ids = ids_in(&try_join_all(heads).await?.concat())?;
    ids.sort_unstable();
    ids.truncate(excess.min(PAGE));
    discard(tx, &ids, cutoff).await
}

/// Discards those of the runs that had ended by `cutoff`, and counts them. A damaged one is left.
async fn discard(tx: &Transaction, ids: &[RunId], cutoff: i64) -> Result<usize> {
    let stored = tx.snapshot_get_many(&ids.iter().copied().map(keys::run).collect::<Vec<_>>()).await?;
    let runs = ids.iter().zip(stored).filter_map(|(&id, run)| Some((id, Run::decode(&*run?).ok()?)));
    let due: Vec<_> = runs.filter(|(_, run)| has_ended_by(run, cutoff)).collect();
    let entries: Vec<_> = due.iter().map(|(id, run)| keys::idempotency_by_age(run.created_at, *id)).collect();
    let named = tx.snapshot_get_many(&entries).await?;

    for (((id, run), entry), named) in due.iter().zip(entries).zip(named) {
        if named.is_some() {
            tx.conflict_on(entry);
            tx.set(keys::tombstone(*id), run.encode_to_vec());
        }
        tx.conflict_on(keys::run(*id));
        tx.clear(keys::run(*id));
        keys::run_indexes(&run.workflow, run.state(), *id).into_iter().for_each(|key| tx.clear(key));
        if run.is_dated() {
            tx.clear(keys::dated(&run.workflow, run.time, *id));
        }
        tx.set(keys::discarded(*id), Vec::new());
        tx.add(keys::ended_runs(&run.workflow), -1);
        tx.add(keys::version_runs(&run.workflow, run.version), -1);
        storage::versions::mark_collectable(tx, &run.workflow, run.version);
    }
    Ok(due.len())
}

/// Clears some of what discarded runs have left, and says whether there was any.
async fn clear_page(tx: &Transaction, now: i64) -> Result<bool> {
    const BYTES: usize = 4 << 20;
    const KEYS: usize = 4096;

    let entries = take_page(tx, &mut keys::all_discarded()).await?;
    let (mut bytes, mut cleared) = (0, 0);
    for (entry, _) in &entries {
        let run = keys::parse_discarded(entry).ok_or_else(|| damaged("a discarded run's key"))?;
        for mut range in keys::run_ranges(run) {
            while !range.is_empty() {
                if cleared > 0 && (bytes > BYTES || cleared > KEYS || is_spent(tx)) {
                    return Ok(true);
                }
                let start = range.start.clone();
                let pairs = take_page(tx, &mut range).await?;
                bytes += pairs.iter().map(|(_, value)| value.len()).sum::<usize>();
                cleared += pairs.len();
                storage::artifacts::release(tx, run, &pairs, now);
                if !pairs.is_empty() {
                    tx.clear_range(start..range.start.clone());
                }
            }
        }
        tx.clear(entry.clone());
        cleared += 1;
    }
    Ok(!entries.is_empty())
}
