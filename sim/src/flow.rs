//! Random workflows. The judge reads these, and not what the product makes of their files.

use std::ops::Range;

use porpoise_schema::{
    Priority,
    workflow::{Missed, When},
};
use serde_json::{Map, Value, json};

use crate::world::Chance;

pub(crate) const GROUPS: [&str; 3] = ["default", "big", "gpu"];
pub(crate) const TASK_TYPES: [&str; 2] = ["shell", "noop"];

/// In seconds from the start of a seed.
pub(crate) const INSTANTS: [i64; 5] = [4, 8, 12, 16, 20];

/// An item's stored number has this bit, then its task's place among those with items, then its index.
const ITEM: u32 = 1 << 31;
const INDEX_BITS: u32 = 17;

#[derive(Debug)]
pub(crate) struct Flow {
    pub name: String,
    /// If it is set, the flow is scheduled for each of [`INSTANTS`].
    pub missed: Option<Missed>,
    pub stops_on_failure: bool,
    pub timeout_ms: Option<u64>,
    pub steps: Vec<Step>,
}

/// A task, and how its simulated attempts behave.
#[derive(Debug)]
pub(crate) struct Step {
    pub needs: Vec<u32>,
    pub when: When,
    pub priority: Priority,
    pub group: &'static str,
    pub task_type: &'static str,
    pub retries: u32,
    pub retry_delay_ms: u64,
    pub delay_ms: Option<u64>,
    pub at_most_once: bool,
    pub longest_ms: u64,
    pub failure_percent: u64,
    pub items: Option<Items>,
    /// In place of a worker.
    pub wait: Option<Wait>,
    /// Only of a wait.
    pub timeout_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Items {
    pub count: u32,
    pub limit: u32,
}

#[derive(Debug)]
pub(crate) enum Wait {
    /// With the answer that it will get.
    Approval(bool),
    Child(String),
}

impl Flow {
    /// It may start runs of the `earlier` flows.
    pub fn random(name: String, earlier: &[Self], chance: &Chance) -> Self {
        let (count, density) = (chance.within(1..=10) as u32, *chance.pick(&[10, 35, 70]));
        let steps = (0..count).map(|step| {
            Step::random((0..step).filter(|_| chance.percent(density)).collect(), earlier, chance)
        });
        Self {
            name,
            steps: steps.collect(),
            missed: chance.percent(20).then(|| *chance.pick(&[Missed::Skip, Missed::Latest, Missed::All])),
            stops_on_failure: chance.percent(25),
            timeout_ms: chance.percent(20).then(|| chance.within(500..=20_000)),
        }
    }

    /// A diamond over every group, which has no reason to fail.
    pub fn canary() -> Self {
        let needs = [vec![], vec![0], vec![0], vec![1, 2]];
        let steps = needs.into_iter().zip(GROUPS.into_iter().cycle());
        let steps = steps.map(|(needs, group)| Step { group, ..Step::plain(needs) }).collect();
        Self { name: "canary".into(), missed: None, stops_on_failure: false, timeout_ms: None, steps }
    }

    /// The task and the index of an item.
    pub fn item(&self, number: u32) -> Option<(u32, u32)> {
        let place = number.checked_sub(ITEM)?;
        let mut loops = (0..).zip(&self.steps).filter(|(_, step)| step.items.is_some());
        Some((loops.nth((place >> INDEX_BITS) as usize)?.0, place % (1 << INDEX_BITS)))
    }

    /// For an item, that of its task.
    pub fn step(&self, number: u32) -> &Step {
        &self.steps[self.item(number).map_or(number, |(task, _)| task) as usize]
    }

    /// The numbers of a task's items, if it is a task with items.
    pub fn items(&self, task: u32) -> Option<Range<u32>> {
        let count = self.steps.get(task as usize)?.items?.count;
        let place = self.steps[..task as usize].iter().filter(|step| step.items.is_some()).count() as u32;
        let first = ITEM + (place << INDEX_BITS);
        Some(first..first + count)
    }

    /// Its workflow file.
    pub fn source(&self) -> String {
        let tasks = self.steps.iter().zip(0..).map(|(step, index)| (task_name(index), step.source()));
        let on_failure = if self.stops_on_failure { "stop" } else { "continue" };
        let mut file = json!({"name": self.name, "on_failure": on_failure, "tasks": Map::from_iter(tasks)});
        if let Some(timeout) = self.timeout_ms {
            file["timeout"] = duration(timeout);
        }
        if let Some(missed) = self.missed {
            file["schedule"] =
                json!({"cron": "*/4 * * * * *", "end": "2030-03-17T17:47:00Z", "missed": missed});
        }
        file.to_string()
    }
}

impl Step {
    fn plain(needs: Vec<u32>) -> Self {
        Self {
            needs,
            when: When::Success,
            priority: Priority::Medium,
            group: GROUPS[0],
            task_type: TASK_TYPES[0],
            retries: 0,
            retry_delay_ms: 0,
            delay_ms: None,
            at_most_once: false,
            longest_ms: 50,
            failure_percent: 0,
            items: None,
            wait: None,
            timeout_ms: None,
        }
    }

    fn random(needs: Vec<u32>, earlier: &[Flow], chance: &Chance) -> Self {
        let wait = match chance.within(0..=99) {
            0..6 => Some(Wait::Approval(chance.percent(80))),
            6..14 if !earlier.is_empty() => Some(Wait::Child(chance.pick(earlier).name.clone())),
            _ => None,
        };
        // Each item and each retry of a child multiplies the work of a seed.
        let most = if matches!(wait, Some(Wait::Child(_))) { 2 } else { 5 };
        let is_conditional = !needs.is_empty() && chance.percent(25);
        Self {
            when: if is_conditional { *chance.pick(&[When::Always, When::Failure]) } else { When::Success },
            needs,
            priority: *chance.pick(Priority::ALL),
            group: if chance.percent(60) { GROUPS[0] } else { *chance.pick(&GROUPS) },
            task_type: TASK_TYPES[usize::from(chance.percent(25))],
            retries: (*chance.pick(&[0, 0, 1, 3])).min(most as u32 - 1),
            retry_delay_ms: *chance.pick(&[0, 0, 100, 1500]),
            delay_ms: chance.percent(15).then(|| chance.within(1..=2000)),
            at_most_once: chance.percent(20),
            longest_ms: *chance.pick(&[5, 50, 50, 500, 500, 2000, 8000]),
            failure_percent: *chance.pick(&[0, 0, 0, 10, 50]),
            items: chance
                .percent(12)
                .then(|| Items { count: chance.within(0..=most) as u32, limit: chance.within(1..=3) as u32 }),
            timeout_ms: (wait.is_some() && chance.percent(30)).then(|| chance.within(100..=5000)),
            wait,
        }
    }

    fn source(&self) -> Value {
        let mut task = json!({
            "needs": self.needs.iter().copied().map(task_name).collect::<Vec<_>>(),
            "when": match self.when {
                When::Success => "success",
                When::Failure => "failure",
                When::Always => "always",
            },
            "priority": self.priority,
            "group": self.group,
            "retry": {"times": self.retries, "delay": duration(self.retry_delay_ms)},
            "on_lost": if self.at_most_once { "fail" } else { "retry" },
        });
        match &self.wait {
            Some(Wait::Approval(_)) => task["approval"] = json!({}),
            Some(Wait::Child(name)) => task["workflow"] = json!({"name": name}),
            None => task[self.task_type] = if self.task_type == "noop" { json!({}) } else { json!("work") },
        }
        if let Some(Items { count, limit }) = self.items {
            task["for_each"] = json!({"items": format!("range({count})"), "limit": limit});
        }
        if let Some(timeout) = self.timeout_ms {
            task["timeout"] = duration(timeout);
        }
        if let Some(delay) = self.delay_ms {
            task["delay"] = duration(delay);
        }
        task
    }
}

fn task_name(index: u32) -> String {
    format!("t{index}")
}

fn duration(millis: u64) -> Value {
    format!("{millis}ms").into()
}
