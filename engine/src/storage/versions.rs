//! Workflows' versions, and the blobs that they name.
//!
//! Whatever may free a version marks it as collectable. A start and the deletion of its version conflict,
//! and so do an apply and the deletion of one of its blobs, so whichever is second sees the first.

use std::collections::BTreeSet;

use porpoise_schema::record::{File, Version};
use porpoise_schema::{Digest, keys};
use porpoise_store::{Direction, Transaction, counter};

use super::{blobs, decode::decode};
use crate::error::{Error, Result, damaged};

pub(crate) fn no_workflow(name: &str) -> Error {
    Error::NotFound(format!("there is no workflow {name:?}"))
}

pub(crate) fn mark_collectable(tx: &Transaction, name: &str, number: u32) {
    tx.set(keys::collectable_version(name, number), Vec::new());
}

/// Numbers go on after a deletion, so that one number never means two things.
pub(crate) async fn next_number(tx: &Transaction, name: &str) -> Result<u32> {
    let stored = tx.range(keys::versions(name), 1, Direction::Backward).await?;
    let stored = stored.first().map(|(_, value)| decode::<Version>(value)).transpose()?;
    let deleted = counter(tx.get(&keys::last_version(name)).await?.as_deref()) as u32;
    Ok(stored.map_or(0, |last| last.number).max(deleted) + 1)
}

pub(crate) fn blobs_named(version: &Version, files: &[File]) -> Result<BTreeSet<Digest>> {
    let digests =
        [&version.source, &version.definition].into_iter().chain(files.iter().map(|file| &file.digest));
    digests.map(|digest| digest.as_slice().try_into().map_err(damaged)).collect()
}

pub(crate) fn name_blobs(tx: &Transaction, version: &Version, blobs: &BTreeSet<Digest>) {
    for &digest in blobs {
        tx.set(keys::blob_use(digest, &version.name, version.number), Vec::new());
    }
}

/// Keeps the blobs of a new version for as long as it is stored.
pub(crate) async fn adopt_blobs(tx: &Transaction, version: &Version, files: &[File]) -> Result<()> {
    let named = blobs_named(version, files)?;
    let stored = tx.snapshot_get_many(&named.iter().copied().map(keys::blob).collect::<Vec<_>>()).await?;
    for (&digest, stored) in named.iter().zip(stored) {
        stored.ok_or_else(|| blobs::expired(digest))?;
        tx.conflict_on(keys::blob(digest));
        tx.clear(keys::collectable_blob(digest));
    }
    name_blobs(tx, version, &named);
    Ok(())
}
