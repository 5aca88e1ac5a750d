//! When gateways of different releases move their store to a newer format.

use std::{collections::BTreeMap, time::Duration};

use porpoise_schema::record::{Format, Gateway};
use porpoise_schema::{api::UpgradeState, keys::Key};

/// A gateway whose heartbeats have stood still for this long has gone. A mistake costs that gateway, but no data.
pub const GATEWAY_TIMEOUT: Duration = Duration::from_secs(30);

/// Each gateway's count of heartbeats, and when it was first seen at that count.
#[derive(Default)]
pub struct Heartbeats(BTreeMap<Key, (u64, Duration)>);

impl Heartbeats {
    /// `now` is on the observer's own monotonic clock, so no two clocks are compared.
    pub fn observe(&self, gateways: &BTreeMap<Key, Gateway>, now: Duration) -> Self {
        let observed = gateways.iter().map(|(key, gateway)| {
            let unchanged = self.0.get(key).filter(|(count, _)| *count == gateway.heartbeats);
            (key.clone(), unchanged.copied().unwrap_or((gateway.heartbeats, now)))
        });
        Self(observed.collect())
    }

    pub fn expired(&self, now: Duration) -> impl Iterator<Item = &Key> {
        self.0.iter().filter(move |(_, (_, since))| now - *since >= GATEWAY_TIMEOUT).map(|(key, _)| key)
    }
}

/// Whether `gateway` should begin the migration to the format after `format`.
pub fn may_begin(format: &Format, gateway: &Gateway, live: &[Gateway]) -> bool {
    let knows_next = |gateway: &Gateway| gateway.newest_format > format.version;
    format.migrating_at.is_none()
        && knows_next(gateway)
        && (gateway.finish_to > format.version || live.iter().all(knows_next))
}

pub fn state(format: &Format, live: &[Gateway]) -> UpgradeState {
    if format.migrating_at.is_some() {
        UpgradeState::Migrating
    } else if live.iter().any(|gateway| may_begin(format, gateway, live)) {
        UpgradeState::Starting
    } else if live.iter().any(|gateway| gateway.newest_format > format.version) {
        UpgradeState::Waiting
    } else {
        UpgradeState::Current
    }
}
