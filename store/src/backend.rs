//! The contract that a backend implements.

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
}
