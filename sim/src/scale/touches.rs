//! Which gateways read and write each key, and how often.

use std::collections::{BTreeMap, HashMap};
use std::{cmp::Reverse, time::Duration};

use parking_lot::Mutex;
use porpoise_schema::keys::{self, Key};
use porpoise_schema::workflow::DEFAULT_GROUP;

#[derive(Clone, Copy)]
pub(super) enum Touch {
    Read,
    Write,
}

/// A key, or the start of a range, that every gateway touches. All of that goes to one team of storage processes.
#[derive(Debug)]
pub struct SharedKey {
    pub name: String,
    pub reads_a_second: f64,
    pub writes_a_second: f64,
}

#[derive(Default)]
pub(super) struct Touches(Mutex<HashMap<Key, Counts>>);

#[derive(Default)]
struct Counts {
    /// A bit for each.
    gateways: u64,
    by_touch: [u32; 2],
}

impl Touches {
    pub fn note<'k>(&self, gateway: usize, touch: Touch, keys: impl Iterator<Item = &'k [u8]>) {
        let mut all = self.0.lock();
        for key in keys {
            let counts = all.entry(key.to_vec()).or_default();
            counts.gateways |= 1 << gateway;
            counts.by_touch[touch as usize] += 1;
        }
    }

    pub fn forget(&self) {
        self.0.lock().clear();
    }

    /// The busiest first.
    pub fn shared_by(&self, gateways: usize, workflow: &str, during: Duration) -> Vec<SharedKey> {
        let all = self.0.lock();
        let mut by_name = BTreeMap::<_, [u32; 2]>::new();
        for (key, counts) in all.iter().filter(|(_, it)| it.gateways.count_ones() as usize == gateways) {
            let sums = by_name.entry(name(key, workflow)).or_default();
            sums.iter_mut().zip(counts.by_touch).for_each(|(sum, count)| *sum += count);
        }
        let mut shared = Vec::from_iter(by_name);
        shared.sort_by_key(|(_, counts)| Reverse(counts.iter().sum::<u32>()));
        let describe = |(name, counts): (String, [u32; 2])| {
            let [reads_a_second, writes_a_second] = counts.map(|it| f64::from(it) / during.as_secs_f64());
            SharedKey { name, reads_a_second, writes_a_second }
        };
        shared.into_iter().map(describe).collect()
    }
}

fn name(key: &[u8], workflow: &str) -> String {
    if keys::ready(DEFAULT_GROUP).contains(&key.to_vec()) {
        return "the heads of the group's queues".into();
    }
    let known = [
        (vec![0xfe, 0], "the store's format and mode"),
        (keys::sharing(), "whether there are projects"),
        (keys::workflow(workflow), "the workflow's latest version"),
        (keys::subscriptions(workflow), "the dependents of the workflow"),
        (keys::version_runs(workflow, 1), "the count of its version's runs"),
        (keys::ended_runs(workflow), "the count of its ended runs"),
        (keys::queue_depth(DEFAULT_GROUP), "the depth of the group's queues"),
        (keys::ready_signal(), "the signal that tasks are queued"),
        (keys::timer_signal(), "the signal that a timer is set"),
        (keys::timers().start, "the first timer"),
        (keys::worker_signal(), "the signal that a worker has come"),
        (keys::workers().start, "the list of workers"),
        (keys::claimed_group(DEFAULT_GROUP), "whether a project claims the group"),
    ];
    known
        .into_iter()
        .find(|(known, _)| known == key)
        .map_or_else(|| key.escape_ascii().to_string(), |it| it.1.into())
}
