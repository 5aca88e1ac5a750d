//! The keys by which retention finds what is due without a scan, and those of a restore.
//!
//! A counter is eight bytes, least significant first.

use std::ops::Range;

use foundationdb_tuple::{Bytes, Element, pack, unpack};

use super::{Key, Kind, all, id, key, under};
use crate::{Digest, RunId, RunState};

fn first(kind: Kind) -> Key {
    pack(&(kind as u32))
}

/// What a restore replaces: all but the format, signals, sessions, drains, tokens, secrets, people, the audit log and [`bucket_entries`].
pub fn restored() -> Vec<Range<Key>> {
    vec![
        first(Kind::Workflow)..first(Kind::Worker),
        first(Kind::Log)..first(Kind::Token),
        all(Kind::Secret).end..bucket_entries().start,
        bucket_entries().end..super::audit_log().start,
        super::audit_log().end..super::all_sign_ins().start,
        super::merged_people().end..first(Kind::Drain),
        all(Kind::Drain).end..pack(&u32::MAX),
    ]
}

/// What a restore adds to the store's own once the rest is whole: sessions, tokens and secrets.
pub fn merged() -> [Range<Key>; 2] {
    [first(Kind::Worker)..first(Kind::Log), all(Kind::TokenName).start..all(Kind::Secret).end]
}

/// Where a restore keeps `key` until then.
pub fn staged(key: &[u8]) -> Key {
    [&first(Kind::Staged), key].concat()
}

pub fn all_staged() -> Range<Key> {
    all(Kind::Staged)
}

pub fn parse_staged(key: &[u8]) -> Option<&[u8]> {
    key.strip_prefix(first(Kind::Staged).as_slice())
}

pub fn all_runs() -> Range<Key> {
    all(Kind::Run)
}

/// The indexes of all projects' runs, in every state.
pub fn all_run_indexes() -> Range<Key> {
    all(Kind::RunByState)
}

/// The part of that of `default` whose runs were made before `millis`.
pub fn runs_made_before(state: RunState, millis: u64) -> Range<Key> {
    super::runs_before(None, state, Some(RunId::first_at(millis)))
}

/// All that a run stores besides its own record and its index entries.
pub fn run_ranges(run: RunId) -> [Range<Key>; 3] {
    [under(super::run(run)), under(key(Kind::Log, &run.0[..])), super::sealed_of(run)]
}

/// A counter of a workflow's stored runs that have ended.
pub fn ended_runs(workflow: &str) -> Key {
    key(Kind::EndedRuns, workflow)
}

pub fn all_ended_runs() -> Range<Key> {
    all(Kind::EndedRuns)
}

pub fn parse_ended_runs(key: &[u8]) -> Option<String> {
    unpack::<(u32, String)>(key).ok().map(|parts| parts.1)
}

/// An empty entry for a deleted run whose contents are still to be cleared.
pub fn discarded(run: RunId) -> Key {
    key(Kind::Discarded, &run.0[..])
}

pub fn all_discarded() -> Range<Key> {
    all(Kind::Discarded)
}

pub fn parse_discarded(key: &[u8]) -> Option<RunId> {
    id(&unpack::<(u32, Bytes)>(key).ok()?.1)
}

/// The [`Run`](crate::record::Run) of a deleted run, while an idempotency key names it.
pub fn tombstone(run: RunId) -> Key {
    key(Kind::Tombstone, &run.0[..])
}

pub fn all_idempotency() -> Range<Key> {
    all(Kind::Idempotency)
}

/// Holds the key of the idempotency record that made `run`.
pub fn idempotency_by_age(created_at: i64, run: RunId) -> Key {
    key(Kind::IdempotencyByAge, (created_at, &run.0[..]))
}

pub fn idempotency_until(created_at: i64) -> Range<Key> {
    all(Kind::IdempotencyByAge).start..under(key(Kind::IdempotencyByAge, created_at)).end
}

pub fn parse_idempotency_by_age(key: &[u8]) -> Option<RunId> {
    id(&unpack::<(u32, i64, Bytes)>(key).ok()?.2)
}

pub fn all_versions() -> Range<Key> {
    all(Kind::Version)
}

/// A counter of the stored runs of a version.
pub fn version_runs(name: &str, number: u32) -> Key {
    key(Kind::VersionRuns, (name, number))
}

/// An empty entry for a version that may no longer be needed.
pub fn collectable_version(name: &str, number: u32) -> Key {
    key(Kind::CollectableVersion, (name, number))
}

pub fn collectable_versions() -> Range<Key> {
    all(Kind::CollectableVersion)
}

pub fn parse_collectable_version(key: &[u8]) -> Option<(String, u32)> {
    unpack::<(u32, String, u32)>(key).ok().map(|parts| (parts.1, parts.2))
}

/// As a counter, the highest number that a workflow's versions have had, once that one is deleted.
pub fn last_version(name: &str) -> Key {
    key(Kind::LastVersion, name)
}

pub fn all_blobs() -> Range<Key> {
    all(Kind::Blob)
}

/// A blob's record, its chunks, its owners and its [`blob_upload`]s.
pub fn whole_blob(digest: Digest) -> Range<Key> {
    super::blob(digest)..under(super::blob(digest)).end
}

/// As a counter, a blob's size, for each token that has uploaded it as a worker.
pub fn blob_upload(digest: Digest, token: Digest) -> Key {
    key(Kind::Blob, (&digest.0[..], &token.0[..]))
}

/// The digest in the key of a blob, a chunk, an upload, an owner or a [`collectable_blob`].
pub fn parse_blob(key: &[u8]) -> Option<Digest> {
    id(unpack::<Vec<Element>>(key).ok()?.get(1)?.as_bytes()?)
}

/// An empty entry for each version that names a blob.
pub fn blob_use(digest: Digest, name: &str, number: u32) -> Key {
    key(Kind::BlobUse, (&digest.0[..], name, number))
}

pub fn blob_uses(digest: Digest) -> Range<Key> {
    under(key(Kind::BlobUse, &digest.0[..]))
}

/// As a counter, when a blob that no version may name was last asked for.
pub fn collectable_blob(digest: Digest) -> Key {
    key(Kind::CollectableBlob, &digest.0[..])
}

pub fn collectable_blobs() -> Range<Key> {
    all(Kind::CollectableBlob)
}

/// The record of what this install has put in its bucket. No restore carries it to another.
fn bucket_entries() -> Range<Key> {
    first(Kind::Object)..all(Kind::DeadObject).end
}

/// An object, whole or not, that was uploaded for a blob. The value is its name too.
pub fn object(digest: Digest, name: &str) -> Key {
    key(Kind::Object, (&digest.0[..], name))
}

pub fn objects(digest: Digest) -> Range<Key> {
    under(key(Kind::Object, &digest.0[..]))
}

/// An object that is still to be deleted from the bucket. The value is its name too.
pub fn dead_object(name: &str) -> Key {
    key(Kind::DeadObject, name)
}

pub fn dead_objects() -> Range<Key> {
    all(Kind::DeadObject)
}
