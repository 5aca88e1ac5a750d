//! One try of a transaction: a snapshot, the writes on top of it, and what they depend on.

mod ahead;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::{try_join, try_join_all};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::ahead::ReadAhead;
use crate::backend::{Commit, MAX_AGE, MAX_KEY_BYTES, MAX_TRANSACTION_BYTES, MAX_VALUE_BYTES, Snapshot};
use crate::data::{Direction, Key, KeyRange, Pair, Value, Write, key_after};
use crate::{error::Error, stats::Stats};

/// FoundationDB counts its own bookkeeping for each mutation and conflict range towards the size of
/// a transaction. This covers that and a key prefix.
const OVERHEAD_BYTES: usize = 120;

/// FoundationDB advises against more than a million bytes of keys, values and conflict ranges. Half of that leaves room
/// for the item that passes the mark, and for what a transaction writes as it ends.
const LARGE_BYTES: usize = 500_000;

/// Reads see one consistent snapshot and this transaction's own writes. A plain read makes the commit
/// fail if someone else has since written what was read; a `snapshot_` read does not. Writes are
/// buffered until the commit, and one past a limit fails the commit.
pub struct Transaction(Arc<Shared>);

struct Shared {
    snapshot: Box<dyn Snapshot>,
    began: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    commit: Commit,
    /// Of keys, values and conflict ranges.
    bytes: usize,
    /// Mutations and conflict ranges.
    entries: usize,
    keys_read: u64,
    refused: Option<Error>,
    ahead: ReadAhead,
    /// Keys to conflict on, each with the guard that may stand for it.
    guarded: Vec<(Key, Key)>,
}

impl State {
    fn count(&mut self, bytes: usize, entries: usize) {
        self.bytes += bytes;
        self.entries += entries;
    }

    fn size(&self) -> usize {
        self.bytes + self.entries * OVERHEAD_BYTES
    }

    fn check(&mut self, what: &'static str, size: usize, limit: usize) {
        if size > limit {
            self.refused.get_or_insert(Error::TooLarge { what, size, limit });
        }
    }
}

impl Transaction {
    /// Two handles: one for the body, and one that commits once the body has dropped its own.
    pub(crate) fn begin(snapshot: Box<dyn Snapshot>, may_use_reserve: bool) -> (Self, Self) {
        let state = State { commit: Commit { may_use_reserve, ..Commit::default() }, ..State::default() };
        let shared = Arc::new(Shared { snapshot, began: Instant::now(), state: Mutex::new(state) });
        (Self(shared.clone()), Self(shared))
    }

    fn snapshot(&self) -> Result<&dyn Snapshot, Error> {
        if self.0.began.elapsed() > MAX_AGE { Err(Error::TooOld) } else { Ok(&*self.0.snapshot) }
    }

    pub async fn get(&self, key: &[u8]) -> Result<Option<Value>, Error> {
        let value = self.snapshot_get(key).await?;
        if !self.0.state.lock().commit.writes.decides(key) {
            self.conflict_on(key.to_vec());
        }
        Ok(value)
    }

    pub async fn snapshot_get(&self, key: &[u8]) -> Result<Option<Value>, Error> {
        Ok(self.snapshot_get_many(&[key]).await?.pop().flatten())
    }

    /// The values of `keys`, in their order, in one round trip.
    pub async fn snapshot_get_many(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Value>>, Error> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let keys: Vec<&[u8]> = keys.iter().map(AsRef::as_ref).collect();
        let stored = self.stored_values(&keys).await?;
        let writes = &self.0.state.lock().commit.writes;
        Ok(keys.iter().zip(stored).map(|(key, value)| writes.overlay(key, value)).collect())
    }

    async fn stored_values(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        let snapshot = self.snapshot()?;
        let known = self.0.state.lock().ahead.values_of(keys);
        let Some(known) = known else { return self.read(snapshot, keys).await };
        let missing =
            Vec::from_iter(keys.iter().zip(&known).filter_map(|(&key, it)| it.is_none().then_some(key)));
        let mut read =
            if missing.is_empty() { Vec::new() } else { self.read(snapshot, &missing).await? }.into_iter();
        Ok(known.into_iter().map(|known| known.or_else(|| read.next()).flatten()).collect())
    }

    async fn read(&self, snapshot: &dyn Snapshot, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        self.0.state.lock().keys_read += keys.len() as u64;
        snapshot.get(keys).await
    }

    /// For the one key that its snapshot reads and conflicts on by itself, so that neither is done or counted again.
    pub(crate) async fn get_implied(&self, key: &[u8]) -> Result<Option<Value>, Error> {
        let stored = self.snapshot()?.get(&[key]).await?.pop().flatten();
        Ok(self.0.state.lock().commit.writes.overlay(key, stored))
    }

    /// The value of `key`, if this transaction's own writes decide it.
    pub(crate) fn written(&self, key: &[u8]) -> Option<Option<Value>> {
        let writes = &self.0.state.lock().commit.writes;
        writes.decides(key).then(|| writes.overlay(key, None))
    }

    /// As [`Self::snapshot_range`], and conflicts on as much of the range as the answer covers.
    pub async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        direction: Direction,
    ) -> Result<Vec<Pair>, Error> {
        let pairs = self.snapshot_range(range.clone(), limit, direction).await?;
        if limit > 0 {
            self.conflict_on_range(split(range, &pairs, limit, direction).0);
        }
        Ok(pairs)
    }

    /// The first `limit` pairs of the range. Fewer means that it has no more.
    pub async fn snapshot_range(
        &self,
        mut range: KeyRange,
        limit: usize,
        direction: Direction,
    ) -> Result<Vec<Pair>, Error> {
        let mut pairs = Vec::new();
        // Own writes can hide stored pairs, so one page is not always enough.
        while pairs.len() < limit && !range.is_empty() {
            let page = self.stored_page(&range, limit, direction).await?;
            let covered;
            (covered, range) = split(range, &page, limit, direction);
            pairs.extend(self.0.state.lock().commit.writes.overlay_page(page, &covered, direction));
        }
        pairs.truncate(limit);
        Ok(pairs)
    }

    async fn stored_page(
        &self,
        range: &KeyRange,
        limit: usize,
        direction: Direction,
    ) -> Result<Vec<Pair>, Error> {
        let snapshot = self.snapshot()?;
        if let Some(page) =
            self.0.state.lock().ahead.page(range, limit).filter(|_| direction == Direction::Forward)
        {
            return Ok(page);
        }
        let page = snapshot.range(range, limit, direction).await?;
        self.0.state.lock().keys_read += page.len().max(1) as u64;
        Ok(page)
    }

    /// Reads `keys`, and the first pairs of each of `ranges` up to its limit, in one round trip. Later reads of those keys,
    /// and of just those ranges, then take none. A key inside one of the ranges is read only as a part of that.
    /// It causes no conflict.
    pub async fn read_ahead(
        &self,
        mut keys: BTreeSet<Key>,
        mut ranges: Vec<(KeyRange, usize)>,
    ) -> Result<(), Error> {
        ranges.retain(|(range, limit)| !range.is_empty() && *limit > 0);
        let inside = Vec::from_iter(
            ranges.iter().map(|(range, _)| Vec::from_iter(keys.extract_if(range.clone(), |_| true))),
        );
        let borrowed = Vec::from_iter(keys.iter().map(Vec::as_slice));
        let pages = ranges.iter().map(|(range, limit)| self.stored_page(range, *limit, Direction::Forward));
        let (values, pages) = try_join(self.stored_values(&borrowed), try_join_all(pages)).await?;
        let ahead = &mut self.0.state.lock().ahead;
        ahead.values.extend(keys.into_iter().zip(values));
        for (((range, limit), page), keys) in ranges.into_iter().zip(pages).zip(inside) {
            ahead.add_page(range, limit, page, keys);
        }
        Ok(())
    }

    /// Makes the commit fail if someone else has written `key` since the snapshot.
    pub fn conflict_on(&self, key: Key) {
        let mut state = self.0.state.lock();
        state.count(2 * key.len(), 1);
        state.commit.read_keys.push(key);
    }

    /// As [`Self::conflict_on`], for a key that one transaction of a [`Pipeline`](crate::Pipeline) after another rewrites.
    /// Whoever else writes `key` must clear `guard` too, since a conflict on that may be all that this gets.
    pub fn conflict_on_guarded(&self, key: Key, guard: Key) {
        let mut state = self.0.state.lock();
        state.count(2 * key.len().max(guard.len()), 1);
        state.guarded.push((key, guard));
    }

    /// Lets its guard stand for each key that `is_rewritten`, and says whether there is one.
    pub(crate) fn use_guards(&self, is_rewritten: impl Fn(&[u8]) -> bool) -> bool {
        let State { guarded, commit, .. } = &mut *self.0.state.lock();
        let is_any = guarded.iter().any(|(key, _)| is_rewritten(key));
        commit
            .read_keys
            .extend(guarded.drain(..).map(|(key, guard)| if is_rewritten(&key) { guard } else { key }));
        is_any
    }

    pub(crate) fn with_commit<T>(&self, look: impl FnOnce(&Commit) -> T) -> T {
        look(&self.0.state.lock().commit)
    }

    pub fn conflict_on_range(&self, range: KeyRange) {
        if !range.is_empty() {
            let mut state = self.0.state.lock();
            state.count(range.start.len() + range.end.len(), 1);
            state.commit.read_ranges.push(range);
        }
    }

    pub fn set(&self, key: Key, value: Value) {
        self.write(key, value.len(), Write::Set(value));
    }

    pub fn clear(&self, key: Key) {
        self.write(key, 0, Write::Clear);
    }

    /// Adds to a [`counter`](crate::counter) without reading it, so adders never conflict.
    pub fn add(&self, key: Key, amount: i64) {
        self.write(key, size_of::<i64>(), Write::Add(amount));
    }

    fn write(&self, key: Key, value_bytes: usize, write: Write) {
        let mut state = self.0.state.lock();
        state.check("key", key.len(), MAX_KEY_BYTES);
        state.check("value", value_bytes, MAX_VALUE_BYTES);
        // The key counts once as written and twice as the ends of its conflict range.
        state.count(3 * key.len() + value_bytes, 2);
        state.commit.writes.push(key, write);
    }

    pub fn clear_range(&self, range: KeyRange) {
        if !range.is_empty() {
            let mut state = self.0.state.lock();
            state.count(2 * (range.start.len() + range.end.len()), 2);
            state.commit.writes.clear_range(range);
        }
    }

    /// Sends the clears of keys that were [read ahead](Self::read_ahead) as neighbours, inside `range`, as one mutation.
    /// FoundationDB looks up the next stored key for each. Whoever adds a key to `range` must write something that this
    /// transaction conflicts on, or that key may be cleared too.
    pub fn merge_clears(&self, range: &KeyRange) {
        let State { ahead, commit, .. } = &mut *self.0.state.lock();
        ahead.pages_in(range).for_each(|page| commit.writes.merge_clears(page));
    }

    pub fn age(&self) -> Duration {
        self.0.began.elapsed()
    }

    /// The size so far, as [`MAX_TRANSACTION_BYTES`] counts it.
    pub fn size(&self) -> usize {
        self.0.state.lock().size()
    }

    /// Whether work that can be left to another transaction should be.
    pub fn is_large(&self) -> bool {
        self.0.state.lock().bytes > LARGE_BYTES
    }

    /// Returns how long the commit took, if there was anything to write.
    pub(crate) async fn commit(self, stats: &Mutex<Stats>) -> Result<Option<Duration>, Error> {
        self.use_guards(|_| false);
        let shared = Arc::into_inner(self.0).expect("a transaction does not outlive its body");
        let mut state = shared.state.into_inner();
        stats.lock().keys_read += state.keys_read;
        if state.commit.writes.is_empty() {
            return Ok(None);
        }
        let size = state.size();
        state.check("transaction", size, MAX_TRANSACTION_BYTES);
        if let Some(error) = state.refused {
            return Err(error);
        }
        if shared.began.elapsed() > MAX_AGE {
            return Err(Error::TooOld);
        }
        let written = state.commit.writes.keys.len() + state.commit.writes.cleared.len();
        let sent = Instant::now();
        let result = shared.snapshot.commit(state.commit).await;
        let mut stats = stats.lock();
        match result {
            Ok(()) => {
                stats.commits += 1;
                stats.keys_written += written as u64;
                stats.bytes_committed += size as u64;
            }
            Err(Error::Conflict) => stats.conflicts += 1,
            Err(_) => {}
        }
        result.map(|()| Some(sent.elapsed()))
    }
}

/// Splits a range into the part that a page read from it covers, and the rest.
pub(crate) fn split(
    range: KeyRange,
    page: &[Pair],
    limit: usize,
    direction: Direction,
) -> (KeyRange, KeyRange) {
    match (page.last().filter(|_| page.len() == limit), direction) {
        (None, _) => (range, KeyRange::default()),
        (Some((last, _)), Direction::Forward) => (range.start..key_after(last), key_after(last)..range.end),
        (Some((last, _)), Direction::Backward) => (last.clone()..range.end, range.start..last.clone()),
    }
}
