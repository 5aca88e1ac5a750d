//! Reports that have no token yet.

use porpoise_proto::{Outcome, Report};

pub(crate) fn ended(outcome: Outcome, reason: impl Into<String>) -> Report {
    Report { outcome: outcome.into(), reason: reason.into(), ..Report::default() }
}

/// The report of an attempt that was stopped before it did anything, so that no loss is counted.
pub(crate) fn not_started(outcome: Outcome, reason: impl Into<String>) -> Report {
    ended(if outcome == Outcome::Interrupted { Outcome::Returned } else { outcome }, reason)
}
