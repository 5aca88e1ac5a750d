//! The worker's side of the dispatch protocol, as a state machine that does no I/O.

mod action;
mod state;
#[cfg(test)]
mod tests;
mod timing;

pub use action::{Action, LeaseDeadlines, Settings, Stop};
pub use state::Session;
