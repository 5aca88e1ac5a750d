//! A task's `resources`.

use super::syntax::{At, Report, Text, keys};
use crate::resources::{MAX_GPUS, Resources, parse_cores, parse_memory};

keys! {
    /// A task goes only to a worker that has this much room, and may use no more.
    #[schemars(rename = "Resources")]
    ResourcesKeys {
        /// Cores, such as 2 or 0.5.
        cpu: At<Text>,
        /// A size, such as 4GB or 512MiB.
        memory: At<Text>,
        /// How many GPUs it has to itself.
        gpu: At<u32>,
    }
}

pub(super) fn check(keys: &ResourcesKeys, report: &mut Report) -> Resources {
    let mut read = |text: &Option<At<Text>>, parse: fn(&str) -> Result<u64, String>| {
        let text = text.as_ref()?;
        parse(text).map_err(|why| report.add(text.place, why, None)).ok()
    };
    let (millicores, memory) = (read(&keys.cpu, parse_cores), read(&keys.memory, parse_memory));
    if let Some(count) = keys.gpu.as_ref().filter(|count| u64::from(count.value) > MAX_GPUS) {
        report.add(count.place, format!("a task has at most {MAX_GPUS} GPUs"), None);
    }
    let gpus = keys.gpu.as_ref().map_or(0, |count| count.value.into());
    Resources { millicores: millicores.unwrap_or(0), memory: memory.unwrap_or(0), gpus }
}
