//! Deleting what is no longer wanted.

mod assets;
mod audit;
mod backfills;
mod blobs;
mod idempotency;
mod runs;
mod shares;
mod sign_ins;
mod unused;
mod versions;

use std::time::Duration;

use porpoise_schema::keys;

pub use self::assets::UPDATE_LIFE;
pub use self::audit::DEFAULT_AUDIT_LIFE;
pub use self::backfills::BACKFILL_LIFE;
pub use self::runs::{MIN_RUN_AGE, Retention};
use self::unused::Use;
use crate::error::Result;
use crate::time::{Now, before};
use crate::{backup::merge_staged, blobs::Blobs, plans::Plans, storage::Db};

/// Its commits may use the store's reserve, since deleting is the way out of a full disk.
pub struct Pruner {
    pub(crate) db: Db,
    pub(crate) blobs: Blobs,
    pub(crate) plans: Plans,
}

impl Pruner {
    /// Deletes all that is due, a page to a transaction. It may be dropped at any point, and any
    /// number of gateways may run it at once.
    pub async fn delete_due(&self, retention: &Retention, now: Now) -> Result<()> {
        // A wall clock that has been stepped forward must not delete early.
        let (db, now) = (&self.db, now.wall.min(now.steady));
        // An error with one kind of data does not keep the others from being deleted.
        let results = [
            merge_staged(db).await,
            idempotency::expire(db, now).await,
            sign_ins::expire(db, now).await,
            clear_empty_queues(db).await,
            shares::collect(db).await,
            backfills::expire(db, now).await,
            assets::expire(db, now).await,
            runs::expire(db, retention, now).await.map(drop),
            if retention.keeps_all() {
                Ok(())
            } else {
                versions::collect(db, &self.plans, retention.age, now).await
            },
            blobs::collect(db, now).await,
            blobs::delete_objects(db, &self.blobs).await,
        ];
        results.into_iter().collect()
    }

    /// Only the runs, and says how many.
    pub async fn delete_old_runs(&self, retention: &Retention, now: Now) -> Result<usize> {
        runs::expire(&self.db, retention, now.wall.min(now.steady)).await
    }

    /// The same for the entries of the audit log that are older than `life`.
    pub async fn delete_old_entries(&self, life: Duration, now: Now) -> Result<()> {
        audit::expire(&self.db, before(now.wall.min(now.steady), life)).await
    }
}

/// Drops the counters of queues that are empty. That also corrects one that a quarantined run has left wrong.
async fn clear_empty_queues(db: &Db) -> Result<()> {
    let queues = |key: &[u8]| keys::parse_queue_depth(key).map(|group| keys::ready(&group));
    unused::clear(db, keys::queue_depths(), |key| Use { counter: None, queues: queues(key) }).await
}
