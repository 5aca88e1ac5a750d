//! How many tasks the worker can take: fewer under load, and none while a fault of its own makes it unfit.

mod fault;
mod load_limit;
pub(crate) mod probe;
mod state;

pub(crate) use fault::{AttemptError, Fault, Need, is_shortage};
pub(crate) use load_limit::allowed_credit;
pub(crate) use state::{CHECK_EVERY, Fitness};
