//! The keys of what some tasks have besides their records: items, artifacts, values, cluster jobs, failures and mocks.

use std::ops::Range;

use foundationdb_tuple::{Bytes, unpack};

use super::{Key, Kind, Part, id, run_part, under};
use crate::{AttemptId, Digest, RunId};

/// Some of a task's items, as a JSON list that ends with item `last`. It is empty if they hold a secret,
/// and are [`Sealed`](super::Sealed).
pub fn items(run: RunId, task: u32, last: u32) -> Key {
    run_part(run, Part::Items, (task, last))
}

/// The outputs of a range of tasks.
pub fn outputs_of(run: RunId, tasks: Range<u32>) -> Range<Key> {
    run_part(run, Part::Outputs, tasks.start)..run_part(run, Part::Outputs, tasks.end)
}

/// The task and the number after it, in a key of [`items`], [`outputs`](super::outputs) or [`artifact`].
pub fn parse_numbered(key: &[u8]) -> Option<(u32, u32)> {
    unpack::<(u32, Bytes, u32, u32, u32)>(key).ok().map(|parts| (parts.3, parts.4))
}

/// A [`File`](crate::record::File) that a task has handed on.
pub fn artifact(run: RunId, task: u32, number: u32) -> Key {
    run_part(run, Part::Artifact, (task, number))
}

pub fn artifacts_of(run: RunId, tasks: Range<u32>) -> Range<Key> {
    run_part(run, Part::Artifact, tasks.start)..run_part(run, Part::Artifact, tasks.end)
}

/// An empty entry for each run that holds a blob as an artifact. It is among the
/// [`blob_uses`](super::blob_uses).
pub fn artifact_use(digest: Digest, run: RunId) -> Key {
    super::key(Kind::BlobUse, (&digest.0[..], &run.0[..]))
}

/// An empty entry for each artifact that an attempt is given because its arguments refer to it.
pub fn given_value(attempt: AttemptId, digest: Digest) -> Key {
    run_part(attempt.run, Part::GivenValue, (attempt.task, attempt.number, &digest.0[..]))
}

pub fn given_values(attempt: AttemptId) -> Range<Key> {
    under(run_part(attempt.run, Part::GivenValue, (attempt.task, attempt.number)))
}

/// Those of all attempts of a task.
pub fn given_values_of(run: RunId, task: u32) -> Range<Key> {
    under(run_part(run, Part::GivenValue, task))
}

pub fn parse_given_value(key: &[u8]) -> Option<Digest> {
    id(&unpack::<(u32, Bytes, u32, u32, u32, Bytes)>(key).ok()?.5)
}

/// The [`JobIds`](crate::record::JobIds) of a task.
pub fn job_ids(run: RunId, task: u32) -> Key {
    run_part(run, Part::JobIds, task)
}

/// An empty entry for a task, an item or a handler that has failed.
pub fn failure(run: RunId, task: u32) -> Key {
    run_part(run, Part::Failure, task)
}

pub fn failures(run: RunId) -> Range<Key> {
    failure(run, 0)..failure(run, u32::MAX)
}

pub fn parse_failure(key: &[u8]) -> Option<u32> {
    unpack::<(u32, Bytes, u32, u32)>(key).ok().map(|parts| parts.3)
}

/// The outputs that a task gets in place of running, as JSON.
pub fn mock(run: RunId, task: u32) -> Key {
    run_part(run, Part::Mock, task)
}
