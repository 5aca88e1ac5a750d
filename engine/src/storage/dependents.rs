//! The subscriptions and the waiter keys of dependents.

use porpoise_schema::keys::{self, Key, Topic};
use porpoise_schema::record::{Period, Subscriptions};
use porpoise_schema::{RunId, workflow::Upstream};
use prost::Message;

/// A damaged record subscribes to everything: publishing too much is harmless, and too little leaves dependents waiting.
pub(crate) fn decode_subscriptions(stored: &[u8]) -> Subscriptions {
    Subscriptions::decode(stored).unwrap_or_else(|_| Subscriptions { all: true, ..Subscriptions::default() })
}

/// A period waits for a success, and for the end of a run, which may fail it.
pub(crate) fn waiter_keys(id: RunId, task: u32, upstreams: &[Upstream], period: &Period) -> [Key; 2] {
    let upstream = &upstreams[period.upstream as usize];
    [Topic::success(&upstream.workflow, &upstream.task), Topic::end(&upstream.workflow)]
        .map(|topic| keys::waiter(topic, upstream.window.each, period.start, id, task, period.number))
}
