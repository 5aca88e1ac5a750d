//! Deleting runs that have ended, by age and by count.
//!
//! One commit unlists a run, and clears its tasks and logs. If those are too large for that, it marks the run as
//! discarded, and they are cleared in pages.

use std::{collections::BTreeSet, time::Duration};

use futures::future::try_join_all;
use porpoise_schema::{AttemptId, RunId, RunState, keys, record::Run};
use porpoise_store::{Direction, Transaction, counter};
use prost::Message;
use tokio::time::{Instant, sleep};

use crate::error::{Result, damaged};
use crate::storage::{self, Db, PAGE, is_spent, runs::ids_in, take_page};
use crate::time::before;

/// No run is deleted sooner after its end, so that whoever waits for it reads its result, and no
/// transaction that began while it ran can still land.
pub const MIN_RUN_AGE: Duration = Duration::from_secs(10);

/// One round trip reads this many keys of each range of this many runs. That is all of a small run.
const SMALL_RANGE: usize = 16;
const READ_AT_ONCE: usize = 8;
/// A timer would make a shorter one longer.
const SHORTEST_REST: Duration = Duration::from_millis(1);

/// A run that has ended is deleted once either limit says so.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    /// Counted from a run's end.
    pub age: Option<Duration>,
    /// How many ended runs of each workflow stay. They are those that were started last.
    pub runs: Option<u32>,
}

impl Retention {
    pub fn keeps_all(&self) -> bool {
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

/// Says how many it has deleted.
pub(super) async fn expire(db: &Db, retention: &Retention, now: i64) -> Result<usize> {
    let mut pass = Pass { db, now, deleted: 0, has_met_parts: false };
    pass.clear_discarded().await?;
    loop {
        let earlier = pass.deleted;
        if let Some(age) = retention.age {
            pass.expire_by_age(before(now, age.max(MIN_RUN_AGE))).await?;
        }
        if let Some(kept) = retention.runs {
            pass.expire_by_count(kept, before(now, MIN_RUN_AGE)).await?;
        }
        // The parents of the parts that it has met may have gone since.
        if !std::mem::take(&mut pass.has_met_parts) || pass.deleted == earlier {
            break;
        }
    }
    if !retention.keeps_all() {
        // A try that was reported as unknown may have discarded some.
        pass.clear_discarded().await?;
    }
    Ok(pass.deleted)
}

struct Pass<'a> {
    db: &'a Db,
    now: i64,
    deleted: usize,
    has_met_parts: bool,
}

/// What one commit has done to a page of runs.
struct Discarded {
    count: usize,
    /// Some were too large to be cleared at once.
    has_left_any: bool,
    /// Some stay for now, as parts of other runs.
    has_held_any: bool,
}

impl Pass<'_> {
    /// Of the runs that are not due, this reads only each project's oldest, and those that were under way at `cutoff`.
    async fn expire_by_age(&mut self, cutoff: i64) -> Result<()> {
        let (db, now) = (self.db, self.now);
        let first_kept = RunId::first_at((cutoff / 1000 + 1).try_into().unwrap_or(0));
        let oldest = storage::runs::oldest(db).await?.into_iter();
        for (project, state, _) in oldest.filter(|(_, state, id)| state.has_ended() && *id < first_kept) {
            let mut index = keys::runs_in(&project, state, Some(first_kept));
            while let Some(page) = db.next_page(&mut index).await? {
                let ids = &ids_in(&page)?;
                let page =
                    paced(db.transact(|tx| async move { discard(db, &tx, ids, cutoff, now).await })).await?;
                self.count(&page).await?;
            }
        }
        Ok(())
    }

    async fn expire_by_count(&mut self, kept: u32, cutoff: i64) -> Result<()> {
        let (db, now, mut counts) = (self.db, self.now, keys::all_ended_runs());
        while let Some(page) = db.next_page(&mut counts).await? {
            for (key, count) in &page {
                let name =
                    &keys::parse_ended_runs(key).ok_or_else(|| damaged("the key of a count of runs"))?;
                // The parts of a run are not counted, and go once it has gone.
                let kept = if porpoise_schema::name::is_of_part(name) { 0 } else { kept };
                if excess(Some(count), kept) == 0 {
                    continue;
                }
                let page = |tx| async move {
                    discard(db, &tx, &oldest_in_excess(&tx, name, kept).await?, cutoff, now).await
                };
                while self.count(&paced(db.transact(page)).await?).await? > 0 {}
            }
        }
        Ok(())
    }

    /// Gives how many runs the page had.
    async fn count(&mut self, page: &Discarded) -> Result<usize> {
        self.deleted += page.count;
        self.has_met_parts |= page.has_held_any;
        if page.has_left_any {
            self.clear_discarded().await?;
        }
        Ok(page.count)
    }

    async fn clear_discarded(&self) -> Result<()> {
        let now = self.now;
        while paced(self.db.transact(|tx| async move { clear_page(&tx, now).await })).await? {}
        Ok(())
    }
}

/// Rests for half as long as `page` has taken, so that a backlog leaves the store to others too.
async fn paced<T>(page: impl Future<Output = Result<T>>) -> Result<T> {
    let (began, done) = (Instant::now(), page.await?);
    let rest = began.elapsed() / 2;
    if rest >= SHORTEST_REST {
        sleep(rest).await;
    }
    Ok(done)
}

async fn oldest_in_excess(tx: &Transaction, workflow: &str, kept: u32) -> Result<Vec<RunId>> {
    // By snapshot, because a run that ends meanwhile only makes more of them due.
    let excess = excess(tx.snapshot_get(&keys::ended_runs(workflow)).await?.as_deref(), kept);
    let heads = ended_states().map(|state| {
        tx.snapshot_range(keys::runs_before(Some(workflow), state, None), PAGE, Direction::Forward)
    });
    let mut ids = ids_in(&try_join_all(heads).await?.concat())?;
    ids.sort_unstable();
    ids.truncate(excess.min(PAGE));
    Ok(ids)
}

/// Leaves out the parts of runs that are still stored.
async fn without_held_parts(tx: &Transaction, mut runs: Vec<(RunId, Run)>) -> Result<Vec<(RunId, Run)>> {
    let parent = |run: &Run| Some(AttemptId::from_token(run.parent()).ok().filter(|_| run.is_part())?.run);
    let parents = BTreeSet::from_iter(runs.iter().filter_map(|(_, run)| parent(run)));
    let stored = tx.snapshot_get_many(&Vec::from_iter(parents.iter().copied().map(keys::run))).await?;
    let holders =
        BTreeSet::from_iter(parents.into_iter().zip(stored).filter_map(|(id, run)| run.and(Some(id))));
    runs.retain(|(_, run)| parent(run).is_none_or(|id| !holders.contains(&id)));
    Ok(runs)
}

/// A part's name is of no workflow, so nothing else would clear its count.
async fn clear_spent_counts(tx: &Transaction, runs: &[(RunId, Run)]) -> Result<()> {
    let parts = runs.iter().filter(|(_, run)| run.is_part());
    for key in BTreeSet::from_iter(parts.map(|(_, run)| keys::ended_runs(&run.workflow))) {
        if counter(tx.snapshot_get(&key).await?.as_deref()) <= 0 {
            tx.conflict_on(key.clone());
            tx.clear(key);
        }
    }
    Ok(())
}

/// Unlists those of the runs that had ended by `cutoff`, and clears as much of them as fits. A damaged one is left.
async fn discard(db: &Db, tx: &Transaction, ids: &[RunId], cutoff: i64, now: i64) -> Result<Discarded> {
    let stored = tx.snapshot_get_many(&ids.iter().copied().map(keys::run).collect::<Vec<_>>()).await?;
    let runs = ids.iter().zip(stored).filter_map(|(&id, run)| Some((id, Run::decode(&*run?).ok()?)));
    let ended = Vec::from_iter(runs.filter(|(_, run)| has_ended_by(run, cutoff)));
    let (count, due) = (ended.len(), without_held_parts(tx, ended).await?);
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
        tx.add(keys::ended_runs(&run.workflow), -1);
        tx.add(keys::version_runs(run.versioned(), run.version), -1);
        storage::versions::mark_collectable(tx, run.versioned(), run.version);
    }
    clear_spent_counts(tx, &due).await?;
    let (mut clearing, mut has_left_any) = (Clearing::new(tx, now), false);
    for runs in due.chunks(READ_AT_ONCE) {
        if db.is_shared() && !has_left_any {
            let ranges =
                runs.iter().flat_map(|(id, _)| keys::run_ranges(*id)).map(|range| (range, SMALL_RANGE));
            tx.read_ahead(Default::default(), ranges.collect()).await?;
        }
        for &(id, _) in runs {
            has_left_any = has_left_any || !clearing.clear(id).await?;
            if has_left_any {
                tx.set(keys::discarded(id), Vec::new());
            }
        }
    }
    Ok(Discarded { count: due.len(), has_left_any, has_held_any: due.len() < count })
}

/// Clears some of what discarded runs have left, and says whether there was any.
async fn clear_page(tx: &Transaction, now: i64) -> Result<bool> {
    let (entries, mut clearing) = (take_page(tx, &mut keys::all_discarded()).await?, Clearing::new(tx, now));
    for (entry, _) in &entries {
        if !clearing
            .clear(keys::parse_discarded(entry).ok_or_else(|| damaged("a discarded run's key"))?)
            .await?
        {
            break;
        }
        tx.clear(entry.clone());
    }
    Ok(!entries.is_empty())
}

/// What one transaction has cleared of runs' tasks and logs.
struct Clearing<'a> {
    tx: &'a Transaction,
    now: i64,
    bytes: usize,
    keys: usize,
}

impl<'a> Clearing<'a> {
    const BYTES: usize = 4 << 20;
    const KEYS: usize = 4096;

    fn new(tx: &'a Transaction, now: i64) -> Self {
        Self { tx, now, bytes: 0, keys: 0 }
    }

    /// Says whether there was room for all of it.
    async fn clear(&mut self, run: RunId) -> Result<bool> {
        for mut range in keys::run_ranges(run) {
            while !range.is_empty() {
                if self.keys > 0 && (self.bytes > Self::BYTES || self.keys > Self::KEYS || is_spent(self.tx))
                {
                    return Ok(false);
                }
                let start = range.start.clone();
                let pairs = take_page(self.tx, &mut range).await?;
                self.bytes += pairs.iter().map(|(_, value)| value.len()).sum::<usize>();
                self.keys += pairs.len();
                storage::artifacts::release(self.tx, run, &pairs, self.now);
                storage::search::release(self.tx, run, &pairs);
                if !pairs.is_empty() {
                    self.tx.clear_range(start..range.start.clone());
                }
            }
        }
        self.keys += 1;
        Ok(true)
    }
}
