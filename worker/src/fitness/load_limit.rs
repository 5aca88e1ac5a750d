//! The load limit: how many attempts the machine can bear just now.

use porpoise_proto::{Credit, Load};

use crate::config::Config;

pub(crate) struct LoadLimit {
    slots: u32,
    max_load: Option<f64>,
    reserve_memory: u64,
}

impl LoadLimit {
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

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: LoadLimit = LoadLimit { slots: 8, max_load: None, reserve_memory: 300_000_000 };

    fn credit(limit: &LoadLimit, load_average: f32, megabytes: u64) -> (u32, String) {
        let load =
            Load { cores: 2, load_average, memory_available: megabytes * 1_000_000, ..Load::default() };
        let credit = limit.credit(&load);
        (credit.capacity, credit.limited_by)
    }

    #[test]
    fn a_machine_at_its_limits_offers_every_slot() {
        assert_eq!(credit(&LIMIT, 4.0, 300), (8, String::new()));
    }

    #[test]
    fn high_load_leaves_one_slot() {
        assert_eq!(credit(&LIMIT, 9.1, 300), (1, "load average 9.1 is over 4.0".into()));
    }

    #[test]
    fn short_memory_leaves_none_whatever_the_load() {
        assert_eq!(credit(&LIMIT, 9.1, 120), (0, "available memory 120 MB is under 300 MB".into()));
    }

    #[test]
    fn both_checks_can_be_turned_off() {
        let open = LoadLimit { max_load: Some(f64::INFINITY), reserve_memory: 0, ..LIMIT };
        assert_eq!(credit(&open, 500.0, 0), (8, String::new()));
    }
}
