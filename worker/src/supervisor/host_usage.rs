//! Divides what a host uses among its calls.

use std::time::{Duration, Instant};

use nix::time::ClockId;
use porpoise_proto::Usage;

use crate::machine::usage::{cpu_clock, cpu_times, take_peak_memory};

/// Reading `/proc` costs more than a quick call does, so those share one reading.
const READ_EVERY: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct HostUsage {
    host: Option<(i32, ClockId)>,
    /// The processor time that earlier calls have had.
    counted_us: u64,
    /// When `/proc` was last read, and what it said of the host's children and of its memory.
    read: Option<Instant>,
    children_us: u64,
    peak_memory: u64,
}

impl HostUsage {
    pub fn handle_ready(&mut self, pid: i32) {
        self.host = cpu_clock(pid).map(|clock| (pid, clock));
    }

    /// For a call that the host has outlived. `reaped` is what the supervisor has reaped since the host's start.
    pub fn of_call(&mut self, reaped: Usage) -> Option<Usage> {
        let (pid, clock) = self.host?;
        if self.read.is_none_or(|at| at.elapsed() > READ_EVERY) {
            (self.children_us, self.peak_memory) = (cpu_times(pid)?.1, take_peak_memory(pid));
            self.read = Some(Instant::now());
        }
        let own_us = Duration::from(clock.now().ok()?).as_micros() as u64;
        let so_far =
            Usage { cpu_us: own_us + self.children_us + reaped.cpu_us, peak_memory: self.peak_memory };
        Some(self.of_last_call(so_far))
    }

    /// `whole` has all of the host's life.
    pub fn of_last_call(&mut self, whole: Usage) -> Usage {
        let earlier = std::mem::replace(&mut self.counted_us, whole.cpu_us);
        Usage { cpu_us: whole.cpu_us.saturating_sub(earlier), ..whole }
    }
}
