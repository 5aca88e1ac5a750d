//! The machine's load.

use std::{fs, io, thread};

use porpoise_proto::Load;
use procfs::{Current, CurrentSI, KernelStats, LoadAverage};

use super::{cgroup, usage::labelled_bytes};

/// Measures the machine, or the worker's control group where that is smaller.
pub(crate) struct Sampler {
    last: Load,
    /// The processors' busy and idle ticks since boot, at the last sample.
    ticks: (u64, u64),
}

impl Sampler {
    pub fn new() -> io::Result<Self> {
        let cores = thread::available_parallelism()?.get() as u32;
        Ok(Self { last: Load { cores, ..Load::default() }, ticks: (0, 0) })
    }

    /// A figure that cannot be read, as when descriptors run out, keeps its last value.
    pub fn sample(&mut self) -> Load {
        let load = &mut self.last;
        if let Ok(KernelStats { total: cpu, .. }) = KernelStats::current() {
            // A guest's time is counted in `user` and `nice` too.
            let more: u64 = [cpu.irq, cpu.softirq, cpu.steal].iter().flatten().sum();
            let ticks = (cpu.user + cpu.nice + cpu.system + more, cpu.idle + cpu.iowait.unwrap_or(0));
            let (busy, idle) = (ticks.0.saturating_sub(self.ticks.0), ticks.1.saturating_sub(self.ticks.1));
            (load.cpu_percent, self.ticks) = (100.0 * busy as f32 / (busy + idle).max(1) as f32, ticks);
        }
        load.load_average = LoadAverage::current().map_or(load.load_average, |average| average.one);
        let meminfo = fs::read_to_string("/proc/meminfo").unwrap_or_default();
        if let Some((mem_total, available)) =
            labelled_bytes(&meminfo, "MemTotal:").zip(labelled_bytes(&meminfo, "MemAvailable:"))
        {
            let (total, unused) = match cgroup::memory().filter(|&(limit, _)| limit <= mem_total) {
                // The group's own usage counts its page cache, which grows to fill any limit.
                Some((limit, anonymous)) => (limit, limit.saturating_sub(anonymous)),
                None => (mem_total, available),
            };
            (load.memory_total, load.memory_available) = (total, available.min(unused));
        }
        *load
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_describes_this_machine() {
        let load = Sampler::new().unwrap().sample();
        assert!(load.cores > 0 && (1..=load.memory_total).contains(&load.memory_available), "{load:?}");
    }
}
