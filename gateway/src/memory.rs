//! The memory budget that a gateway's clients share.
//!
//! Every connection and every request has an [`Account`]. The listener counts their buffers and the responses that
//! wait for a reader; code that needs more for a request calls [`reserve`] first. When the budget is spent,
//! `accounting` decides who is evicted, or the newcomer is refused.

mod accounting;
mod budget;
mod request;

pub(crate) use self::accounting::Change;
pub(crate) use self::budget::{Abort, Account, BUDGET_BYTES, Budget, Exhausted};
pub(crate) use self::request::{
    REQUEST, Reservation, admit_wait, attribute, connection, count, paced, reserve, reserve_midway,
};
