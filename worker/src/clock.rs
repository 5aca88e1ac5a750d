//! The machine's monotonic clock. Unlike an `Instant`, a reading can be passed to another process.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub(crate) fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().expect("the monotonic clock is never negative")
}

/// Whole milliseconds, rounded down so that a deadline is never late.
pub(crate) fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
