//! The keys of pools and concurrency limits, and of what people do to runs.

use std::ops::Range;

use foundationdb_tuple::{Bytes, unpack};

use super::{Key, Kind, Part, Rank, all, id, key, named, parse_name, run_part, under};
use crate::{Digest, RunId};

/// The [`Semaphore`](crate::record::Semaphore) of a pool.
pub fn pool(name: &str) -> Key {
    named(Kind::Pool, name)
}

pub fn pools() -> Range<Key> {
    all(Kind::Pool)
}

pub fn parse_pool(key: &[u8]) -> Option<String> {
    parse_name(key)
}

/// The [`Semaphore`](crate::record::Semaphore) of the runs that have a concurrency key, while there are any.
pub fn concurrency_limit(workflow: &str, concurrency_key: &str) -> Key {
    key(Kind::ConcurrencyLimit, (workflow, concurrency_key))
}

/// Names may be long, and a wait queue's keys are many.
fn of_semaphore(kind: Kind, semaphore: &Key) -> Key {
    key(kind, &Digest::of(semaphore).0[..16])
}

/// An empty entry for a task or a run that waits at the semaphore with this key.
pub fn wait_entry(semaphore: &Key, rank: Rank) -> Key {
    rank.after(of_semaphore(Kind::WaitQueue, semaphore))
}

pub fn wait_queue(semaphore: &Key) -> Range<Key> {
    under(of_semaphore(Kind::WaitQueue, semaphore))
}

pub fn parse_wait_entry(key: &[u8]) -> Option<Rank> {
    let (_, _, run_priority, run, task_priority, task) = unpack::<(u32, Bytes, _, _, _, _)>(key).ok()?;
    Rank::of(run_priority, &run, task_priority, task)
}

/// An empty entry for one that holds a slot. These sort by their runs' ages.
pub fn holder(semaphore: &Key, rank: Rank) -> Key {
    [of_semaphore(Kind::Holder, semaphore), foundationdb_tuple::pack(&(&rank.run.0[..], rank.task))].concat()
}

pub fn holders(semaphore: &Key) -> Range<Key> {
    under(of_semaphore(Kind::Holder, semaphore))
}

pub fn parse_holder(key: &[u8]) -> Option<(RunId, u32)> {
    let (_, _, run, task): (u32, Bytes, Bytes, u32) = unpack(key).ok()?;
    Some((id(&run)?, task))
}

/// An [`Action`](crate::record::Action). A request that is tried again has the same key.
pub fn action(run: RunId, at: i64, action: &str, task: &str) -> Key {
    run_part(run, Part::Action, (at, action, task))
}

pub fn actions_from(run: RunId, at: i64) -> Range<Key> {
    run_part(run, Part::Action, at)..run_part(run, Part::Action, i64::MAX)
}

/// An [`RetrySet`](crate::record::RetrySet).
pub fn retry_set(run: RunId) -> Key {
    run_part(run, Part::RetrySet, 0)
}

/// A [`File`](crate::record::File) for a blob that a run holds although no task lists it: an artifact
/// from before a retry, or a definition of the run's own.
pub fn kept_blob(run: RunId, digest: &[u8]) -> Key {
    run_part(run, Part::KeptBlob, digest)
}

pub fn kept_blobs(run: RunId) -> Range<Key> {
    under(run_part(run, Part::KeptBlob, ()))
}
