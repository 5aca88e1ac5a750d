//! Saving a store while it is in use, and filling one from a backup.

mod restore;
mod save;

use porpoise_schema::api::Restored;
use porpoise_store::Copier;
use tokio::io::{AsyncRead, AsyncSeek};

pub(crate) use self::restore::merge_staged;
pub use self::save::{Backup, BackupWatch};
use crate::error::{Error, Result};
use crate::storage::{Db, format::require_migrated};
use crate::{blobs::Blobs, plans::Plans};

pub struct Backups {
    pub(crate) db: Db,
    pub(crate) blobs: Blobs,
    pub(crate) plans: Plans,
}

impl Backups {
    /// `holder` is a random number.
    pub async fn begin(&self, holder: u64) -> Result<Backup> {
        let busy = || Error::Conflict("another backup, or a restore, is under way".into());
        let copier = Copier::begin(&self.db, holder).await?.ok_or_else(busy)?;
        // Read after the journal has begun, since a migration that begins from then on ends the journal.
        match self.db.transact(|tx| async move { require_migrated(&tx, "a backup").await }).await {
            Ok(format) => Ok(Backup { blobs: self.blobs.clone(), holder, format, copier }),
            Err(error) => self.db.release(holder).await.map_err(Error::from).and(Err(error)),
        }
    }

    /// Reads all of `file` before it writes anything. After a later failure the store stays fenced
    /// until a restore succeeds. `holder` is a random number.
    pub async fn restore(&self, file: impl AsyncRead + AsyncSeek + Unpin, holder: u64) -> Result<Restored> {
        restore::restore(&self.db, &self.plans, file, holder).await
    }
}
