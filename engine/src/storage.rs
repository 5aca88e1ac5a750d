//! Typed reads and writes over the store's keys and records.
//!
//! [`Db`] runs transactions and pages through ranges. The public modules each keep one kind of record
//! and its indexes, inside their caller's transaction.

pub(crate) mod alerts;
pub(crate) mod artifacts;
pub(crate) mod assets;
pub(crate) mod audit;
pub(crate) mod backfills;
pub(crate) mod blobs;
pub(crate) mod calendars;
mod db;
mod decode;
pub(crate) mod dependents;
pub(crate) mod format;
pub(crate) mod given;
pub(crate) mod grants;
pub(crate) mod idempotency;
pub(crate) mod jobs;
pub(crate) mod logs;
pub(crate) mod names;
mod paging;
pub(crate) mod projects;
pub(crate) mod runs;
pub(crate) mod schedules;
pub(crate) mod search;
pub(crate) mod sessions;
pub(crate) mod shares;
pub(crate) mod sign_ins;
mod signals;
pub(crate) mod state;
pub(crate) mod tasks;
pub(crate) mod values;
pub(crate) mod vars;
pub(crate) mod versions;

pub(crate) use self::db::Db;
pub(crate) use self::decode::{decode, decode_optional, parse_object};
pub(crate) use self::paging::{PAGE, advance, after_key, before_key, is_empty, is_spent, page_of, take_page};
pub use self::signals::{Reading, Signal, Signals, Timer, TimerIndex};
