//! The keys of backfills, whose ids have the form of runs' ids.

use std::ops::Range;

use foundationdb_tuple::{Bytes, unpack};

use super::{Key, Kind, all, id, key, under};
use crate::{RunId, RunState};

/// As a counter, the state of a run that [is dated](crate::record::Run::is_dated).
pub fn dated(workflow: &str, time: i64, run: RunId) -> Key {
    key(Kind::Dated, (workflow, time, &run.0[..]))
}

pub fn dated_at(workflow: &str, time: i64) -> Range<Key> {
    under(key(Kind::Dated, (workflow, time)))
}

/// A [`Backfill`](crate::record::Backfill).
pub fn backfill(id: RunId) -> Key {
    key(Kind::Backfill, &id.0[..])
}

pub fn backfills() -> Range<Key> {
    all(Kind::Backfill)
}

pub fn parse_backfill(key: &[u8]) -> Option<RunId> {
    id(&unpack::<(u32, Bytes)>(key).ok()?.1)
}

/// All that a backfill stores besides its record.
pub fn backfill_parts(id: RunId) -> Range<Key> {
    under(key(Kind::BackfillPart, &id.0[..]))
}

/// A page of [`Instants`](crate::record::Instants).
pub fn backfill_instants(id: RunId, page: u32) -> Key {
    key(Kind::BackfillPart, (&id.0[..], 0, page))
}

/// A counter of its runs that first ended in this state.
pub fn backfill_count(id: RunId, state: RunState) -> Key {
    key(Kind::BackfillPart, (&id.0[..], 1, state as i32))
}

/// For each of its runs that is under way, that run's id.
pub fn backfill_run(id: RunId, run: RunId) -> Key {
    key(Kind::BackfillPart, (&id.0[..], 2, &run.0[..]))
}

pub fn backfill_runs(id: RunId) -> Range<Key> {
    under(key(Kind::BackfillPart, (&id.0[..], 2)))
}
