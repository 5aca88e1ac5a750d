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

/// In microseconds since 1970, for spans.
pub(crate) fn wall() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as i64)
}
