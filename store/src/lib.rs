//! An ordered, transactional key-value store in FoundationDB's shape.
//!
//! Callers see a [`Store`] and its [`Transaction`]s. Those hold everything that must be the same on
//! every backend: the limits, reading one's own writes, conflict ranges and the retry loop. A
//! [`Backend`] supplies only snapshots, commits and watches.
//!
//! 1. `data`, `error`, `stats`: plain values
//! 2. `backend`, `history`, `watches`: the contract with its limits, and what backends in this process share
//! 3. `embedded`, `fdb`, `memory`: the backends
//! 4. `transaction`, `mode`: one try of a transaction, and the key that every try checks
//! 5. `excerpt`: a part of what a transaction saw, kept for after its commit
//! 6. `store`, `pipeline`, `copier`, `outage_tests`: the handle with its retry loop, overlapping transactions, and consistent copies
//! 7. `released`: deprecated names

mod backend;
mod copier;
mod data;
mod embedded;
mod error;
mod excerpt;
#[cfg(feature = "fdb")]
mod fdb;
mod history;
mod memory;
mod mode;
#[cfg(test)]
mod outage_tests;
mod pipeline;
mod released;
mod stats;
mod store;
mod transaction;
mod watches;

pub use backend::{
    Backend, Commit, MAX_AGE, MAX_KEY_BYTES, MAX_PREFIX_BYTES, MAX_TRANSACTION_BYTES, MAX_VALUE_BYTES,
    Pipelining, Receipt, Snapshot,
};
pub use copier::{Change, Copier};
pub use data::{Direction, Key, KeyRange, Pair, Value, Write, Writes, counter, key_after};
pub use embedded::{Loss, Repair};
pub use error::{Error, TransactError};
pub use excerpt::Excerpt;
#[cfg(feature = "fdb")]
pub use fdb::stop_foundationdb;
pub use memory::{Faults, Landed, Memory};
pub use mode::Mode;
pub use pipeline::{Committing, Pipeline};
pub use released::*;
pub use stats::Stats;
pub use store::{Store, TRANSACTION_TIMEOUT, timed_out};
pub use transaction::Transaction;
