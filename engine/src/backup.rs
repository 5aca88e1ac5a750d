//! Saving a store while it is in use, and filling one from a backup.

mod restore;
mod save;

use porpoise_schema::{Actor, api::Restored};
use porpoise_store::Copier;
use tokio::io::{AsyncRead, AsyncSeek};

pub(crate) use self::restore::merge_staged;
pub use self::save::{Backup, BackupWatch};
use crate::error::{Error, Result};
use crate::storage::audit::{self, Change};
use crate::storage::{Db, format::require_migrated};
use crate::{blobs::Blobs, plans::Plans, time::Now};

pub struct Backups {
    pub(crate) db: Db,
    pub(crate) blobs: Blobs,
    pub(crate) plans: Plans,
}

impl Backups {
    /// Once this returns, the audit log has it. `holder` is a random number.
    pub async fn begin(&self, holder: u64, by: &Actor, now: Now) -> Result<Backup> {
        let busy = || Error::Conflict("another backup, or a restore, is under way".into());
        let copier = Copier::begin(&self.db, holder).await?.ok_or_else(busy)?;
        // Read after the journal has begun, since a migration that begins from then on ends the journal.
        let begin = async {
            let format =
                self.db.transact(|tx| async move { require_migrated(&tx, "a backup").await }).await?;
            self.record(by, now).await.map(|()| format)
        };
        match begin.await {
            Ok(format) => Ok(Backup { blobs: self.blobs.clone(), holder, format, copier }),
            Err(error) => self.db.release(holder).await.map_err(Error::from).and(Err(error)),
        }
    }

    /// A backup is how a store that can no longer be written is saved, so there it goes ahead without its entry.
    async fn record(&self, by: &Actor, now: Now) -> Result<()> {
        let write = |tx: &_| audit::write(tx, by, now, Change::new("store.backup", None, "store"));
        let recorded = match self.db.health() {
            Ok(()) => self.db.write(write).await,
            Err(error) => Err(error.into()),
        };
        match recorded {
            Err(error) if self.db.health().is_err() => {
                tracing::warn!(%error, by = by.name, from = ?by.address, "a backup is made that the audit log cannot record");
                Ok(())
            }
            recorded => recorded,
        }
    }

    /// Reads all of `file` before it writes anything. After a later failure the store stays fenced
    /// until a restore succeeds. `holder` is a random number.
    pub async fn restore(
        &self,
        file: impl AsyncRead + AsyncSeek + Unpin,
        holder: u64,
        by: &Actor,
        now: Now,
    ) -> Result<Restored> {
        restore::restore(&self.db, &self.plans, file, holder, (by, now)).await
    }
}
