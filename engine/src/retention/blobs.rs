//! Deleting the blobs, whole or half uploaded, that no version or run names.

use porpoise_schema::keys;
use porpoise_store::{Direction, counter};

use crate::error::{Error, Result, damaged};
use crate::storage::{Db, blobs::BLOB_GRACE};
use crate::{blobs::Blobs, time::before};

pub(super) async fn collect(db: &Db, now: i64) -> Result<()> {
    let is_due = |since: &[u8]| counter(Some(since)) <= before(now, BLOB_GRACE);
    let mut unread = keys::collectable_blobs();
    while let Some(page) = db.next_page(&mut unread).await? {
        for (key, _) in page.iter().filter(|(_, since)| is_due(since)) {
            let digest = keys::parse_blob(key).ok_or_else(|| damaged("a collectable blob's key"))?;
            let drop = db.transact(|tx| async move {
                if tx.get(key).await?.is_some_and(|since| is_due(&since)) {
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

pub(super) async fn delete_objects(db: &Db, blobs: &Blobs) -> Result<()> {
    let mut dead = keys::dead_objects();
    while let Some(page) = db.next_page(&mut dead).await? {
        for (key, name) in &page {
            blobs.bucket()?.delete(&String::from_utf8_lossy(name)).await?;
            db.write(|tx| tx.clear(key.clone())).await?;
        }
    }
    Ok(())
}
