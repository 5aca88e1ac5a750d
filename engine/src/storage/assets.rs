//! Assets' updates, and the index of the workflows that name them. An asset is given by its stored name.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::keys::{self, AssetRole, Key};
use porpoise_schema::record::{AssetUpdate, Trigger};
use porpoise_schema::{Project, workflow::Workflow};
use porpoise_store::{Direction, Transaction, counter};
use prost::Message;

use super::decode::{decode, decode_optional};
use super::jobs;
use crate::{error::Result, rules::job::GlobalJob};

/// How many updates each has had. The transaction conflicts with the next.
pub(crate) async fn counts(tx: &Transaction, assets: impl Iterator<Item = String>) -> Result<Vec<u64>> {
    let keys = Vec::from_iter(assets.map(|asset| keys::asset(&asset)));
    let stored = tx.snapshot_get_many(&keys).await?;
    keys.into_iter().for_each(|key| tx.conflict_on(key));
    Ok(stored.iter().map(|count| counter(count.as_deref()) as u64).collect())
}

/// Its number must follow the asset's count. Gives the job that tells the consumers.
pub(crate) fn record(tx: &Transaction, asset: &str, update: &AssetUpdate, request: Option<Key>) -> GlobalJob {
    let count = update.number.to_le_bytes().to_vec();
    request.iter().for_each(|request| tx.set(request.clone(), count.clone()));
    tx.set(keys::asset(asset), count);
    tx.set(keys::asset_update(asset, update.number), update.encode_to_vec());
    tx.set(keys::asset_update_by_age(update.at, asset, update.number), request.unwrap_or_default());
    GlobalJob::WakeConsumers(keys::asset_uses(asset, AssetRole::Consumer))
}

/// Up to `limit` of those after the number `seen`, newest first.
pub(crate) async fn latest(
    tx: &Transaction,
    asset: &str,
    seen: u64,
    limit: usize,
) -> Result<Vec<AssetUpdate>> {
    let stored =
        tx.snapshot_range(keys::asset_updates(asset, seen, u64::MAX), limit, Direction::Backward).await?;
    stored.iter().map(|(_, update)| decode(update)).collect()
}

/// The plain names of the first `limit` workflows that have this role.
pub(crate) async fn users(
    tx: &Transaction,
    asset: &str,
    role: AssetRole,
    limit: usize,
) -> Result<Vec<String>> {
    let entries = tx.range(keys::asset_uses(asset, role), limit, Direction::Forward).await?;
    Ok(entries.iter().map(|(_, name)| Project::plain(&String::from_utf8_lossy(name)).into()).collect())
}

fn uses(record: &Trigger) -> impl Iterator<Item = (&String, AssetRole)> {
    let produced = record.produces.iter().map(|asset| (asset, AssetRole::Producer));
    produced.chain(record.seen.keys().map(|asset| (asset, AssetRole::Consumer)))
}

/// Part of the commit that makes `workflow` the latest version, or without one deletes it. Updates from before an asset
/// was named start no run. A record that cannot be read starts afresh.
pub(crate) async fn apply(tx: &Transaction, name: &str, workflow: Option<&Workflow>) -> Result<()> {
    let (project, key) = (Project::of(name), keys::trigger(name));
    let stored = tx.get(&key).await?;
    let produces = workflow.iter().flat_map(|it| it.every_task()).flat_map(|task| task.produces.clone());
    let produces = Vec::from_iter(BTreeSet::from_iter(produces));
    let named = workflow.and_then(|it| it.triggered_by.as_ref()).map_or(&[][..], |rule| &rule.assets);
    if stored.is_none() && produces.is_empty() && named.is_empty() {
        return Ok(());
    }
    let old: Trigger = decode_optional(stored).unwrap_or_default().unwrap_or_default();
    let counts = counts(tx, named.iter().map(|asset| project.qualify(asset))).await?;
    let seen = |(asset, count): (&String, u64)| {
        (asset.clone(), old.seen.get(asset).map_or(count, |&it| it.min(count)))
    };
    let seen = BTreeMap::from_iter(named.iter().zip(counts).map(seen));
    let new = Trigger { seen, produces, error: None, retry_due: 0, ..old.clone() };
    uses(&old).for_each(|(asset, role)| tx.clear(keys::asset_use(&project.qualify(asset), role, name)));
    for (asset, role) in uses(&new) {
        tx.set(keys::asset_use(&project.qualify(asset), role, name), name.into());
        tx.add(keys::asset(&project.qualify(asset)), 0);
    }
    if uses(&new).next().is_some() {
        tx.set(key, new.encode_to_vec())
    } else {
        tx.clear(key)
    }
    if !old.seen.is_empty() && !new.seen.is_empty() {
        // It may now need less than it has.
        jobs::store_global(tx, 0, &GlobalJob::Trigger(name.into()));
    }
    Ok(())
}
