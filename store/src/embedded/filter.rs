//! Filters, by which a read passes most layers without a search.
//!
//! A filter holds keys and their *stems*. A stem is a key up to its first zero byte, which ends a tuple's first text or
//! bytes. So the keys of one run, one queue or one project share a stem, and so does a range of them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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

/// Of the keys and their stems, and of the stems of the ranges that have one.
pub(super) fn probes(writes: &Writes) -> Vec<Probe> {
    let (mut probes, mut last) = (Vec::with_capacity(2 * writes.keys.len()), None);
    for key in writes.keys.keys() {
        probes.push(Probe::of(key));
        if last.is_none_or(|last| !key.starts_with(last)) {
            last = stem(key).inspect(|stem| probes.push(Probe::of(stem)));
        }
    }
    probes.extend(writes.cleared.iter().filter_map(common_stem).map(Probe::of));
    probes
}

/// A Bloom filter of one layer.
pub(super) struct Filter(Box<[u64]>);

impl Filter {
    pub(super) fn of(probes: &[Probe]) -> Self {
        let mut words = vec![0; (probes.len() / 2).next_power_of_two()];
        let mask = words.len() - 1;
        probes.iter().for_each(|probe| words[probe.word as usize & mask] |= probe.bits);
        Self(words.into())
    }

    pub(super) fn may_hold(&self, Probe { word, bits }: Probe) -> bool {
        self.0[word as usize & (self.0.len() - 1)] & bits == bits
    }
}

/// For each key or stem, a number that no layer which has it is above. So a read of what has not been written of late
/// looks at no layer at all. All snapshots share it: what later layers add only makes them look at more.
pub(super) struct Newest(Box<[AtomicU64]>);

impl Newest {
    const SLOTS: usize = 1 << 17;

    pub(super) fn new() -> Self {
        Self((0..Self::SLOTS).map(|_| AtomicU64::new(0)).collect())
    }

    /// `layer` is above all before it. A snapshot is published under a lock, after this.
    pub(super) fn add(&self, probes: &[Probe], layer: u64) {
        probes.iter().for_each(|probe| self.0[probe.word as usize % Self::SLOTS].store(layer, Relaxed));
    }

    pub(super) fn get(&self, probe: Probe) -> u64 {
        self.0[probe.word as usize % Self::SLOTS].load(Relaxed)
    }
}
