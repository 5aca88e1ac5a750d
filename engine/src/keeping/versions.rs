//! Deleting the versions that are not the latest and that no run uses.
//!
//! Whatever may free a version marks it as loose. A start and the deletion of its version conflict,
//! and so do an apply and the deletion of one of its blobs, so whichever is second sees the first.

use std::collections::BTreeSet;

use porpoise_schema::{
    Digest, keys,
    record::{File, Version},
};
use porpoise_store::{Direction, Transaction, counter};

use super::blobs;
use crate::{
    Engine, Error, Start,
    error::{damaged, decode, decode_optional},
};

pub(crate) fn loosen(tx: &Transaction, name: &str, number: u32) {
    tx.set(keys::loose_version(name, number), Vec::new());
}

/// Numbers go on after a deletion, so that one number never means two things.
pub(crate) async fn next_number(tx: &Transaction, name: &str) -> Result<u32, Error> {
    let stored = tx.range(keys::versions(name), 1, Direction::Backward).await?;
    let stored = stored.first().map(|(_, value)| decode::<Version>(value)).transpose()?;
    let deleted = counter(tx.get(&keys::last_version(name)).await?.as_deref()) as u32;
    tx.clear(keys::last_version(name));
    Ok(stored.map_or(0, |last| last.number).max(deleted) + 1)
}

pub(crate) fn blobs_named(version: &Version, files: &[File]) -> Result<BTreeSet<Digest>, Error> {
    let digests =
        [&version.source, &version.definition].into_iter().chain(files.iter().map(|file| &file.digest));
    digests.map(|digest| digest.as_slice().try_into().map_err(damaged)).collect()
}

pub(super) fn name_blobs(tx: &Transaction, version: &Version, blobs: &BTreeSet<Digest>) {
    for &digest in blobs {
        tx.set(keys::blob_use(digest, &version.name, version.number), Vec::new());
    }
}

/// Keeps the blobs of a new version for as long as it is stored.
pub(crate) async fn adopt_blobs(tx: &Transaction, version: &Version, files: &[File]) -> Result<(), Error> {
    let named = blobs_named(version, files)?;
    let stored = tx.snapshot_get_many(&named.iter().copied().map(keys::blob).collect::<Vec<_>>()).await?;
    for (&digest, stored) in named.iter().zip(stored) {
        stored.ok_or_else(|| blobs::expired(digest))?;
        tx.conflict_on(keys::blob(digest));
        tx.clear(keys::loose_blob(digest));
    }
    name_blobs(tx, version, &named);
    Ok(())
}

/// The keys of the versions of `starts` that have been deleted since they were prepared.
pub(crate) async fn gone(tx: &Transaction, starts: &[Start]) -> Result<BTreeSet<keys::Key>, Error> {
    let wanted = Vec::from_iter(starts.iter().map(Start::version_key).collect::<BTreeSet<_>>());
    let stored = tx.snapshot_get_many(&wanted).await?;
    wanted.iter().for_each(|key| tx.conflict_on(key.clone()));
    Ok(wanted.into_iter().zip(stored).filter_map(|(key, stored)| stored.is_none().then_some(key)).collect())
}

impl Start {
    pub(crate) fn version_key(&self) -> keys::Key {
        keys::version(&self.run.workflow, self.run.version)
    }

    pub(crate) fn outdated(&self) -> Error {
        Error::Conflict(format!("workflow {:?} changed during the start: try again", self.run.workflow))
    }
}

impl Engine {
    pub(super) async fn blobs_of(&self, version: &Version) -> Result<BTreeSet<Digest>, Error> {
        blobs_named(version, &self.plan(&version.definition).await?.files)
    }

    pub(super) async fn drop_loose_versions(&self, now: i64) -> Result<(), Error> {
        let (mut marks, mut outcome) = (keys::loose_versions(), Ok(()));
        while let Some(page) = self.next_page(&mut marks).await? {
            for (key, _) in &page {
                match self.store.transact(|tx| async move { self.drop_version(&tx, key, now).await }).await {
                    Err(error @ Error::Store(_)) => return Err(error),
                    result => outcome = outcome.and(result),
                }
            }
        }
        outcome
    }

    async fn drop_version(&self, tx: &Transaction, mark: &[u8], now: i64) -> Result<(), Error> {
        let (name, number) =
            keys::parse_loose_version(mark).ok_or_else(|| damaged("a loose version's key"))?;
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
        tx.conflict_on(mark.to_vec());
        tx.clear(mark.to_vec());
        // Every deletion of a run leaves a mark, so this sees the count after the last of them.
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

        for digest in self.blobs_of(&version).await? {
            tx.clear(keys::blob_use(digest, &name, number));
            blobs::loosen(tx, digest, now);
        }
        if latest.is_none() {
            let last = counter(stored[3].as_deref()).max(number.into());
            tx.conflict_on(last_key.clone());
            tx.set(last_key, last.to_le_bytes().to_vec());
        }
        tx.clear(own_key);
        Ok(())
    }
}
