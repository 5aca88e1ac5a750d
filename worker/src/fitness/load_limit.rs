//! The load limit: how many attempts the machine can take just now.

use porpoise_proto::{Credit, Load};

use crate::config::Config;

pub(crate) fn allowed_credit(config: &Config, load: &Load) -> Credit {
    let max_load = config.max_load.unwrap_or(f64::from(load.cores) * 2.0);
    if load.memory_available < config.reserve_memory {
        let (available, reserve) = (load.memory_available / 1_000_000, config.reserve_memory / 1_000_000);
        let limited_by = format!("available memory {available} MB is under {reserve} MB");
        Credit { capacity: 0, limited_by }
    } else if f64::from(load.load_average) > max_load && config.slots > 1 {
        // The average lags by a minute, so it must not keep an idle worker idle.
        let limited_by = format!("load average {:.1} is over {max_load:.1}", load.load_average);
        Credit { capacity: 1, limited_by }
    } else {
        Credit { capacity: config.slots, limited_by: String::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config() -> Config {
        Config { slots: 8, reserve_memory: 300_000_000, ..Config::new(Vec::new(), String::new()) }
    }

    fn credit(config: &Config, load_average: f32, megabytes: u64) -> (u32, String) {
        let load =
            Load { cores: 2, load_average, memory_available: megabytes * 1_000_000, ..Load::default() };
        let credit = allowed_credit(config, &load);
        (credit.capacity, credit.limited_by)
    }

    #[test]
    fn a_machine_at_its_limits_offers_every_slot() {
        assert_eq!(credit(&config(), 4.0, 300), (8, String::new()));
    }

    #[test]
    fn high_load_leaves_one_slot() {
        assert_eq!(credit(&config(), 9.1, 300), (1, "load average 9.1 is over 4.0".into()));
    }

    #[test]
    fn short_memory_leaves_none_whatever_the_load() {
        assert_eq!(credit(&config(), 9.1, 120), (0, "available memory 120 MB is under 300 MB".into()));
    }

    #[test]
    fn both_checks_can_be_turned_off() {
        let open = Config { max_load: Some(f64::INFINITY), reserve_memory: 0, ..config() };
        assert_eq!(credit(&open, 500.0, 0), (8, String::new()));
    }
}
