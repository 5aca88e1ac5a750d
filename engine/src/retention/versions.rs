//! Deleting the versions that are not the latest and that no run uses.

use std::time::Duration;

use porpoise_schema::{keys, record::Version};
use porpoise_store::{Transaction, counter};

use crate::error::{Error, Result, damaged};
use crate::storage::{self, Db, decode_optional};
use crate::{plans::Plans, time::between};

/// The one before the latest stays for `age` after it was replaced, so that it can be rolled back to.
pub(super) async fn collect(db: &Db, plans: &Plans, age: Option<Duration>, now: i64) -> Result<()> {
    let (mut unread, mut outcome) = (keys::collectable_versions(), Ok(()));
    while let Some(page) = db.next_page(&mut unread).await? {
        for (key, _) in &page {
            match db.transact(|tx| async move { collect_one(plans, &tx, key, age, now).await }).await {
                Err(error @ Error::Store(_)) => return Err(error),
                result => outcome = outcome.and(result),
            }
        }
    }
    outcome
}

async fn collect_one(
    plans: &Plans,
    tx: &Transaction,
    entry: &[u8],
    age: Option<Duration>,
    now: i64,
) -> Result<()> {
    let (name, number) =
        keys::parse_collectable_version(entry).ok_or_else(|| damaged("a collectable version's key"))?;
    let read = [
        keys::version(&name, number),
        keys::version_runs(&name, number),
        keys::workflow(&name),
        keys::last_version(&name),
        keys::ended_runs(&name),
    ];
    let stored = tx.snapshot_get_many(&read).await?;
    let [own_key, runs_key, latest_key, last_key, ended_key] = read;
    let (version, latest) = (stored[0].clone(), decode_optional::<Version>(stored[2].clone())?);
    let has_just_replaced_it = |latest: &Version| {
        latest.number == number + 1 && age.is_some_and(|age| between(latest.created_at, now) < age)
    };
    if latest.as_ref().is_some_and(has_just_replaced_it) {
        return Ok(());
    }
    tx.conflict_on(entry.to_vec());
    tx.clear(entry.to_vec());
    // Every deletion of a run makes its version collectable, so this sees the count after the last of them.
    if stored[4].as_deref().is_some_and(|count| counter(Some(count)) <= 0) {
        tx.conflict_on(ended_key.clone());
        tx.clear(ended_key);
    }
    tx.conflict_on(latest_key);
    // The count of the latest version's runs moves at every start, so it must not be a conflict.
    if latest.as_ref().is_some_and(|latest| latest.number == number) {
        return Ok(());
    }
    tx.conflict_on(runs_key.clone());
    if counter(stored[1].as_deref()) > 0 {
        return Ok(());
    }
    // After a repair, runs may outlive their version.
    tx.clear(runs_key);
    let Some(version) = decode_optional::<Version>(version)? else { return Ok(()) };

    for digest in plans.blobs_of(&version).await? {
        tx.clear(keys::blob_use(digest, &name, number));
        storage::blobs::mark_collectable(tx, digest, now);
    }
    if latest.is_none() {
        let last = counter(stored[3].as_deref()).max(number.into());
        tx.conflict_on(last_key.clone());
        tx.set(last_key, last.to_le_bytes().to_vec());
    }
    tx.clear(own_key);
    Ok(())
}
