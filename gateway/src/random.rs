use std::time::Duration;

use parking_lot::Mutex;
use porpoise_schema::RunId;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// How often, on average, whoever waits on a watch reads again in case the watch was lost.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// A node's random choices. They follow from one seed, so that a simulation can repeat them.
pub(crate) struct Random {
    generator: Mutex<Xoshiro256PlusPlus>,
    last_run: Mutex<Option<RunId>>,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { generator: Xoshiro256PlusPlus::seed_from_u64(seed).into(), last_run: None.into() }
    }

    pub fn shard(&self) -> u32 {
        self.generator.lock().random()
    }

    pub fn epoch(&self) -> u64 {
        self.generator.lock().random()
    }

    /// It sorts after all the earlier ones.
    pub fn run_id(&self, wall: i64) -> RunId {
        let mut last = self.last_run.lock();
        let id = RunId::after(*last, (wall / 1000).unsigned_abs(), self.generator.lock().random());
        *last.insert(id)
    }

    /// Jittered, so that gateways do not all read at once.
    pub fn poll_interval(&self) -> Duration {
        POLL_INTERVAL.mul_f64(self.generator.lock().random_range(0.75..1.25))
    }
}
