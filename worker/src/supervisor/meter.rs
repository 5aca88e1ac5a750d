//! Looks at an attempt's processes now and then, for what they use together. Times are milliseconds.

use std::{io, time::Instant};

use porpoise_proto::Usage;
use rustix::process::getpid;

use super::protocol::Spec;
use crate::machine::{all_processes, descendants, usage};

/// The pause between two looks: the shortest, the longest, and in multiples of what a look has cost.
#[derive(Clone, Copy)]
struct Pace(u64, u64, u64);

const GUARDING: Pace = Pace(50, 500, 20);
/// Nothing else tells what a container has used.
const OF_A_CONTAINER: Pace = Pace(100, 1000, 50);
const ORDINARY: Pace = Pace(1000, 10_000, 500);

pub(super) struct Meter {
    pace: Pace,
    pub due: u64,
    limit: Option<u64>,
    /// The most that a look has found.
    pub seen: Usage,
}

impl Meter {
    pub fn new(spec: &Spec, now: u64) -> Self {
        let pace = match (spec.watched_memory, &spec.container) {
            (Some(_), _) => GUARDING,
            (None, Some(_)) => OF_A_CONTAINER,
            (None, None) => ORDINARY,
        };
        Self { pace, due: now + pace.0, limit: spec.watched_memory, seen: Usage::default() }
    }

    /// The supervisor's descendants.
    pub fn own_processes() -> io::Result<Vec<i32>> {
        Ok(descendants(&all_processes()?, getpid().as_raw_pid(), |_| true).iter().map(|it| it.pid).collect())
    }

    /// Gives the limit, if the processes that `find` gives have passed it.
    pub fn look(&mut self, now: u64, find: impl FnOnce() -> io::Result<Vec<i32>>) -> Option<u64> {
        let began = Instant::now();
        // Descriptors may have run out for a moment.
        let pids = find().unwrap_or_default();
        let mut memory: u64 = pids.iter().copied().map(usage::anonymous_memory).sum();
        // Processes that were forked share pages, which would count many times.
        if pids.len() > 1 && memory > self.seen.peak_memory {
            memory = pids.iter().copied().map(usage::proportional_memory).sum();
        }
        let cpu_us =
            pids.iter().copied().filter_map(usage::cpu_times).map(|(own, reaped)| own + reaped).sum();
        self.seen =
            Usage { cpu_us: self.seen.cpu_us.max(cpu_us), peak_memory: self.seen.peak_memory.max(memory) };
        let Pace(shortest, longest, per_cost) = self.pace;
        self.due = now + (began.elapsed().as_micros() as u64 * per_cost / 1000).clamp(shortest, longest);
        self.limit.filter(|&limit| memory > limit)
    }
}
