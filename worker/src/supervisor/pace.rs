//! Tells a slow call from one that only waits for a core. Times are milliseconds on the monotonic clock.

use procfs::{FromRead, process::Stat};

/// A call is first looked at after this, and then whenever its age has doubled.
const FIRST_LOOK: u64 = 4;
/// From this age it is slow even if it is computing.
const LONG: u64 = 64;

pub(super) struct Pace {
    host: i32,
    began: u64,
    next_age: u64,
}

impl Pace {
    pub fn new(host: i32, now: u64) -> Self {
        Self { host, began: now, next_age: FIRST_LOOK }
    }

    pub fn deadline(&self) -> u64 {
        self.began + self.next_age
    }

    /// For a call that had not replied a moment ago.
    pub fn is_slow(&mut self, now: u64) -> bool {
        if now < self.deadline() {
            return false;
        }
        let is_long = self.next_age >= LONG;
        self.next_age *= 2;
        is_long || Stat::from_file(format!("/proc/{}/stat", self.host)).is_ok_and(|stat| stat.state != 'R')
    }
}
