//! The contract that a backend implements.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;

use crate::data::{Direction, Key, KeyRange, Pair, Value, Writes};
use crate::error::Error;

// FoundationDB's limits, enforced on every backend so that what passes on a laptop passes on a cluster.
pub const MAX_KEY_BYTES: usize = 10_000 - MAX_PREFIX_BYTES;
pub const MAX_VALUE_BYTES: usize = 100_000;
pub const MAX_TRANSACTION_BYTES: usize = 10_000_000;
pub const MAX_AGE: Duration = Duration::from_secs(5);

/// What a backend may put before each key.
pub const MAX_PREFIX_BYTES: usize = 32;

/// What a transaction asks for at its end.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// Keys, and ranges, that nobody may have written since the snapshot.
    pub read_keys: Vec<Key>,
    pub read_ranges: Vec<KeyRange>,
    pub writes: Writes,
    /// On a full disk it may have the space that is held back, and so it should free more than it takes.
    pub may_use_reserve: bool,
}

impl Commit {
    pub(crate) fn conflicts_with(&self, writes: &Writes) -> bool {
        self.read_keys.iter().any(|key| writes.touches_key(key))
            || self.read_ranges.iter().any(|range| writes.touches(range))
    }
}

/// What a backend can do for a [`Pipeline`](crate::Pipeline).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipelining {
    /// A transaction begins once the last is durable.
    None,
    /// It tells versions. A transaction may read while the last commits, but must not depend on what that writes.
    Independent,
    /// It also heeds the `after` of [`Snapshot::commit_after`], so transactions may depend on each other and share a sync.
    Ordered,
}

/// Where a backend records the version of a commit.
#[derive(Debug, Default)]
pub struct Receipt(AtomicU64);

impl Receipt {
    const FAILED: u64 = u64::MAX;

    /// `version` is above 0.
    pub fn land(&self, version: u64) {
        self.0.fetch_max(version, SeqCst);
    }

    /// It is final, even if the commit has landed or does later.
    pub(crate) fn fail(&self) {
        self.0.store(Self::FAILED, SeqCst);
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.0.load(SeqCst) == Self::FAILED
    }

    pub(crate) fn version(&self) -> Option<u64> {
        Some(self.0.load(SeqCst)).filter(|version| !matches!(*version, 0 | Self::FAILED))
    }
}

#[async_trait]
pub trait Backend: Send + Sync {
    /// A view that holds every commit acknowledged before this call, and nothing that a crash could
    /// still undo.
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>, Error>;

    /// Returns once `key` holds something other than `seen`. It may return sooner, and it may miss a
    /// value that changes and changes back.
    async fn watch(&self, key: &[u8], seen: Option<&[u8]>) -> Result<(), Error>;

    /// Whether other processes can have it open too.
    fn is_shared(&self) -> bool {
        true
    }

    fn pipelining(&self) -> Pipelining {
        Pipelining::None
    }

    /// Why commits are being refused, if the backend knows without trying one. A backend that can say so
    /// must have snapshots that last as long as they are held.
    fn health(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Returns once it can never be written again.
    async fn failed(&self) -> Error {
        std::future::pending().await
    }
}

#[async_trait]
pub trait Snapshot: Send + Sync {
    /// The values of `keys`, in their order, read in parallel.
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error>;

    /// The first `limit` pairs of a non-empty range. Fewer means that the range has no more.
    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error>;

    /// Applies all of the writes or none. After `Ok` they survive any crash. After
    /// [`Error::Unknown`], or if the future is dropped, they may have been applied or may be later.
    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), Error>;

    /// It holds exactly the commits up to this version. A backend without [`Pipelining`] need not say.
    fn version(&self) -> u64 {
        u64::MAX
    }

    /// As [`Self::commit`], and gives its version to `receipt` before it returns `Ok`.
    ///
    /// An [ordered](Pipelining::Ordered) backend does that before any snapshot holds it. It takes commits in the order of
    /// their first polls, and refuses this one unless all of `after` have landed. What those wrote is no conflict.
    async fn commit_after(
        self: Box<Self>,
        commit: Commit,
        _after: Vec<Arc<Receipt>>,
        receipt: Arc<Receipt>,
    ) -> Result<(), Error> {
        self.commit(commit).await.inspect(|()| receipt.land(1))
    }
}
