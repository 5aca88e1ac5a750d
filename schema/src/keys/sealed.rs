//! The keys of [`Sealed`](crate::record::Sealed) chunks. They are apart from their runs, so that a change of
//! the key that encrypts them reads nothing else.

use std::ops::Range;

use foundationdb_tuple::{Bytes, pack, unpack};

use super::{Key, Kind, Part, all, key, under};
use crate::RunId;

/// What the keys of one value's chunks start with.
pub struct Sealed(Key);

impl Sealed {
    pub fn params(run: RunId) -> Self {
        Self::new(run, Part::Params, 0, 0)
    }

    pub fn outputs(run: RunId, task: u32) -> Self {
        Self::new(run, Part::Outputs, task, 0)
    }

    /// The page of [`items`](super::items) that ends with item `last`.
    pub fn items(run: RunId, task: u32, last: u32) -> Self {
        Self::new(run, Part::Items, task, last)
    }

    fn new(run: RunId, part: Part, task: u32, number: u32) -> Self {
        Self(key(Kind::Sealed, (&run.0[..], part as u32, task, number)))
    }

    pub fn chunk(&self, index: u32) -> Key {
        [&self.0[..], &pack(&index)].concat()
    }

    pub fn chunks(self) -> Range<Key> {
        under(self.0)
    }

    /// The chunks of this value and of those after it, up to `end`.
    pub fn until(self, end: Self) -> Range<Key> {
        self.0..end.0
    }
}

/// The task that a chunk belongs to.
pub fn parse_sealed(key: &[u8]) -> Option<u32> {
    unpack::<(u32, Bytes, u32, u32, u32, u32)>(key).ok().map(|parts| parts.3)
}

pub fn sealed_of(run: RunId) -> Range<Key> {
    under(key(Kind::Sealed, &run.0[..]))
}

pub fn all_sealed() -> Range<Key> {
    all(Kind::Sealed)
}
