//! Time, in microseconds since 1970. The engine reads no clock: its caller does.

use std::time::Duration;

use jiff::Timestamp;

/// A reading of the gateway's two clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// For what people read.
    pub wall: i64,
    /// For timers. It follows the wall clock but never jumps, so that a delay keeps its length.
    pub steady: i64,
}

impl Now {
    pub fn after(self, delay: Duration) -> Self {
        let delay = i64::try_from(delay.as_micros()).unwrap_or(i64::MAX);
        Self { wall: self.wall.saturating_add(delay), steady: self.steady.saturating_add(delay) }
    }
}

pub(crate) fn timestamp(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX)
}

/// How long after `earlier` `later` is, or zero.
pub(crate) fn between(earlier: i64, later: i64) -> Duration {
    Duration::from_micros(later.saturating_sub(earlier).try_into().unwrap_or(0))
}

pub(crate) fn before(now: i64, span: Duration) -> i64 {
    now.saturating_sub(span.as_micros().try_into().unwrap_or(i64::MAX))
}
