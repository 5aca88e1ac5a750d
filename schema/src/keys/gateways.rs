//! The gateways that share a store. Their keys are under the format's, which a restore neither replaces nor closes.

use std::ops::Range;

use super::{Key, Kind, all, key};

/// A [`Gateway`](crate::record::Gateway), by a number that it chooses at random as it starts.
pub fn gateway(id: u64) -> Key {
    key(Kind::Format, id)
}

pub fn gateways() -> Range<Key> {
    all(Kind::Format)
}
