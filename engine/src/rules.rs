//! The rules of scheduling, as functions of records and the time.

mod allot;
mod decide;
pub(crate) mod items;
mod run;
pub(crate) mod schedule;
mod task;

pub(crate) use allot::allot;
pub(crate) use decide::{Decision, count_need, decide};
pub(crate) use run::{child_outcome, failure_reason, final_state, shorten, stops};
pub use task::MAX_LOSSES;
pub(crate) use task::{Event, Setting, transition};
