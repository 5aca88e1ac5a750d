//! Reports that have no token yet.

use porpoise_proto::{Outcome, Report};
use porpoise_schema::resources::format_memory;

pub(crate) fn ended(outcome: Outcome, reason: impl Into<String>) -> Report {
    Report { outcome: outcome.into(), reason: reason.into(), ..Report::default() }
}

/// The report of an attempt that was stopped before it did anything, so that no loss is counted.
pub(crate) fn not_started(outcome: Outcome, reason: impl Into<String>) -> Report {
    ended(if outcome == Outcome::Interrupted { Outcome::Returned } else { outcome }, reason)
}

/// The reason of an attempt that has passed this limit.
pub(crate) fn out_of_memory(limit: u64) -> String {
    format!("out of memory: it needed more than the {} in its `resources`", format_memory(limit))
}
