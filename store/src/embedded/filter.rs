//! Bloom filters, by which a read passes most layers without a search.
//!
//! A filter holds keys and their *stems*. A stem is a key up to its first zero byte, which ends a tuple's first text or
//! bytes. So the keys of one run, one queue or one project share a stem, and so does a range of them.

use twox_hash::XxHash3_128;

use crate::data::{KeyRange, Writes};

/// Where a key or a stem is in any filter.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    word: u32,
    bits: u64,
}

impl Probe {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let hash = XxHash3_128::oneshot(bytes) as u64;
        let bits = [0, 6, 12, 18].into_iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63));
        Self { word: (hash >> 32) as u32, bits }
    }
}

pub(super) fn stem(key: &[u8]) -> Option<&[u8]> {
    key.iter().position(|&byte| byte == 0).map(|zero| &key[..=zero])
}

/// The stem that all its keys have, if they have the same.
pub(super) fn common_stem(range: &KeyRange) -> Option<&[u8]> {
    stem(&range.start).filter(|stem| range.end.starts_with(stem))
}

pub(super) struct Filter(Box<[u64]>);

impl Filter {
    /// Of the keys and their stems, and of the stems of the ranges that have one.
    pub(super) fn of(writes: &Writes) -> Self {
        let mut filter = Self(vec![0; (writes.keys.len() + writes.cleared.len()).next_power_of_two()].into());
        let mut last = None;
        for key in writes.keys.keys() {
            filter.add(key);
            if last.is_none_or(|last| !key.starts_with(last)) {
                last = stem(key).inspect(|stem| filter.add(stem));
            }
        }
        writes.cleared.iter().filter_map(common_stem).for_each(|stem| filter.add(stem));
        filter
    }

    fn add(&mut self, bytes: &[u8]) {
        let Probe { word, bits } = Probe::of(bytes);
        self.0[word as usize & (self.0.len() - 1)] |= bits;
    }

    pub(super) fn may_hold(&self, Probe { word, bits }: Probe) -> bool {
        self.0[word as usize & (self.0.len() - 1)] & bits == bits
    }
}
