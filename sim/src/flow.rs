//! Random workflows. The judge reads these, and not what the product makes of their files.

use porpoise_schema::{Priority, workflow::When};
use serde_json::{Map, Value, json};

use crate::world::Chance;

pub(crate) const GROUPS: [&str; 3] = ["default", "big", "gpu"];
pub(crate) const TASK_TYPES: [&str; 2] = ["shell", "noop"];

#[derive(Debug)]
pub(crate) struct Flow {
    pub name: String,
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
}

impl Flow {
    pub fn random(name: String, chance: &Chance) -> Self {
        let (count, density) = (chance.within(1..=10) as u32, *chance.pick(&[10, 35, 70]));
        let steps = (0..count)
            .map(|step| Step::random((0..step).filter(|_| chance.percent(density)).collect(), chance));
        Self {
            name,
            steps: steps.collect(),
            stops_on_failure: chance.percent(25),
            timeout_ms: chance.percent(20).then(|| chance.within(500..=20_000)),
        }
    }

    /// A diamond over every group, which has no reason to fail.
    pub fn canary() -> Self {
        let needs = [vec![], vec![0], vec![0], vec![1, 2]];
        let steps = needs.into_iter().zip(GROUPS.into_iter().cycle());
        let steps = steps.map(|(needs, group)| Step { group, ..Step::plain(needs) }).collect();
        Self { name: "canary".into(), stops_on_failure: false, timeout_ms: None, steps }
    }

    /// Its workflow file.
    pub fn source(&self) -> String {
        let tasks = self.steps.iter().zip(0..).map(|(step, index)| (task_name(index), step.source()));
        let on_failure = if self.stops_on_failure { "stop" } else { "continue" };
        let mut file = json!({"name": self.name, "on_failure": on_failure, "tasks": Map::from_iter(tasks)});
        if let Some(timeout) = self.timeout_ms {
            file["timeout"] = duration(timeout);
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
        }
    }

    fn random(needs: Vec<u32>, chance: &Chance) -> Self {
        let is_conditional = !needs.is_empty() && chance.percent(25);
        Self {
            when: if is_conditional { *chance.pick(&[When::Always, When::Failure]) } else { When::Success },
            needs,
            priority: *chance.pick(Priority::ALL),
            group: if chance.percent(60) { GROUPS[0] } else { *chance.pick(&GROUPS) },
            task_type: TASK_TYPES[usize::from(chance.percent(25))],
            retries: *chance.pick(&[0, 0, 1, 3]),
            retry_delay_ms: *chance.pick(&[0, 0, 100, 1500]),
            delay_ms: chance.percent(15).then(|| chance.within(1..=2000)),
            at_most_once: chance.percent(20),
            longest_ms: *chance.pick(&[5, 50, 50, 500, 500, 2000, 8000]),
            failure_percent: *chance.pick(&[0, 0, 0, 10, 50]),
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
        task[self.task_type] = if self.task_type == "noop" { json!({}) } else { json!("work") };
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
