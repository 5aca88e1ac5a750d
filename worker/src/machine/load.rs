//! The machine's load.

use std::{io, thread};

use porpoise_proto::Load;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// Measures the machine, or the worker's control group where that is smaller.
pub(crate) struct Sampler {
    system: System,
    worker: Pid,
    cores: u32,
}

impl Sampler {
    pub fn new() -> io::Result<Self> {
        let mut system = System::new().map_err(io::Error::other)?;
        let worker = Pid::from_u32(std::process::id());
        let only_worker = ProcessesToUpdate::Some(&[worker]);
        let _ = system.refresh_processes_specifics(only_worker, false, ProcessRefreshKind::nothing());
        Ok(Self { system, worker, cores: thread::available_parallelism()?.get() as u32 })
    }

    pub fn sample(&mut self) -> Load {
        self.system.refresh_cpu_usage();
        self.system.refresh_memory();
        let (mut total, mut available) = (self.system.total_memory(), self.system.available_memory());
        if let Some(group) = self.system.process(self.worker).and_then(Process::cgroup_limits) {
            total = total.min(group.total_memory);
            // The group's own "free" counts its page cache as used, and that grows to fill any limit.
            available = available.min(total.saturating_sub(group.rss));
        }
        Load {
            cores: self.cores,
            cpu_percent: self.system.global_cpu_usage(),
            load_average: System::load_average().map_or(0.0, |average| average.one as f32),
            memory_total: total,
            memory_available: available,
        }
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
