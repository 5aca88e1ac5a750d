//! The seeded generator. The order of its draws decides how a seed plays.

use std::{ops::RangeInclusive, time::Duration};

use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

pub(crate) struct Rng(Mutex<Xoshiro256PlusPlus>);

impl Rng {
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new(Xoshiro256PlusPlus::seed_from_u64(seed)))
    }

    pub fn seed(&self) -> u64 {
        self.0.lock().random()
    }

    pub fn within(&self, range: RangeInclusive<u64>) -> u64 {
        self.0.lock().random_range(range)
    }

    pub fn percent(&self, percent: u64) -> bool {
        self.within(0..=99) < percent
    }

    pub fn pick<'a, T>(&self, choices: &'a [T]) -> &'a T {
        &choices[self.within(0..=choices.len() as u64 - 1) as usize]
    }

    /// In whole milliseconds, which is as fine as tokio's timers go.
    pub fn up_to(&self, longest: Duration) -> Duration {
        Duration::from_millis(self.within(0..=longest.as_millis() as u64))
    }
}
