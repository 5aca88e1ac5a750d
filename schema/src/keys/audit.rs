//! The keys of the audit log. Each project's entries are one range, and an index by time covers them all.

use std::ops::Range;

use foundationdb_tuple::unpack;

use super::{Key, Kind, all, key};

/// Names a batch of entries, and orders it among the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AuditId {
    pub at: i64,
    /// It follows from what is recorded, so a commit or a restore that is repeated writes the same keys.
    pub hash: u64,
}

/// An [`AuditBatch`](crate::record::AuditBatch) that the admins of `project` may read. With an empty name, only
/// those of the install may.
pub fn audit_batch(project: &str, id: AuditId) -> Key {
    key(Kind::Audit, (project, id.at, id.hash))
}

pub fn parse_audit_batch(key: &[u8]) -> Option<(String, AuditId)> {
    unpack::<(u32, String, i64, u64)>(key).ok().map(|(_, project, at, hash)| (project, AuditId { at, hash }))
}

pub fn audit_batches() -> Range<Key> {
    all(Kind::Audit)
}

/// Holds the `project` in the key of that batch.
pub fn audit_index(id: AuditId) -> Key {
    key(Kind::AuditByTime, (id.at, id.hash))
}

pub fn parse_audit_index(key: &[u8]) -> Option<AuditId> {
    unpack::<(u32, i64, u64)>(key).ok().map(|(_, at, hash)| AuditId { at, hash })
}

pub fn audit_indexes() -> Range<Key> {
    all(Kind::AuditByTime)
}

/// Both kinds.
pub fn audit_log() -> Range<Key> {
    audit_batches().start..audit_indexes().end
}
