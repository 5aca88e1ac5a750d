//! A copy of some of what a transaction sees, which can be read after its commit without the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{try_join, try_join_all};

use crate::backend::{Commit, Snapshot};
use crate::data::{Direction, Key, KeyRange, Pair, Value};
use crate::error::Error;
use crate::transaction::{Transaction, split};

/// The memory of an entry besides its key and value.
const ENTRY_BYTES: usize = 64;
const MISSING: Error = Error::Busy("it is not in the excerpt");

/// Fill it inside a transaction, and read it with [`Store::read_through`](crate::Store::read_through). It leaves
/// out what it has no room for.
pub struct Excerpt {
    /// `None` for a key that is known to be absent.
    values: BTreeMap<Key, Option<Value>>,
    /// The end, by its start, of each range whose pairs are all here.
    ranges: BTreeMap<Key, Key>,
    room: usize,
}

impl Excerpt {
    pub fn new(max_bytes: usize) -> Self {
        Self { values: BTreeMap::new(), ranges: BTreeMap::new(), room: max_bytes }
    }

    /// In bytes.
    pub fn room(&self) -> usize {
        self.room
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.values.get(key)?.as_deref()
    }

    /// Takes a value that the caller has read already, or will write. Says whether there was room.
    pub fn insert(&mut self, key: Key, value: Option<Value>) -> bool {
        let fits = self.take_room(key.len() + value.as_ref().map_or(0, Vec::len));
        if fits {
            self.values.insert(key, value);
        }
        fits
    }

    /// Copies `keys`, and the first pairs of each of `ranges` up to its limit, without conflicts. It takes one round
    /// trip, or none for keys that `tx` has written.
    pub async fn copy(
        &mut self,
        tx: &Transaction,
        keys: impl IntoIterator<Item = Key>,
        ranges: Vec<(KeyRange, usize)>,
    ) -> Result<(), Error> {
        let mut stored = Vec::new();
        for key in keys {
            match tx.written(&key) {
                Some(value) => _ = self.insert(key, value),
                None => stored.push(key),
            }
        }
        let pages =
            ranges.iter().map(|(range, limit)| tx.snapshot_range(range.clone(), *limit, Direction::Forward));
        let (values, pages) = try_join(tx.snapshot_get_many(&stored), try_join_all(pages)).await?;
        stored.into_iter().zip(values).for_each(|(key, value)| _ = self.insert(key, value));
        for ((range, limit), page) in ranges.into_iter().zip(pages).filter(|((_, limit), _)| *limit > 0) {
            let (covered, _) = split(range, &page, limit, Direction::Forward);
            if page.into_iter().all(|(key, value)| self.insert(key, Some(value)))
                && !covered.is_empty()
                && self.take_room(covered.start.len() + covered.end.len())
            {
                self.ranges.insert(covered.start, covered.end);
            }
        }
        Ok(())
    }

    fn take_room(&mut self, bytes: usize) -> bool {
        self.room.checked_sub(bytes + ENTRY_BYTES).map(|left| self.room = left).is_some()
    }

    /// The key up to which all pairs from `start` on are here.
    fn covered_from<'a>(&'a self, start: &'a Key) -> &'a Key {
        let mut reached = start;
        while let Some((_, end)) =
            self.ranges.range::<Key, _>(..=reached).next_back().filter(|(_, end)| *end > reached)
        {
            reached = end;
        }
        reached
    }
}

/// It answers as its transaction would have, or else fails.
#[async_trait]
impl Snapshot for Arc<Excerpt> {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        keys.iter().map(|&key| self.values.get(key).cloned().ok_or(MISSING)).collect()
    }

    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error> {
        let end = self.covered_from(&range.start).min(&range.end);
        let present = self.values.range::<Key, _>(&range.start..end);
        let pairs = present.filter_map(|(key, value)| Some((key.clone(), value.clone()?))).take(limit);
        let pairs = Vec::from_iter(pairs);
        let is_whole = pairs.len() == limit || *end == range.end;
        if is_whole && direction == Direction::Forward { Ok(pairs) } else { Err(MISSING) }
    }

    async fn commit(self: Box<Self>, _: Commit) -> Result<(), Error> {
        Err(MISSING)
    }
}
