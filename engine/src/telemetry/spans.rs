//! The spans that wait in the store for a collector.

use std::time::Duration;

use porpoise_schema::keys::{self, Key};
use porpoise_schema::record::{SpanBatch, SpanRecord};
use porpoise_store::{Direction, KeyRange, Transaction, counter, key_after};
use prost::Message;

use crate::error::{Error, Result};
use crate::storage::{Db, PAGE, decode};
use crate::time::Now;

/// Spans that no collector has taken are dropped at this age, and once they take up this much.
pub const MAX_UNSENT_AGE: Duration = Duration::from_secs(3600);
pub const MAX_UNSENT_BYTES: i64 = 64 << 20;

/// How far the unsent spans of one shard have been read.
#[derive(Clone, Debug)]
pub struct SpanCursor(pub(crate) KeyRange);

/// Names some spans that are stored, and deleted, together.
#[derive(Clone, Debug)]
pub struct SpanBatchId(pub(crate) Key);

impl SpanCursor {
    /// Over those stored before the wall time `end`, from where an `earlier` cursor stopped if there is one.
    pub fn new(shard: u32, end: i64, earlier: Option<Self>) -> Self {
        let all = keys::spans_before(shard, end);
        Self(earlier.map_or(all.start, |earlier| earlier.0.start)..all.end)
    }

    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }
}

pub struct Spans {
    pub(crate) db: Db,
}

impl Spans {
    /// The shards that have spans to send.
    pub async fn shards(&self) -> Result<Vec<u32>> {
        let read = self.db.transact(|tx| async move {
            let (mut rest, mut shards) = (keys::all_spans(), Vec::new());
            while let Some((key, _)) = tx.snapshot_range(rest.clone(), 1, Direction::Forward).await?.pop() {
                let shard = keys::parse_spans(&key);
                rest.start = shard.map_or(key_after(&key), |shard| keys::spans_before(shard, i64::MAX).end);
                shards.extend(shard);
            }
            Ok(shards)
        });
        read.await
    }

    /// Moves the cursor past the page that it returns. A damaged batch reads as empty.
    pub async fn next_page(&self, cursor: &mut SpanCursor) -> Result<Vec<(SpanBatchId, Vec<SpanRecord>)>> {
        let page = self.db.next_page(&mut cursor.0).await?.unwrap_or_default().into_iter();
        Ok(page
            .map(|(key, it)| (SpanBatchId(key), decode::<SpanBatch>(&it).unwrap_or_default().all))
            .collect())
    }

    /// For those that have been sent.
    pub async fn delete(&self, sent: &[SpanBatchId]) -> Result<()> {
        let sent = &Vec::from_iter(sent.iter().map(|id| &id.0));
        let deletion = self.db.transact(|tx| async move {
            for (key, stored) in sent.iter().zip(tx.snapshot_get_many(sent).await?) {
                stored.inspect(|stored| delete_batch(&tx, key, stored));
            }
            Ok(())
        });
        deletion.await
    }

    pub async fn unsent_bytes(&self) -> Result<i64> {
        Ok(counter(self.db.get(&keys::span_bytes()).await?.as_deref()))
    }

    /// Drops the spans that are past either limit, and counts them.
    pub async fn shed(&self, now: Now) -> Result<usize> {
        let (cutoff, mut dropped) = (now.wall - MAX_UNSENT_AGE.as_micros() as i64, 0);
        for shard in self.shards().await? {
            let page = |tx: Transaction| async move {
                let is_full =
                    counter(tx.snapshot_get(&keys::span_bytes()).await?.as_deref()) > MAX_UNSENT_BYTES;
                let range = keys::spans_before(shard, if is_full { i64::MAX } else { cutoff });
                let page = tx.snapshot_range(range, PAGE, Direction::Forward).await?;
                page.iter().for_each(|(key, stored)| delete_batch(&tx, key, stored));
                let spans =
                    page.iter().flat_map(|(_, stored)| SpanBatch::decode(&**stored).unwrap_or_default().all);
                Ok::<_, Error>((!page.is_empty()).then(|| spans.map(|it| it.span_count()).sum::<usize>()))
            };
            while let Some(count) = self.db.transact(page).await? {
                dropped += count;
            }
        }
        Ok(dropped)
    }
}

fn delete_batch(tx: &Transaction, key: &Key, stored: &[u8]) {
    tx.conflict_on(key.clone());
    tx.clear(key.clone());
    tx.add(keys::span_bytes(), -(stored.len() as i64));
}
