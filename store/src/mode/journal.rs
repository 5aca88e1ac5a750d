//! The record of which keys and ranges were written while a copy is being taken.
//!
//! An entry lists some of one commit's writes and is keyed by its own hash, so that writers need no
//! counter and no randomness to stay out of each other's way.

use sha2::{Digest, Sha256};

use super::RESERVED;
use crate::data::{KeyRange, Value, Write, Writes, pack, take_packed};
use crate::error::Error;

const PREFIX: [u8; 2] = [RESERVED, 2];
/// An entry is closed once it is this large.
const ENTRY_BYTES: usize = 8 << 10;

pub(crate) fn entries() -> KeyRange {
    PREFIX.to_vec()..vec![RESERVED, PREFIX[1] + 1]
}

/// Adds to `writes` the entries that name them. A single key is listed with an empty end.
pub(crate) fn record(writes: &mut Writes) {
    let keys = writes.keys.keys().map(|key| (&key[..], &[][..]));
    let ranges = writes.cleared.iter().map(|range| (&range.start[..], &range.end[..]));
    let mut entries: Vec<Value> = Vec::new();
    for (start, end) in keys.chain(ranges).filter(|(start, _)| *start < &[RESERVED][..]) {
        let mut entry = entries.pop_if(|entry| entry.len() < ENTRY_BYTES).unwrap_or_default();
        pack(&mut entry, start, end);
        entries.push(entry);
    }
    for entry in entries {
        writes.push([&PREFIX[..], &Sha256::digest(&entry)[..]].concat(), Write::Set(entry));
    }
}

pub(crate) fn unpack(mut list: &[u8]) -> Result<Vec<KeyRange>, Error> {
    let mut ranges = Vec::new();
    while !list.is_empty() {
        ranges.push(take_packed(&mut list).ok_or_else(damaged)?..take_packed(&mut list).ok_or_else(damaged)?);
    }
    Ok(ranges)
}

pub(crate) fn damaged() -> Error {
    Error::Unavailable("its record of a backup or restore is damaged".into())
}
