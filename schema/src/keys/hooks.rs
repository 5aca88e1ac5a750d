//! The keys of webhooks.

use std::ops::Range;

use super::{Key, Kind, key, under};
use crate::{Digest, RunId};

/// The [`Idempotency`](crate::record::Idempotency) of a delivery, by the hash of its sender's id for it.
/// No key that a client gives can be the same.
pub fn delivered(workflow: &str, id: Digest) -> Key {
    key(Kind::Idempotency, (workflow, &id.0[..]))
}

/// A [`Delivery`](crate::record::Delivery), under the id that its run has or would have had.
pub fn delivery(workflow: &str, id: RunId) -> Key {
    key(Kind::Delivery, (workflow, &id.0[..]))
}

pub fn deliveries(workflow: &str) -> Range<Key> {
    under(key(Kind::Delivery, workflow))
}
