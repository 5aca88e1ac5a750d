//! The keys of channels, alert rules and the outbox. A channel or a rule is given by its stored name.

use std::ops::Range;

use foundationdb_tuple::{Bytes, unpack};

use super::{Key, Kind, Part, all, all_in, key, named, run_part, under};
use crate::{Project, RunId};

/// A [`Channel`](crate::record::Channel).
pub fn channel(name: &str) -> Key {
    named(Kind::Channel, name)
}

pub fn channels() -> Range<Key> {
    all(Kind::Channel)
}

pub fn channels_in(project: &Project) -> Range<Key> {
    all_in(Kind::Channel, project)
}

/// A [`Sending`](crate::record::Sending).
pub fn sending(channel: &str) -> Key {
    key(Kind::ChannelPart, (channel, 0))
}

/// A counter of the alerts in a channel's outbox.
pub fn outbox_size(channel: &str) -> Key {
    key(Kind::ChannelPart, (channel, 1))
}

/// A counter of those that found it full.
pub fn outbox_overflow(channel: &str) -> Key {
    key(Kind::ChannelPart, (channel, 2))
}

/// All three.
pub fn channel_parts(channel: &str) -> Range<Key> {
    under(key(Kind::ChannelPart, channel))
}

/// An [`Alert`](crate::record::Alert) that is still to be sent. Ids sort by age.
pub fn outbox_entry(channel: &str, id: &[u8]) -> Key {
    key(Kind::Outbox, (channel, id))
}

pub fn outbox(channel: &str) -> Range<Key> {
    under(key(Kind::Outbox, channel))
}

pub fn outboxes() -> Range<Key> {
    all(Kind::Outbox)
}

/// The channel and the id.
pub fn parse_outbox_entry(key: &[u8]) -> Option<(String, Vec<u8>)> {
    unpack::<(u32, String, Bytes)>(key).ok().map(|parts| (parts.1, parts.2.to_vec()))
}

/// A counter that moves when an alert joins any outbox.
pub fn alert_signal() -> Key {
    key(Kind::Signal, 7)
}

/// An [`AlertRule`](crate::record::AlertRule).
pub fn alert_rule(name: &str) -> Key {
    named(Kind::AlertRule, name)
}

pub fn alert_rules() -> Range<Key> {
    all(Kind::AlertRule)
}

pub fn alert_rules_in(project: &Project) -> Range<Key> {
    all_in(Kind::AlertRule, project)
}

/// For a workflow whose last run to succeed or fail has failed, the time of that, as a counter is written.
pub fn failing(workflow: &str) -> Key {
    key(Kind::Failing, workflow)
}

/// An empty entry for each channel that has been told that a generation of a run is stuck.
pub fn stuck(run: RunId, generation: u32, channel: &str) -> Key {
    run_part(run, Part::Stuck, (generation, channel))
}
