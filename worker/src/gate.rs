//! The load gate: how many attempts the machine can bear just now.

use std::{io, thread};

use porpoise_proto::{Credit, Load};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::Config;

pub(crate) struct Gate {
    slots: u32,
    max_load: Option<f64>,
    reserve_memory: u64,
}

impl Gate {
    pub fn new(config: &Config) -> Self {
        Self { slots: config.slots, max_load: config.max_load, reserve_memory: config.reserve_memory }
    }

    pub fn credit(&self, load: &Load) -> Credit {
        let max_load = self.max_load.unwrap_or(f64::from(load.cores) * 2.0);
        if load.memory_available < self.reserve_memory {
            let (available, reserve) = (load.memory_available / 1_000_000, self.reserve_memory / 1_000_000);
            let limited_by = format!("available memory {available} MB is under {reserve} MB");
            Credit { capacity: 0, limited_by }
        } else if f64::from(load.load_average) > max_load && self.slots > 1 {
            // The average lags by a minute, so it must not keep an idle worker idle.
            let limited_by = format!("load average {:.1} is over {max_load:.1}", load.load_average);
            Credit { capacity: 1, limited_by }
        } else {
            Credit { capacity: self.slots, limited_by: String::new() }
        }
    }
}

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

    const GATE: Gate = Gate { slots: 8, max_load: None, reserve_memory: 300_000_000 };

    fn credit(gate: &Gate, load_average: f32, megabytes: u64) -> (u32, String) {
        let load =
            Load { cores: 2, load_average, memory_available: megabytes * 1_000_000, ..Load::default() };
        let credit = gate.credit(&load);
        (credit.capacity, credit.limited_by)
    }

    #[test]
    fn a_machine_at_its_limits_offers_every_slot() {
        assert_eq!(credit(&GATE, 4.0, 300), (8, String::new()));
    }

    #[test]
    fn high_load_leaves_one_slot() {
        assert_eq!(credit(&GATE, 9.1, 300), (1, "load average 9.1 is over 4.0".into()));
    }

    #[test]
    fn short_memory_leaves_none_whatever_the_load() {
        assert_eq!(credit(&GATE, 9.1, 120), (0, "available memory 120 MB is under 300 MB".into()));
    }

    #[test]
    fn both_checks_can_be_turned_off() {
        let open = Gate { max_load: Some(f64::INFINITY), reserve_memory: 0, ..GATE };
        assert_eq!(credit(&open, 500.0, 0), (8, String::new()));
    }

    #[test]
    fn a_sample_describes_this_machine() {
        let load = Sampler::new().unwrap().sample();
        assert!(load.cores > 0 && (1..=load.memory_total).contains(&load.memory_available), "{load:?}");
    }
}
