//! An ordered, transactional key-value store in FoundationDB's shape.
//!
//! Callers see a [`Store`] and its [`Transaction`]s. Those hold everything that must be the same on
//! every backend: the limits, reading one's own writes, conflict ranges and the retry loop. A
//! [`Backend`] supplies only snapshots, commits and watches.

mod backend;
mod copier;
mod embedded;
mod error;
#[cfg(feature = "fdb")]
mod fdb;
mod frozen;
mod history;
mod journal;
mod memory;
mod mode;
mod stats;
mod store;
mod transaction;
mod watches;
mod writes;

pub use backend::{Backend, Commit, Direction, Key, KeyRange, Pair, Snapshot, Value, key_after};
pub use copier::{Change, Copier};
pub use embedded::{Loss, Repair};
pub use error::{Error, TransactError};
#[cfg(feature = "fdb")]
pub use fdb::stop_foundationdb;
pub use memory::{Faults, Landed, Memory};
pub use mode::Mode;
pub use stats::Stats;
pub use store::{PATIENCE, Store};
pub use transaction::{
    MAX_AGE, MAX_KEY_BYTES, MAX_PREFIX_BYTES, MAX_TRANSACTION_BYTES, MAX_VALUE_BYTES, Transaction,
};
pub use writes::{Write, Writes, counter};
