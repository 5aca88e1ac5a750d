//! Keeping data: the stored format, backups, restores, and deleting what is no longer wanted.

mod backfills;
mod backup;
pub(crate) mod blobs;
mod format;
pub(crate) mod idempotency;
mod repair;
mod restore;
pub(crate) mod runs;
pub(crate) mod versions;

use std::time::Duration;

use porpoise_schema::keys;
use porpoise_store::{Direction, KeyRange, Pair, Transaction, key_after};

pub use self::{
    backfills::BACKFILL_LIFE,
    backup::{Backup, BackupWatch},
    blobs::BLOB_GRACE,
    idempotency::IDEMPOTENCY_LIFE,
    repair::{Gone, mend},
    runs::{MIN_RUN_AGE, Retention},
};
use crate::{Engine, Error, Now};

/// The most entries of an index that one transaction deals with.
const PAGE: usize = 128;

impl Engine {
    /// Deletes all that is due, a page to a transaction. It may be dropped at any point, and any
    /// number of gateways may run it at once.
    pub async fn tidy(&self, retention: &Retention, now: Now) -> Result<(), Error> {
        self.using_reserve().delete_due(retention, now).await
    }

    /// For the work that is the way out of a full disk.
    pub(crate) fn using_reserve(&self) -> Self {
        Self { store: self.store.using_reserve(), ..self.clone() }
    }

    async fn delete_due(&self, retention: &Retention, now: Now) -> Result<(), Error> {
        // A wall clock that has been stepped forward must not delete early.
        let now = now.wall.min(now.steady);
        // Trouble with one kind of data does not keep the others from being deleted.
        let results = [
            self.merge_staged().await,
            self.expire_idempotency(now).await,
            self.clear_empty_queues().await,
            self.expire_backfills(now).await,
            self.retain_runs(retention, now).await,
            if retention.keeps_all() { Ok(()) } else { self.drop_loose_versions(now).await },
            self.drop_loose_blobs(now).await,
            self.delete_dead_objects().await,
        ];
        results.into_iter().collect()
    }

    /// Drops the counters of queues that are empty. That also mends one that a run which was set aside has put out.
    async fn clear_empty_queues(&self) -> Result<(), Error> {
        let mut counters = keys::queue_depths();
        while let Some(page) = self.next_page(&mut counters).await? {
            for group in page.iter().filter_map(|(key, _)| keys::parse_queue_depth(key)) {
                let group = &group;
                let clear = self.store.transact(|tx| async move {
                    if tx.range(keys::ready(group), 1, Direction::Forward).await?.is_empty() {
                        tx.clear(keys::queue_depth(group));
                    }
                    Ok::<_, Error>(())
                });
                clear.await?;
            }
        }
        Ok(())
    }

    async fn first_in(&self, range: &KeyRange) -> Result<Option<Pair>, Error> {
        let read =
            |tx: Transaction| async move { tx.snapshot_range(range.clone(), 1, Direction::Forward).await };
        Ok(self.store.transact(read).await?.pop())
    }

    /// The next page of `range`, which moves past it. Nothing once there is no more.
    pub(crate) async fn next_page(&self, range: &mut KeyRange) -> Result<Option<Vec<Pair>>, Error> {
        if range.is_empty() {
            return Ok(None);
        }
        let unread = &*range;
        let read = |tx: Transaction| async move { first_page(&tx, unread.clone()).await };
        let pairs = self.store.transact(read).await?;
        range.start = pairs.get(PAGE - 1).map_or(range.end.clone(), |(last, _)| key_after(last));
        Ok(Some(pairs).filter(|pairs| !pairs.is_empty()))
    }
}

async fn first_page(tx: &Transaction, range: KeyRange) -> Result<Vec<Pair>, Error> {
    Ok(tx.snapshot_range(range, PAGE, Direction::Forward).await?)
}

/// Whether a transaction that works through a list should leave the rest to the next.
fn is_spent(tx: &Transaction) -> bool {
    tx.age() > Duration::from_millis(500) || tx.is_large()
}

fn before(now: i64, span: Duration) -> i64 {
    now.saturating_sub(span.as_micros().try_into().unwrap_or(i64::MAX))
}
