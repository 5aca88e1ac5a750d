//! Deleting old updates of assets. Each asset keeps its count, and its last update.

use std::time::Duration;

use porpoise_schema::{keys, record::AssetUpdate};
use porpoise_store::{Transaction, counter};
use prost::Message;

use crate::error::{Result, damaged};
use crate::storage::{Db, take_page};
use crate::time::before;

pub const UPDATE_LIFE: Duration = Duration::from_secs(90 * 24 * 3600);

pub(super) async fn expire(db: &Db, now: i64) -> Result<()> {
    while db.transact(|tx| async move { expire_page(&tx, before(now, UPDATE_LIFE)).await }).await? {}
    Ok(())
}

/// Says whether there were any.
async fn expire_page(tx: &Transaction, cutoff: i64) -> Result<bool> {
    let page = take_page(tx, &mut keys::asset_updates_before(cutoff)).await?;
    for (entry, request) in &page {
        let (at, asset, number) =
            keys::parse_asset_update_by_age(entry).ok_or_else(|| damaged("an update's key"))?;
        let (count, update) = (keys::asset(&asset), keys::asset_update(&asset, number));
        let (count, update) = tokio::try_join!(tx.snapshot_get(&count), tx.get(&update))?;
        tx.clear(entry.clone());
        // The asset may have been deleted since, and have begun to count again.
        if update.is_some_and(|update| AssetUpdate::decode(&*update).is_ok_and(|update| update.at != at)) {
            continue;
        }
        let last = (counter(count.as_deref()) as u64).saturating_sub(1).min(number);
        tx.clear_range(keys::asset_updates(&asset, 0, last));
        if !request.is_empty() && counter(tx.get(request).await?.as_deref()) as u64 <= number {
            tx.clear(request.clone());
        }
    }
    Ok(!page.is_empty())
}
