//! The rules of scheduling, as pure functions of records and the time.

pub(crate) mod abandon;
pub(crate) mod allot;
pub(crate) mod approval;
pub(crate) mod backfill;
pub(crate) mod backlog;
pub(crate) mod clocks;
pub(crate) mod dependent;
pub(crate) mod items;
pub(crate) mod job;
pub(crate) mod join;
pub(crate) mod loosening;
pub(crate) mod person;
pub(crate) mod reason;
pub(crate) mod restrictions;
pub(crate) mod retry;
pub(crate) mod run;
pub(crate) mod schedule;
pub(crate) mod scope;
pub(crate) mod semaphore;
pub(crate) mod shards;
pub(crate) mod share;
pub(crate) mod start;
pub(crate) mod task;
pub(crate) mod turns;
pub(crate) mod upgrade;
pub(crate) mod values;
