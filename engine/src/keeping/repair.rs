//! Making what has been saved of a damaged store agree with itself, and saying what is gone.
//!
//! The store tells which ranges of keys are lost. A run or a version that may lack any part is deleted, since a missing
//! record would read as a task that is pending. Indexes and counters are all made again. Queues, timers and places in pools
//! cannot be, so if any is lost the runs that had not ended are cancelled, and can be retried.
//!
//! It has the store to itself, so it reads and writes in whatever transactions are convenient.

mod catalog;
mod runs;
mod work;

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::{RunId, keys};
use porpoise_store::{Key, KeyRange, Loss, Pair, Store, Write};
use prost::Message;

use crate::{Engine, Error, Now};

/// Who the runs' actions name.
const BY: &str = "repair";
/// How many bytes of changes go into one commit.
const BATCH_BYTES: usize = 1 << 20;

/// Each run is given with its workflow, where that is known.
#[derive(Debug, Default)]
pub struct Gone {
    pub runs: BTreeMap<RunId, Option<String>>,
    /// They had not ended.
    pub cancelled_runs: BTreeSet<RunId>,
    /// They are as they were some commits earlier, so tasks may run again.
    pub set_back_runs: BTreeSet<RunId>,
    pub logs_of_runs: BTreeSet<RunId>,
    pub artifacts_of_runs: BTreeSet<RunId>,
    pub workflows: BTreeSet<String>,
    /// All else, in words.
    pub other: Vec<String>,
}

struct Mending<'a> {
    engine: Engine,
    loss: &'a Loss,
    now: Now,
    gone: Gone,
    unwritten: Vec<(Key, Write)>,
    unwritten_bytes: usize,
}

/// `store` is the draft of a [`Repair`](porpoise_store::Repair) that has had this loss.
pub async fn mend(store: Store, loss: &Loss, now: Now) -> Result<Gone, Error> {
    let engine = Engine::open(store, "").await?;
    let mut mending =
        Mending { engine, loss, now, gone: Gone::default(), unwritten: Vec::new(), unwritten_bytes: 0 };
    if !loss.ranges.is_empty() {
        let mut survey = mending.survey_runs().await?;
        mending.clear(keys::derived()).await?;
        mending.mend_blobs().await?;
        let mut versions = mending.mend_versions().await?;
        mending.drop_broken_runs(&mut survey, &mut versions).await?;
        let is_stopping = survey.has_lost_work || mending.has_lost_work();
        mending.index_runs(is_stopping).await?;
        mending.mend_workflows(versions).await?;
        mending.mend_work(is_stopping).await?;
        mending.mend_requests().await?;
        mending.name_unknown_losses();
    }
    mending.name_undone().await?;
    Ok(mending.gone)
}

impl Mending<'_> {
    fn is_lost(&self, range: &KeyRange) -> bool {
        let ranges = &self.loss.ranges;
        ranges
            .get(ranges.partition_point(|lost| lost.end <= range.start))
            .is_some_and(|lost| lost.start < range.end)
    }

    async fn has(&self, key: &Key) -> Result<bool, Error> {
        Ok(self.engine.peek(key).await?.is_some())
    }

    /// As [`Engine::next_page`], once what is waiting has been written.
    async fn page(&mut self, range: &mut KeyRange) -> Result<Option<Vec<Pair>>, Error> {
        self.flush().await?;
        self.engine.next_page(range).await
    }

    async fn put(&mut self, key: Key, write: Write) -> Result<(), Error> {
        // As a transaction counts it, roughly.
        self.unwritten_bytes +=
            3 * key.len() + 256 + if let Write::Set(value) = &write { value.len() } else { 0 };
        self.unwritten.push((key, write));
        if self.unwritten_bytes > BATCH_BYTES { self.flush().await } else { Ok(()) }
    }

    async fn set(&mut self, key: Key, record: &impl Message) -> Result<(), Error> {
        self.put(key, Write::Set(record.encode_to_vec())).await
    }

    async fn flush(&mut self) -> Result<(), Error> {
        let writes = std::mem::take(&mut self.unwritten);
        self.unwritten_bytes = 0;
        let write = self.engine.write(|tx| {
            for (key, write) in writes.iter().cloned() {
                match write {
                    Write::Set(value) => tx.set(key, value),
                    Write::Clear => tx.clear(key),
                    Write::Add(amount) => tx.add(key, amount),
                }
            }
        });
        write.await
    }

    async fn clear(&mut self, ranges: impl IntoIterator<Item = KeyRange> + Clone) -> Result<(), Error> {
        self.flush().await?;
        self.engine.write(|tx| ranges.clone().into_iter().for_each(|range| tx.clear_range(range))).await
    }

    /// What nothing else in the store lists cannot be named one by one.
    fn name_unknown_losses(&mut self) {
        let kinds = [
            (
                vec![keys::all_runs(), keys::all_run_indexes(), keys::all_workflow_run_indexes()],
                "runs that are not named here may be gone too",
            ),
            (
                vec![keys::workflows(), keys::all_versions()],
                "workflows that are not named here may be gone too: apply them all again",
            ),
            (vec![keys::secrets()], "secrets may be gone: set those that `porpoise secret list` lacks"),
            (
                vec![keys::all_tokens(), keys::token_names()],
                "tokens may be gone: make those that `porpoise token list` lacks",
            ),
            (vec![keys::pools()], "pools may be gone: set those that `porpoise pool list` lacks"),
            (
                vec![keys::all_idempotency()],
                "idempotency keys may be gone: a start or a delivery that is sent again may make a second run",
            ),
            (vec![keys::all_deliveries()], "the list of webhooks' deliveries may lack some"),
            (vec![keys::backfills()], "backfills may be gone, though not their runs"),
            (vec![keys::all_marks()], "dependents may no longer know of runs that retention has deleted"),
            (vec![keys::all_objects()], "if there is a bucket, some files may never be deleted from it"),
        ];
        for (ranges, words) in kinds {
            if ranges.iter().all(|range| self.is_lost(range)) {
                self.gone.other.push(words.into());
            }
        }
    }

    async fn name_undone(&mut self) -> Result<(), Error> {
        let Loss { commits, is_count_unknown, undone, .. } = self.loss;
        let effect = "runs that were started then are gone, whether or not they are named here, and other changes are undone";
        if *is_count_unknown {
            self.gone
                .other
                .push(format!("the last commits may be lost, and it is not known how many: {effect}"));
        } else if *commits > 0 {
            self.gone.other.push(format!("the last {commits} commits are lost: {effect}"));
        }
        for id in BTreeSet::from_iter(undone.iter().filter_map(|key| keys::parse_run_of(key))) {
            if self.has(&keys::run(id)).await? {
                self.gone.set_back_runs.insert(id);
            } else {
                self.gone.runs.entry(id).or_default();
            }
        }
        for (what, name) in BTreeSet::from_iter(undone.iter().filter_map(|key| keys::parse_named(key))) {
            self.gone.other.push(format!("the last change to {what} {name:?} is undone"));
        }
        Ok(())
    }
}
