//! A consistent copy of a store that is being written, made of transactions of ordinary length.
//!
//! It copies every key in pages, and then copies again what the journal names, until one transaction
//! can read all that is left. The copy is the store as that transaction saw it.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

use crate::data::{Direction, Key, KeyRange, Pair, Value, key_after};
use crate::mode::{HOLDER_COMMITS, Mode, RESERVED, journal};
use crate::{backend::Snapshot, error::Error, store::Store, transaction::Transaction};

const KEYS_PER_READ: usize = 128;
const ENTRIES_PER_ROUND: usize = 1024;
/// A transaction reads no more once it has this much, or is this old.
const PAGE_BYTES: usize = 1 << 20;
const LAST_PAGE_BYTES: usize = 16 << 20;
const PAGE_AGE: Duration = Duration::from_secs(2);
/// Catching up may take this long, and this many times as long as the first copy took.
const CATCH_UP: Duration = Duration::from_secs(300);
const CATCH_UP_FACTOR: u32 = 10;

/// Applied in order to an empty store, a copier's changes give the copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Set(Key, Value),
    Clear(Key),
    ClearRange(KeyRange),
}

/// Call [`Self::next_page`] until it returns `None`, and then [`Store::release`], after an error too.
pub struct Copier {
    store: Store,
    unread: Unread,
    began: Instant,
    give_up_at: Option<Instant>,
    is_complete: bool,
    /// Read in place of a store that cannot be written, and so has no journal.
    snapshot: Option<Box<dyn Snapshot>>,
}

#[derive(Clone)]
struct Unread {
    keys: Vec<Key>,
    ranges: Vec<KeyRange>,
}

impl Copier {
    /// Starts the journal. Returns `None` if another holds the store's mode. A store that cannot be written, as on a
    /// full disk, is copied from one snapshot instead.
    pub async fn begin(store: &Store, holder: u64) -> Result<Option<Self>, Error> {
        let claimed = match store.health() {
            Ok(()) => Self::claim(store, holder).await,
            Err(error) => Err(error),
        };
        let snapshot = match claimed {
            Ok(true) => None,
            Err(_) if store.health().is_err() => Some(store.snapshot().await?),
            refused => return refused.map(|_| None),
        };
        let (store, everything) = (store.held_by(holder), Key::new()..vec![RESERVED]);
        let unread = Unread { keys: Vec::new(), ranges: vec![everything] };
        Ok(Some(Self {
            store,
            unread,
            began: Instant::now(),
            give_up_at: None,
            is_complete: false,
            snapshot,
        }))
    }

    async fn claim(store: &Store, holder: u64) -> Result<bool, Error> {
        let claim = store.transact(|tx| async move {
            let current = Mode::read(&tx).await?.holder();
            if current.is_none() {
                Mode::Journal { holder }.write(&tx);
            }
            Ok::<_, Error>(current.is_none_or(|current| current == holder))
        });
        claim.await
    }

    /// Moves [`Mode::holder_commits`], to show that the copier of `holder` is still there.
    pub async fn renew(store: &Store, holder: u64) -> Result<(), Error> {
        let count = |tx: Transaction| async move {
            tx.add(HOLDER_COMMITS.to_vec(), 1);
            Ok(())
        };
        store.held_by(holder).transact(count).await
    }

    pub async fn next_page(&mut self) -> Result<Option<Vec<Change>>, Error> {
        if let Some(snapshot) = &self.snapshot {
            let Some(range) = self.unread.ranges.pop() else { return Ok(None) };
            let pairs = snapshot.range(&range, KEYS_PER_READ, Direction::Forward).await?;
            self.unread.ranges.extend(rest_of(range, &pairs));
            return Ok(Some(pairs.into_iter().map(|(key, value)| Change::Set(key, value)).collect()));
        }
        if self.is_complete {
            return Ok(None);
        }
        if self.unread.is_empty() {
            return self.catch_up().await.map(Some);
        }
        let unread = &self.unread;
        let page = self.store.transact(|tx| async move { unread.clone().read(&tx, PAGE_BYTES).await });
        let (changes, rest) = page.await?;
        self.unread = rest;
        Ok(Some(changes))
    }

    async fn catch_up(&mut self) -> Result<Vec<Change>, Error> {
        let allowed = CATCH_UP + self.began.elapsed() * CATCH_UP_FACTOR;
        if Instant::now() > *self.give_up_at.get_or_insert(Instant::now() + allowed) {
            return Err(Error::Unavailable("it is written faster than the backup is read".into()));
        }
        let round = self.store.transact(|tx| async move {
            let entries =
                tx.snapshot_range(journal::entries(), ENTRIES_PER_ROUND, Direction::Forward).await?;
            let mut last = None;
            if entries.len() < ENTRIES_PER_ROUND {
                let (changes, rest) = Unread::named_by(&entries)?.read(&tx, LAST_PAGE_BYTES).await?;
                last = rest.is_empty().then_some(changes);
            }
            Ok::<_, Error>((entries, last))
        });
        let (entries, last) = round.await?;
        let named = Unread::named_by(&entries)?;
        let mut changes: Vec<_> = named.ranges.iter().cloned().map(Change::ClearRange).collect();
        if let Some(last) = last {
            changes.extend(last);
            self.is_complete = true;
            return Ok(changes);
        }
        // Dropped before their keys are read: a write in between is either seen or recorded again.
        let entries = &entries;
        let forget = self.store.transact(|tx| async move {
            entries.iter().for_each(|(key, _)| tx.clear(key.clone()));
            Ok::<_, Error>(())
        });
        forget.await?;
        self.unread = named;
        Ok(changes)
    }
}

fn rest_of(range: KeyRange, read: &[Pair]) -> Option<KeyRange> {
    read.get(KEYS_PER_READ - 1).map(|(last, _)| key_after(last)..range.end)
}

impl Unread {
    fn named_by(entries: &[Pair]) -> Result<Self, Error> {
        let (mut keys, mut ranges) = (BTreeSet::new(), BTreeSet::new());
        for (_, entry) in entries {
            for KeyRange { start, end } in journal::unpack(entry)? {
                if end.is_empty() {
                    keys.insert(start);
                } else {
                    ranges.insert((start, end.min(vec![RESERVED])));
                }
            }
        }
        let ranges = ranges.into_iter().map(|(start, end)| start..end).collect();
        Ok(Self { keys: keys.into_iter().collect(), ranges })
    }

    fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.ranges.is_empty()
    }

    /// About `budget` bytes of it, and the rest.
    async fn read(mut self, tx: &Transaction, budget: usize) -> Result<(Vec<Change>, Self), Error> {
        let (mut changes, mut bytes) = (Vec::new(), 0);
        while !self.is_empty() && bytes < budget && tx.age() < PAGE_AGE {
            let read: Vec<(Key, Option<Value>)> = if let Some(range) = self.ranges.pop() {
                let pairs = tx.snapshot_range(range.clone(), KEYS_PER_READ, Direction::Forward).await?;
                self.ranges.extend(rest_of(range, &pairs));
                pairs.into_iter().map(|(key, value)| (key, Some(value))).collect()
            } else {
                let keys = self.keys.split_off(self.keys.len().saturating_sub(KEYS_PER_READ));
                let values = tx.snapshot_get_many(&keys).await?;
                keys.into_iter().zip(values).collect()
            };
            for (key, value) in read {
                bytes += key.len() + value.as_ref().map_or(0, Vec::len);
                changes.push(match value {
                    Some(value) => Change::Set(key, value),
                    None => Change::Clear(key),
                });
            }
        }
        Ok((changes, self))
    }
}
