//! What the worker has for tasks with `resources`, and what is free of that.
//!
//! The gateway claims no more than fits. But an attempt may outlive its session, so the worker keeps count too.

use std::{env, fs, sync::Arc};

use porpoise_proto::Load;
use porpoise_schema::resources::Resources;
use tokio::sync::watch;

use crate::{config::Config, machine::TaskGroups};

pub(super) const GPUS_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

pub(crate) struct Room {
    pub total: Resources,
    /// The error says why memory is only watched.
    pub groups: Result<Arc<TaskGroups>, String>,
    free: watch::Sender<Free>,
}

struct Free {
    amount: Resources,
    gpus: Vec<String>,
}

/// What one attempt holds, until this is dropped.
pub(super) struct Grant {
    pub amount: Resources,
    pub gpus: Vec<String>,
    free: watch::Sender<Free>,
}

impl Room {
    pub fn new(config: &Config, machine: Load) -> Self {
        let gpus = config.gpus.clone().unwrap_or_else(machines_gpus);
        let total = Resources {
            millicores: config.millicores.unwrap_or(u64::from(machine.cores) * 1000),
            memory: config.memory.unwrap_or(machine.memory_total),
            gpus: gpus.len() as u64,
        };
        Self { total, groups: TaskGroups::claim(), free: watch::Sender::new(Free { amount: total, gpus }) }
    }

    /// Waits until so much is free. An error says why it never will be.
    pub(super) async fn take(&self, amount: Resources) -> Result<Grant, String> {
        if !amount.fits(self.total) {
            let has = self.total.describe(amount.minus(self.total));
            return Err(format!("it asks for {amount}, and its worker has {has}"));
        }
        let (mut changes, mut gpus) = (self.free.subscribe(), Vec::new());
        let mut take = |free: &mut Free| {
            let fits = amount.fits(free.amount);
            if fits {
                (free.amount, gpus) =
                    (free.amount.minus(amount), free.gpus.drain(..amount.gpus as usize).collect());
            }
            fits
        };
        while !self.free.send_if_modified(&mut take) {
            changes.changed().await.expect("the sender is in `self`");
        }
        Ok(Grant { amount, gpus, free: self.free.clone() })
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.free.send_modify(|free| {
            free.amount = free.amount.plus(self.amount);
            free.gpus.append(&mut self.gpus);
        });
    }
}

/// Those that the worker was given itself, or else NVIDIA's devices. CUDA numbers the ones that it sees from 0, and
/// stops at a name that is empty or negative.
fn machines_gpus() -> Vec<String> {
    if let Ok(given) = env::var(GPUS_VARIABLE) {
        let names = given.split(',').map(str::trim);
        return names.take_while(|it| it.starts_with(char::is_alphanumeric)).map(str::to_owned).collect();
    }
    let is_gpu = |name: &str| name.strip_prefix("nvidia").is_some_and(|number| number.parse::<u32>().is_ok());
    let devices = fs::read_dir("/dev").into_iter().flatten().flatten();
    (0..devices.filter(|it| it.file_name().to_str().is_some_and(is_gpu)).count())
        .map(|it| it.to_string())
        .collect()
}
