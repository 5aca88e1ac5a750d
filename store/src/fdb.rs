//! The FoundationDB backend, on API version 7.1.

mod connect;

use std::sync::Arc;

use async_trait::async_trait;
use foundationdb::options::{ConflictRangeType, MutationType, StreamingMode, TransactionOption};
use foundationdb::{Database, FdbError, RangeOption, Transaction};

pub(crate) use self::connect::connect;
pub use self::connect::stop_foundationdb;
use crate::backend::{Backend, Commit, Pipelining, Receipt, Snapshot};
use crate::data::{Direction, Key, KeyRange, Pair, Value, Write, key_after};
use crate::error::Error;

// From FoundationDB's `flow/error_definitions.h`.
const TRANSACTION_TOO_OLD: i32 = 1007;
const NOT_COMMITTED: i32 = 1020;

pub(crate) struct Fdb {
    database: Database,
    prefix: Prefix,
}

/// What all of an install's keys start with.
#[derive(Clone)]
struct Prefix(Arc<[u8]>);

impl Prefix {
    fn on(&self, key: &[u8]) -> Key {
        [&self.0, key].concat()
    }
}

// No timeout is set on a transaction: the store's retry loop drops one that takes too long, and
// dropping a future cancels it.
#[async_trait]
impl Backend for Fdb {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>, Error> {
        let transaction = self.database.create_trx().map_err(convert)?;
        // Writes are buffered above the backend, and reach this transaction only at its commit.
        transaction.set_option(TransactionOption::ReadYourWritesDisable).map_err(convert)?;
        // Otherwise one that only declares conflicts would take its version at the commit, and have none.
        let version = transaction.get_read_version().await.map_err(convert)? as u64;
        Ok(Box::new(View { transaction, prefix: self.prefix.clone(), version }))
    }

    fn pipelining(&self) -> Pipelining {
        Pipelining::Independent
    }

    async fn watch(&self, key: &[u8], seen: Option<&[u8]>) -> Result<(), Error> {
        let (transaction, key) = (self.database.create_trx().map_err(convert)?, self.prefix.on(key));
        if transaction.get(&key, true).await.map_err(convert)?.as_deref() != seen {
            return Ok(());
        }
        // A watch is relative to what its transaction reads, and is armed by the commit.
        let changed = transaction.watch(&key);
        transaction.commit().await.map_err(|error| convert(error.into()))?;
        changed.await.map_err(convert)
    }
}

struct View {
    transaction: Transaction,
    prefix: Prefix,
    version: u64,
}

// All reads are snapshot reads; the commit says what conflicts.
#[async_trait]
impl Snapshot for View {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        let reads: Vec<_> = keys.iter().map(|key| self.transaction.get(&self.prefix.on(key), true)).collect();
        // All have been sent. Waiting for the last first wakes this task about once, and not for each.
        let mut values = Vec::with_capacity(keys.len());
        for read in reads.into_iter().rev() {
            values.push(read.await.map_err(convert)?.map(|value| value.to_vec()));
        }
        values.reverse();
        Ok(values)
    }

    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error> {
        let mut rest = Some(RangeOption {
            limit: Some(limit.min(i32::MAX as usize)),
            mode: StreamingMode::WantAll,
            reverse: direction == Direction::Backward,
            ..(self.prefix.on(&range.start), self.prefix.on(&range.end)).into()
        });
        let mut pairs = Vec::new();
        // One call returns one page, whatever the limit.
        while let Some(range) = rest {
            let page = self.transaction.get_range(&range, 1, true).await.map_err(convert)?;
            pairs.extend(
                page.iter().map(|pair| (pair.key()[self.prefix.0.len()..].to_vec(), pair.value().to_vec())),
            );
            rest = range.next_range(&page);
        }
        Ok(pairs)
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), Error> {
        self.commit_after(commit, Vec::new(), Arc::default()).await
    }

    fn version(&self) -> u64 {
        self.version
    }

    async fn commit_after(
        self: Box<Self>,
        commit: Commit,
        _: Vec<Arc<Receipt>>,
        receipt: Arc<Receipt>,
    ) -> Result<(), Error> {
        let Self { transaction, prefix, .. } = *self;
        let single_keys =
            commit.read_keys.into_iter().map(|key| (key_after(&key), key)).map(|(end, start)| start..end);
        for range in single_keys.chain(commit.read_ranges) {
            let (start, end) = (prefix.on(&range.start), prefix.on(&range.end));
            transaction.add_conflict_range(&start, &end, ConflictRangeType::Read).map_err(convert)?;
        }
        for range in &commit.writes.cleared {
            transaction.clear_range(&prefix.on(&range.start), &prefix.on(&range.end));
        }
        for (key, write) in &commit.writes.keys {
            let key = prefix.on(key);
            match write {
                Write::Set(value) => transaction.set(&key, value),
                Write::Clear => transaction.clear(&key),
                Write::Add(amount) => transaction.atomic_op(&key, &amount.to_le_bytes(), MutationType::Add),
            }
        }
        let committed = transaction.commit().await.map_err(|error| convert(error.into()))?;
        // It is -1 only for a transaction without writes, and none gets here.
        receipt.land(committed.committed_version().map_err(convert)?.max(1) as u64);
        Ok(())
    }
}

fn convert(error: FdbError) -> Error {
    match error.code() {
        NOT_COMMITTED => Error::Conflict,
        TRANSACTION_TOO_OLD => Error::TooOld,
        _ if error.is_maybe_committed() => Error::Unknown,
        _ if error.is_retryable() => Error::Busy(error.message()),
        code => Error::Unavailable(format!("{} (FoundationDB error {code})", error.message())),
    }
}
