//! The keys of the audit log.

use std::ops::Range;

use super::{Key, Kind, all, key};
use crate::Digest;

/// An [`AuditEntry`](crate::record::AuditEntry), by its time and its own hash.
pub fn audit_entry(at: i64, entry: Digest) -> Key {
    key(Kind::Audit, (at, &entry.0[..8]))
}

pub fn audit_entries() -> Range<Key> {
    all(Kind::Audit)
}
