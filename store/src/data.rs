//! Keys, values, ranges, and a transaction's writes to them.

use std::collections::BTreeMap;

pub type Key = Vec<u8>;
pub type Value = Vec<u8>;
pub type Pair = (Key, Value);
pub type KeyRange = std::ops::Range<Key>;

/// The first key that sorts after `key`.
pub fn key_after(key: &[u8]) -> Key {
    [key, &[0]].concat()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// Appends two strings, each after its length.
pub(crate) fn pack(list: &mut Value, start: &[u8], end: &[u8]) {
    for key in [start, end] {
        list.extend((key.len() as u32).to_be_bytes());
        list.extend(key);
    }
}

/// Takes one of the strings that [`pack`] has added.
pub(crate) fn take_packed(list: &mut &[u8]) -> Option<Vec<u8>> {
    let (length, rest) = list.split_first_chunk()?;
    let (key, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    *list = rest;
    Some(key.to_vec())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Set(Value),
    Clear,
    /// Adds to a little-endian 64-bit counter without reading it.
    Add(i64),
}

/// Reads a value as [`Write::Add`] does: cut or padded to 8 bytes, and 0 if absent.
pub fn counter(value: Option<&[u8]>) -> i64 {
    let mut bytes = [0; 8];
    bytes.iter_mut().zip(value.unwrap_or_default()).for_each(|(to, from)| *to = *from);
    i64::from_le_bytes(bytes)
}

impl Write {
    /// What a key that held `old` holds after this write.
    pub fn apply(&self, old: Option<&[u8]>) -> Option<Value> {
        match self {
            Self::Set(value) => Some(value.clone()),
            Self::Clear => None,
            Self::Add(amount) => Some(counter(old).wrapping_add(*amount).to_le_bytes().to_vec()),
        }
    }
}

/// Writes folded so that applying `cleared` first and `keys` second gives their combined effect.
#[derive(Clone, Debug, Default)]
pub struct Writes {
    pub cleared: Vec<KeyRange>,
    pub keys: BTreeMap<Key, Write>,
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.cleared.is_empty() && self.keys.is_empty()
    }

    pub(crate) fn push(&mut self, key: Key, write: Write) {
        let earlier = matches!(write, Write::Add(_)).then(|| self.keys.get(&key)).flatten();
        let folded = match (&write, earlier) {
            (Write::Add(more), Some(Write::Add(earlier))) => Write::Add(earlier.wrapping_add(*more)),
            (Write::Add(_), Some(earlier)) => {
                write.apply(earlier.apply(None).as_deref()).map_or(Write::Clear, Write::Set)
            }
            _ => write,
        };
        self.keys.insert(key, folded);
    }

    pub(crate) fn clear_range(&mut self, range: KeyRange) {
        self.keys.extract_if(range.clone(), |_, _| true).for_each(drop);
        self.cleared.push(range);
    }

    /// Replaces the clears of neighbours in `page` by a range, which leaves what is set between them.
    pub(crate) fn merge_clears(&mut self, page: &[Pair]) {
        let series = page.split(|(key, _)| self.keys.get(key) != Some(&Write::Clear));
        for neighbours in Vec::from_iter(series) {
            if let [(first, _), .., (last, _)] = neighbours {
                neighbours.iter().for_each(|(key, _)| drop(self.keys.remove(key)));
                self.cleared.push(first.clone()..key_after(last));
            }
        }
    }

    fn clears(&self, key: &[u8]) -> bool {
        self.cleared.iter().any(|range| range.start.as_slice() <= key && key < range.end.as_slice())
    }

    /// What `key` holds after these writes, if it held `stored` before.
    pub(crate) fn overlay(&self, key: &[u8], stored: Option<Value>) -> Option<Value> {
        let stored = stored.filter(|_| !self.clears(key));
        match self.keys.get(key) {
            Some(write) => write.apply(stored.as_deref()),
            None => stored,
        }
    }

    /// The same for a page, which is all that `covered` held.
    pub(crate) fn overlay_page(
        &self,
        page: Vec<Pair>,
        covered: &KeyRange,
        direction: Direction,
    ) -> Vec<Pair> {
        if !self.touches(covered) {
            return page;
        }
        let mut merged: BTreeMap<Key, Option<Value>> =
            self.keys.range(covered.clone()).map(|(key, _)| (key.clone(), None)).collect();
        merged.extend(page.into_iter().map(|(key, value)| (key, Some(value))));
        let pairs = merged
            .into_iter()
            .filter_map(|(key, stored)| self.overlay(&key, stored).map(|value| (key, value)));
        match direction {
            Direction::Forward => pairs.collect(),
            Direction::Backward => pairs.rev().collect(),
        }
    }

    /// How many single keys of `range` it clears.
    pub(crate) fn count_cleared(&self, range: &KeyRange) -> usize {
        self.keys
            .range::<Key, _>(&range.start..&range.end)
            .filter(|(_, write)| **write == Write::Clear)
            .count()
    }

    /// Whether the value of `key` after these writes does not depend on what it held before.
    pub(crate) fn decides(&self, key: &[u8]) -> bool {
        matches!(self.keys.get(key), Some(Write::Set(_) | Write::Clear)) || self.clears(key)
    }

    pub(crate) fn touches_key(&self, key: &[u8]) -> bool {
        self.keys.contains_key(key) || self.clears(key)
    }

    pub(crate) fn touches(&self, range: &KeyRange) -> bool {
        self.keys.range::<Key, _>(&range.start..&range.end).next().is_some()
            || self.cleared.iter().any(|cleared| cleared.start < range.end && range.start < cleared.end)
    }
}
