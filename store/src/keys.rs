//! Keys, values and ranges.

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
