//! Finding a run in the indexes without its record, which is what says where its entries are.

use std::ops::Range;

use foundationdb_tuple::{Bytes, pack, unpack};

use super::{Key, Kind, all, id};
use crate::{RunId, SessionId};

/// Whether a key holds the run's id as one of its parts.
pub fn mentions(key: &[u8], run: RunId) -> bool {
    let part = pack(&&run.0[..]);
    key.windows(part.len()).any(|window| window == part)
}

pub fn all_dated() -> Range<Key> {
    all(Kind::Dated)
}

pub fn parse_dated_time(key: &[u8]) -> Option<i64> {
    unpack::<(u32, String, i64, Bytes)>(key).ok().map(|parts| parts.2)
}

pub fn all_backfill_parts() -> Range<Key> {
    all(Kind::BackfillPart)
}

/// The backfill of a [`backfill_run`](super::backfill_run).
pub fn parse_backfill_run(key: &[u8]) -> Option<RunId> {
    id(&unpack::<(u32, Bytes, u32, Bytes)>(key).ok()?.1)
}

/// With the attempts that they hold.
pub fn all_leases() -> Range<Key> {
    all(Kind::Lease)
}

/// The session of a [`held`](super::held).
pub fn parse_held_session(key: &[u8]) -> Option<SessionId> {
    id(&unpack::<(u32, Bytes, Bytes, u32, u32)>(key).ok()?.1)
}

pub fn all_concurrency_limits() -> Range<Key> {
    all(Kind::ConcurrencyLimit)
}

pub fn all_wait_queues() -> Range<Key> {
    all(Kind::WaitQueue)
}

pub fn all_holders() -> Range<Key> {
    all(Kind::Holder)
}

pub fn all_live() -> Range<Key> {
    all(Kind::Live)
}

pub fn all_waiters() -> Range<Key> {
    all(Kind::Waiter)
}
