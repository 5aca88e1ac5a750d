//! Deleting the blobs, whole or half uploaded, that no version or run names.

use std::time::Duration;

use porpoise_schema::{Digest, keys, record};
use porpoise_store::{Direction, Transaction, counter};

use super::before;
use crate::{
    Engine, Error, Now,
    error::{damaged, decode_optional},
};

/// How long an upload has to be named by a version.
pub const BLOB_GRACE: Duration = Duration::from_secs(24 * 3600);

/// Has the blob looked at once the grace that begins at `now` is over.
pub(crate) fn loosen(tx: &Transaction, digest: Digest, now: i64) {
    tx.set(keys::loose_blob(digest), now.to_le_bytes().to_vec());
}

pub(crate) fn expired(digest: Digest) -> Error {
    Error::Conflict(format!("blob {digest} went unused for too long and was deleted: upload it again"))
}

impl Engine {
    /// The size of a blob that is about to be named. One that is stored then stays for its whole grace.
    pub async fn hold_blob(&self, digest: Digest, now: Now) -> Result<Option<u64>, Error> {
        self.store
            .transact(|tx| async move {
                let stored = tx.snapshot_get_many(&[keys::blob(digest), keys::loose_blob(digest)]).await?;
                if stored.iter().all(Option::is_some) {
                    tx.conflict_on(keys::blob(digest));
                    loosen(&tx, digest, now.wall);
                }
                Ok(decode_optional::<record::Blob>(stored[0].clone())?.map(|blob| blob.size))
            })
            .await
    }

    pub(super) async fn drop_loose_blobs(&self, now: i64) -> Result<(), Error> {
        let is_due = |mark: &[u8]| counter(Some(mark)) <= before(now, BLOB_GRACE);
        let mut marks = keys::loose_blobs();
        while let Some(page) = self.next_page(&mut marks).await? {
            for (key, _) in page.iter().filter(|(_, mark)| is_due(mark)) {
                let digest = keys::parse_blob(key).ok_or_else(|| damaged("a loose blob's key"))?;
                let drop = self.store.transact(|tx| async move {
                    if tx.get(key).await?.is_some_and(|mark| is_due(&mark)) {
                        if tx.range(keys::blob_uses(digest), 1, Direction::Forward).await?.is_empty() {
                            tx.clear_range(keys::whole_blob(digest));
                            for (entry, name) in
                                tx.range(keys::objects(digest), usize::MAX, Direction::Forward).await?
                            {
                                tx.clear(entry);
                                tx.set(keys::dead_object(&String::from_utf8_lossy(&name)), name);
                            }
                        }
                        tx.clear(key.clone());
                    }
                    Ok::<_, Error>(())
                });
                drop.await?;
            }
        }
        Ok(())
    }

    pub(super) async fn delete_dead_objects(&self) -> Result<(), Error> {
        let mut dead = keys::dead_objects();
        while let Some(page) = self.next_page(&mut dead).await? {
            for (key, name) in &page {
                self.bucket()?.delete(&String::from_utf8_lossy(name)).await?;
                self.write(|tx| tx.clear(key.clone())).await?;
            }
        }
        Ok(())
    }
}
