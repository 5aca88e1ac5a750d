//! The keys by which dependents find their upstreams' results, and those results their dependents.

use std::ops::Range;

use foundationdb_tuple::{Bytes, pack, unpack};

use super::{Key, Kind, id, key, under};
use crate::{Digest, RunId, workflow::Unit};

/// Every zone's offset is a multiple of a quarter of an hour, so no period starts inside one.
const QUARTER: i64 = 15 * 60 * 1_000_000;

/// The quarter of an hour that holds `time`.
pub fn quarter(time: i64) -> Range<i64> {
    let start = time - time.rem_euclid(QUARTER);
    start..start + QUARTER
}

/// A kind of event of an upstream workflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic([u8; 16]);

impl Topic {
    fn of(parts: Key) -> Self {
        Self(*Digest::of(&parts).0.first_chunk().expect("a hash has sixteen bytes"))
    }

    /// `task` has succeeded; if it is empty, a whole run has.
    pub fn success(workflow: &str, task: &str) -> Self {
        Self::of(pack(&(workflow, task)))
    }

    /// A run has ended, in any way.
    pub fn end(workflow: &str) -> Self {
        Self::of(pack(&workflow))
    }
}

/// A [`Subscriptions`](crate::record::Subscriptions).
pub fn subscriptions(workflow: &str) -> Key {
    key(Kind::Subscriptions, workflow)
}

/// This has happened in a run of the same quarter of an hour as `time`. It is never cleared. It holds a
/// [`Link`](crate::record::Link) to that run, or nothing.
pub fn completion(topic: Topic, time: i64) -> Key {
    key(Kind::Completion, (&topic.0[..], time.div_euclid(QUARTER)))
}

pub fn completions(topic: Topic, times: Range<i64>) -> Range<Key> {
    completion(topic, times.start)..completion(topic, times.end)
}

/// An empty entry for each run of a workflow that has subscriptions, and has not ended.
pub fn live(workflow: &str, time: i64, run: RunId) -> Key {
    key(Kind::Live, (&Topic::end(workflow).0[..], time, &run.0[..]))
}

pub fn live_in(workflow: &str, times: Range<i64>) -> Range<Key> {
    let topic = Topic::end(workflow);
    key(Kind::Live, (&topic.0[..], times.start))..key(Kind::Live, (&topic.0[..], times.end))
}

/// An empty entry for a period, given by its start and its number, for which a task awaits an event.
pub fn waiter(topic: Topic, unit: Unit, start: i64, run: RunId, task: u32, number: u32) -> Key {
    key(Kind::Waiter, (&topic.0[..], unit as u32, start, &run.0[..], task, number))
}

pub fn waiters(topic: Topic) -> Range<Key> {
    under(key(Kind::Waiter, &topic.0[..]))
}

/// Those whose periods of this length may hold `time`.
pub fn waiters_for(topic: Topic, unit: Unit, time: i64) -> Range<Key> {
    let end = quarter(time).start + 1;
    let from = |start: i64| key(Kind::Waiter, (&topic.0[..], unit as u32, start));
    from(end - unit.longest().as_micros() as i64)..from(end)
}

/// The run, the task and the period's number.
pub fn parse_waiter(key: &[u8]) -> Option<(RunId, u32, u32)> {
    let (_, _, _, _, run, task, number): (u32, Bytes, u32, i64, Bytes, u32, u32) = unpack(key).ok()?;
    Some((id(&run)?, task, number))
}
