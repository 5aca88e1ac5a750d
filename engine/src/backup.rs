//! Saving a store while it is in use, and filling one from a backup.

mod restore;
mod save;

use porpoise_schema::{api::Restored, keys, record::Format};
use porpoise_store::Copier;
use tokio::io::{AsyncRead, AsyncSeek};

pub(crate) use self::restore::merge_staged;
pub use self::save::{Backup, BackupWatch};
use crate::{
    blobs::Blobs,
    error::{Error, Result},
    plans::Plans,
    storage::Db,
};

pub struct Backups {
    pub(crate) db: Db,
    pub(crate) blobs: Blobs,
    pub(crate) plans: Plans,
}

impl Backups {
    /// `holder` is a random number.
    pub async fn begin(&self, holder: u64) -> Result<Backup> {
        let format = self.db.read::<Format>(&keys::format()).await?.unwrap_or_default().version;
        let busy = || Error::Conflict("another backup, or a restore, is under way".into());
        let copier = Copier::begin(&self.db, holder).await?.ok_or_else(busy)?;
        Ok(Backup { blobs: self.blobs.clone(), holder, format, copier })
    }

    /// Reads all of `file` before it writes anything. After a later failure the store stays fenced
    /// until a restore succeeds. `holder` is a random number.
    pub async fn restore(&self, file: impl AsyncRead + AsyncSeek + Unpin, holder: u64) -> Result<Restored> {
        restore::restore(&self.db, &self.plans, file, holder).await
    }
}
