//! The rules of scheduling, as functions of records and the time.

mod abandon;
pub(crate) mod again;
mod allot;
pub(crate) mod backfill;
mod decide;
pub(crate) mod dependent;
pub(crate) mod items;
mod run;
pub(crate) mod schedule;
mod task;

pub(crate) use abandon::{GIVEN_UP, abandoned, abandoned_task};
pub(crate) use allot::allot;
pub(crate) use decide::{Decision, count_need, decide};
pub(crate) use run::{
    child_outcome, displaced, failure_reason, final_state, live_state, pauses, shorten, stops, with_handler,
};
pub use task::MAX_LOSSES;
pub(crate) use task::{Event, Setting, is_at_pool, mark, reset, transition, unmarkable};
