//! Running a migration, a page to a transaction.

use porpoise_schema::keys::{self, Key};
use porpoise_schema::record::Format;
use porpoise_store::{KeyRange, Mode, Transaction, key_after};
use prost::Message;

use super::steps;
use crate::error::{Error, Result};
use crate::plans::Plans;
use crate::storage::{self, Db, is_spent, take_page};

/// Migrates the data whose [`Format`] is at `key` to `target` at least, and finishes any step that has begun. A
/// migration that is cut short goes on from where it was, and several gateways can share one.
pub(crate) async fn migrate(db: &Db, plans: &Plans, key: &Key, target: u32) -> Result<()> {
    // A store on a full disk must still start, so that retention can free it.
    let store = db.using_reserve();
    while !store.transact(|tx| async move { migrate_page(plans, &tx, key, target).await }).await? {}
    Ok(())
}

/// Begins the step to `version`. After this commit, none of a build that lacks that format lands.
pub(super) async fn begin(tx: &Transaction, key: &Key, version: u32) -> Result<()> {
    tx.conflict_on(key.clone());
    tx.set(key.clone(), Format { version, migrating_at: Some(Key::new()) }.encode_to_vec());
    Ok(Mode::raise_format(tx, version).await?)
}

/// Whether there is no more to do.
async fn migrate_page(plans: &Plans, tx: &Transaction, key: &Key, target: u32) -> Result<bool> {
    tx.conflict_on(key.clone());
    let Format { version, migrating_at } = storage::format::read(tx, key).await?;
    let write = |migrating_at| tx.set(key.clone(), Format { version, migrating_at }.encode_to_vec());
    let Some(at) = migrating_at else {
        if version < target {
            return begin(tx, key, version + 1).await.map(|()| false);
        }
        // A new store has no fence yet, and a repair may have lost it.
        Mode::raise_format(tx, version).await?;
        return Ok(true);
    };
    let closed = match Mode::read(tx).await? {
        // What an unfinished restore has closed is replaced, and migrated, when it is run again.
        Mode::Fence { closed, .. } if *key == keys::format() => closed,
        _ => Vec::new(),
    };
    let is_open = |range: &KeyRange| !closed.iter().any(|closed| closed.contains(&range.start));
    let Some(range) = steps::ranges(version).into_iter().filter(is_open).find(|range| at < range.end) else {
        write(None);
        return Ok(false);
    };
    let mut unread = range.start.max(at)..range.end;
    for pair in take_page(tx, &mut unread).await? {
        // Other gateways go on serving, and may change the record meanwhile.
        tx.conflict_on(pair.0.clone());
        match steps::change(plans, tx, version, &pair).await {
            // One damaged record must not make the whole store unusable.
            Err(error @ (Error::Damaged(_) | Error::NotFound(_))) => {
                tracing::warn!(%error, "a record is left as it was by a migration");
            }
            result => result?,
        }
        if is_spent(tx) {
            unread.start = key_after(&pair.0);
            break;
        }
    }
    write(Some(unread.start));
    Ok(false)
}
