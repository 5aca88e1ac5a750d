//! What a repair knows is lost, and the writes that it has yet to commit.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::{RunId, keys, record::Action};
use porpoise_store::{Key, KeyRange, Loss, Pair, Write};
use prost::Message;

use crate::storage::{Db, runs::action};
use crate::{engine::Engine, error::Result, time::Now};

/// Who the runs' actions name.
pub(super) const BY: &str = "repair";
/// How many bytes of changes go into one commit.
const BATCH_BYTES: usize = 1 << 20;

/// Each run is given with its workflow, where that is known.
#[derive(Debug, Default)]
pub struct Losses {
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

pub(super) struct Repair<'a> {
    pub engine: Engine,
    pub db: Db,
    pub loss: &'a Loss,
    pub now: Now,
    pub losses: Losses,
    unwritten: Vec<(Key, Write)>,
    unwritten_bytes: usize,
}

impl<'a> Repair<'a> {
    pub fn new(engine: Engine, loss: &'a Loss, now: Now) -> Self {
        let db = engine.settings.db.clone();
        Self { engine, db, loss, now, losses: Losses::default(), unwritten: Vec::new(), unwritten_bytes: 0 }
    }

    pub fn is_lost(&self, range: &KeyRange) -> bool {
        let ranges = &self.loss.ranges;
        ranges
            .get(ranges.partition_point(|lost| lost.end <= range.start))
            .is_some_and(|lost| lost.start < range.end)
    }

    /// Reports a loss that no other field of [`Losses`] is for.
    pub fn report(&mut self, loss: String) {
        self.losses.other.push(loss);
    }

    pub async fn has(&self, key: &Key) -> Result<bool> {
        Ok(self.db.get(key).await?.is_some())
    }

    /// As [`Db::next_page`], once what is waiting has been written.
    pub async fn page(&mut self, range: &mut KeyRange) -> Result<Option<Vec<Pair>>> {
        self.flush().await?;
        self.db.next_page(range).await
    }

    pub async fn put(&mut self, key: Key, write: Write) -> Result<()> {
        // As a transaction counts it, roughly.
        self.unwritten_bytes +=
            3 * key.len() + 256 + if let Write::Set(value) = &write { value.len() } else { 0 };
        self.unwritten.push((key, write));
        if self.unwritten_bytes > BATCH_BYTES { self.flush().await } else { Ok(()) }
    }

    pub async fn set(&mut self, key: Key, record: &impl Message) -> Result<()> {
        self.put(key, Write::Set(record.encode_to_vec())).await
    }

    pub async fn flush(&mut self) -> Result<()> {
        let writes = std::mem::take(&mut self.unwritten);
        self.unwritten_bytes = 0;
        let write = self.db.write(|tx| {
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

    pub async fn clear(&mut self, ranges: impl IntoIterator<Item = KeyRange> + Clone) -> Result<()> {
        self.flush().await?;
        self.db.write(|tx| ranges.clone().into_iter().for_each(|range| tx.clear_range(range))).await
    }

    /// Adds to a run's actions. `topic` keeps those of one repair apart.
    pub async fn record_action(&mut self, id: RunId, topic: &str, detail: &str) -> Result<()> {
        let action = Action { detail: Some(detail.into()), ..action("repair", BY, self.now) };
        self.set(keys::action(id, action.at, &action.action, topic), &action).await
    }
}
