//! What a transaction has read from its snapshot before it was asked for.

use std::collections::HashMap;

use crate::data::{Key, KeyRange, Pair, Value};

#[derive(Default)]
pub(super) struct ReadAhead {
    pub values: HashMap<Key, Option<Value>>,
    /// The first pairs of each range, and the limit that they were read with.
    pages: HashMap<KeyRange, (Vec<Pair>, usize)>,
}

impl ReadAhead {
    /// Also keeps the values of those of `keys`, which are in `range`, that the page reaches.
    pub fn add_page(&mut self, range: KeyRange, limit: usize, page: Vec<Pair>, keys: Vec<Key>) {
        for key in keys {
            match page.binary_search_by(|(stored, _)| stored.cmp(&key)) {
                Ok(at) => _ = self.values.insert(key, Some(page[at].1.clone())),
                Err(at) if at < limit => _ = self.values.insert(key, None),
                Err(_) => {}
            }
        }
        self.pages.insert(range, (page, limit));
    }

    /// What is known of each of `keys`, unless nothing has been read ahead.
    pub fn values_of(&self, keys: &[&[u8]]) -> Option<Vec<Option<Option<Value>>>> {
        (!self.values.is_empty()).then(|| keys.iter().map(|&key| self.values.get(key).cloned()).collect())
    }

    /// The pages that lie inside `range`. No key is stored between two neighbours in a page.
    pub fn pages_in(&self, range: &KeyRange) -> impl Iterator<Item = &[Pair]> {
        let inside = self.pages.iter().filter(|(read, _)| range.start <= read.start && read.end <= range.end);
        inside.map(|(_, (pairs, _))| pairs.as_slice())
    }

    /// The first `limit` pairs of just this range, if they are known.
    pub fn page(&self, range: &KeyRange, limit: usize) -> Option<Vec<Pair>> {
        let (pairs, read) = self.pages.get(range)?;
        (limit <= *read || pairs.len() < *read).then(|| pairs.iter().take(limit).cloned().collect())
    }
}
