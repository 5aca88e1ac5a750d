//! The gateway's time.

use std::sync::Arc;

use parking_lot::Mutex;
use porpoise_engine::Now;
use tokio::time::Instant;

/// After a step of the wall clock, the steady clock makes up one part in this many of the time that passes.
const SLEW: i64 = 100;

#[derive(Clone)]
pub struct Clock {
    wall: Arc<dyn Fn() -> i64 + Send + Sync>,
    started: Instant,
    /// The monotonic and the steady time of the last reading.
    last: Arc<Mutex<(i64, i64)>>,
}

impl Clock {
    pub fn system() -> Self {
        Self::new(|| jiff::Timestamp::now().as_microsecond())
    }

    /// `wall` gives microseconds since 1970.
    pub fn new(wall: impl Fn() -> i64 + Send + Sync + 'static) -> Self {
        Self { last: Arc::new(Mutex::new((0, wall()))), started: Instant::now(), wall: Arc::new(wall) }
    }

    /// The wall clock.
    pub(crate) fn timestamp(&self) -> jiff::Timestamp {
        jiff::Timestamp::from_microsecond(self.now().wall).unwrap_or(jiff::Timestamp::MAX)
    }

    pub fn now(&self) -> Now {
        let mut last = self.last.lock();
        let (wall, monotonic) = ((self.wall)(), self.started.elapsed().as_micros() as i64);
        *last = (monotonic, advance(last.1, monotonic - last.0, wall));
        Now { wall, steady: last.1 }
    }
}

/// Moves the steady clock on by `elapsed`, and a little towards `wall`. A stepped clock therefore
/// changes no delay by more than 1%, and gateways whose wall clocks agree come to agree too.
fn advance(steady: i64, elapsed: i64, wall: i64) -> i64 {
    let plain = steady + elapsed;
    plain + (wall - plain).clamp(-elapsed / SLEW, elapsed / SLEW)
}

#[cfg(test)]
mod tests {
    use super::advance;

    #[test]
    fn a_step_of_the_wall_clock_is_made_up_slowly() {
        assert_eq!(advance(5_000, 1_000, 6_000), 6_000);
        assert_eq!(advance(5_000, 1_000, 9_000_000), 6_010);
        assert_eq!(advance(5_000, 1_000, -9_000_000), 5_990);
        assert_eq!(advance(5_000, 1_000, 6_004), 6_004);
    }
}
