//! The keys for monitoring: queues' depths, open approvals, and spans to send.

use std::ops::Range;

use foundationdb_tuple::unpack;

use super::{Key, Kind, all, id, key, named, parse_in_project, parse_name};
use crate::RunId;

/// A counter of the queued tasks of a group, which is given by its stored name.
pub fn queue_depth(group: &str) -> Key {
    named(Kind::QueueDepth, group)
}

pub fn queue_depths() -> Range<Key> {
    all(Kind::QueueDepth)
}

pub fn parse_queue_depth(key: &[u8]) -> Option<String> {
    parse_name(key)
}

pub fn all_ready() -> Range<Key> {
    all(Kind::Ready)
}

/// As [`approval_in`](super::approval_in), in `default`.
pub fn approval(run: RunId, task: u32) -> Key {
    key(Kind::Approval, (&run.0[..], task))
}

pub fn approvals() -> Range<Key> {
    all(Kind::Approval)
}

pub fn parse_approval(key: &[u8]) -> Option<(RunId, u32)> {
    let [run, task] = &parse_in_project(key)?.1[..] else { return None };
    Some((id(run.as_bytes()?)?, task.as_i64()?.try_into().ok()?))
}

/// [`SpanBatch`](crate::record::SpanBatch) whose spans have not been sent, under the shard of the gateway
/// that committed them.
pub fn spans(shard: u32, at: i64, serial: u64) -> Key {
    key(Kind::Spans, (shard, at, serial))
}

pub fn spans_before(shard: u32, at: i64) -> Range<Key> {
    key(Kind::Spans, shard)..key(Kind::Spans, (shard, at))
}

pub fn all_spans() -> Range<Key> {
    all(Kind::Spans)
}

/// The shard.
pub fn parse_spans(key: &[u8]) -> Option<u32> {
    unpack::<(u32, u32, i64, u64)>(key).ok().map(|parts| parts.1)
}

/// A counter of the size of all of those.
pub fn span_bytes() -> Key {
    key(Kind::SpanBytes, 0)
}
