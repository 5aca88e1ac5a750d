//! The files that tasks hand on. Each is a blob that its run holds until retention deletes the run.

use std::{collections::BTreeMap, ops::Range};

use porpoise_schema::{AttemptId, Digest, Project, RunId, keys, record::File};
use porpoise_store::{Direction, Pair, Transaction};
use prost::Message;

use super::{blobs, db::Db, decode::decode};
use crate::error::{Error, Result};
use crate::plan::Plan;

/// The most artifacts that one task gets from all its `inputs`.
pub const MAX_INPUT_FILES: usize = 20_000;

pub(crate) fn write(tx: &Transaction, attempt: AttemptId, project: Option<&Project>, files: &[File]) {
    for (file, number) in files.iter().zip(0..) {
        if let Ok(digest) = Digest::try_from(&file.digest[..]) {
            tx.set(keys::artifact(attempt.run, attempt.task, number), file.encode_to_vec());
            tx.set(keys::artifact_use(digest, attempt.run), Vec::new());
            project.inspect(|project| blobs::add_owner(tx, digest, project));
        }
    }
}

/// Unlists the artifacts of a task that is to run again. The run goes on holding their blobs, which
/// another of its tasks may list too.
pub(crate) async fn withdraw(tx: &Transaction, run: RunId, task: u32) -> Result<()> {
    for (key, value) in
        tx.snapshot_range(keys::artifacts_of(run, task..task + 1), usize::MAX, Direction::Forward).await?
    {
        tx.clear(key);
        keep(tx, run, decode::<File>(&value)?.digest);
    }
    Ok(())
}

/// Has a blob that the run is a user of released with the run.
pub(crate) fn keep(tx: &Transaction, run: RunId, digest: Vec<u8>) {
    tx.set(keys::kept_blob(run, &digest), File { digest, ..File::default() }.encode_to_vec());
}

/// Makes a run a user of the blob of its definition, which no version may name.
pub(crate) fn hold_definition(tx: &Transaction, run: RunId, digest: Digest) {
    tx.set(keys::artifact_use(digest, run), Vec::new());
    keep(tx, run, digest.0.into());
}

/// Lets go of the blobs that are named among `pairs`, which are being deleted with their run.
pub(crate) fn release(tx: &Transaction, run: RunId, pairs: &[Pair], now: i64) {
    let files = [keys::artifacts_of(run, 0..u32::MAX), keys::kept_blobs(run)];
    for (_, value) in pairs.iter().filter(|(key, _)| files.iter().any(|range| range.contains(key))) {
        if let Some(digest) = File::decode(&**value).ok().and_then(|file| file.digest[..].try_into().ok()) {
            tx.clear(keys::artifact_use(digest, run));
            blobs::mark_collectable(tx, digest, now);
        }
    }
}

/// Up to one more than [`MAX_INPUT_FILES`].
pub(crate) async fn read(db: &Db, id: RunId, tasks: Range<u32>) -> Result<Vec<File>> {
    let pairs = db.range(&keys::artifacts_of(id, tasks), MAX_INPUT_FILES + 1, Direction::Forward).await?;
    pairs.iter().map(|(_, value)| decode(value)).collect()
}

/// What a task's folder starts with. An artifact replaces a workflow's file of the same path.
/// Each of `inputs` comes with its run and the plan of that.
pub(crate) async fn initial_files(db: &Db, plan: &Plan, inputs: &[(RunId, &Plan, u32)]) -> Result<Vec<File>> {
    let mut given = BTreeMap::new();
    let mut count = 0;
    for &(id, plan, input) in inputs {
        let tasks = match plan.task(input).for_each {
            Some(_) => plan.item_id(input, 0)..plan.item_id(input + 1, 0),
            None => input..input + 1,
        };
        for file in read(db, id, tasks).await? {
            count += 1;
            if count > MAX_INPUT_FILES {
                return Err(Error::Invalid(format!(
                    "its `inputs` hold more than the limit of {MAX_INPUT_FILES} files"
                )));
            }
            if given
                .insert(file.path.clone(), file.clone())
                .is_some_and(|other: File| other.digest != file.digest)
            {
                return Err(Error::Invalid(format!(
                    "its `inputs` hold two different files at {:?}",
                    file.path
                )));
            }
        }
    }
    let own: Vec<_> = plan.files.iter().filter(|file| !given.contains_key(&file.path)).cloned().collect();
    Ok(own.into_iter().chain(given.into_values()).collect())
}
