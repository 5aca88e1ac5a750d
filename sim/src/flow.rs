//! Random workflows. The judge reads these, and not what the product makes of their files.

mod source;

use std::ops::Range;

use porpoise_schema::{
    Priority,
    workflow::{Missed, Occasion, When, WhenFull},
};

use crate::world::Chance;

pub(crate) const GROUPS: [&str; 3] = ["default", "big", "gpu"];
pub(crate) const TASK_TYPES: [&str; 2] = ["shell", "noop"];

/// In seconds from the start of a seed.
pub(crate) const INSTANTS: [i64; 5] = [4, 8, 12, 16, 20];

/// An item's stored number has this bit, then its task's place among those with items, then its index.
const ITEM: u32 = 1 << 31;
const INDEX_BITS: u32 = 17;
/// A handler's stored number is this and that of its occasion.
const HANDLER: u32 = ITEM - 16;

/// All flows share one pool.
pub(crate) const POOL: &str = "shared";

#[derive(Debug, Default)]
pub(crate) struct Flow {
    pub name: String,
    /// If it is set, the flow is scheduled for each of [`INSTANTS`].
    pub missed: Option<Missed>,
    pub stops_on_failure: bool,
    pub timeout_ms: Option<u64>,
    pub deadline_ms: Option<u64>,
    pub concurrency: Option<(u32, WhenFull)>,
    pub steps: Vec<Step>,
    pub handlers: Vec<(Occasion, Step)>,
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
    pub pooled: bool,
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
    /// On a flow or one of its tasks, today. It always has a timeout.
    Dependent {
        upstream: (String, Option<u32>),
        fails: bool,
    },
}

impl Flow {
    /// It may start runs of the `earlier` flows, and depend on them.
    pub fn random(name: String, earlier: &[Self], chance: &Chance) -> Self {
        let (count, density) = (chance.within(1..=10) as u32, *chance.pick(&[10, 35, 70]));
        let steps = (0..count).map(|step| {
            Step::random((0..step).filter(|_| chance.percent(density)).collect(), earlier, chance)
        });
        let deadline_ms = chance.percent(25).then(|| chance.within(100..=10_000));
        let occasions = Occasion::ALL.into_iter().filter(|&it| it != Occasion::Late || deadline_ms.is_some());
        let handler = || Step {
            failure_percent: 20,
            longest_ms: 500,
            priority: Priority::Highest,
            ..Step::plain(Vec::new())
        };
        let policies = [WhenFull::Wait, WhenFull::Wait, WhenFull::Skip, WhenFull::Replace, WhenFull::Latest];
        Self {
            name,
            steps: steps.collect(),
            deadline_ms,
            handlers: occasions
                .filter(|_| chance.percent(35))
                .map(|occasion| (occasion, handler()))
                .collect(),
            concurrency: chance.percent(30).then(|| (chance.within(1..=3) as u32, *chance.pick(&policies))),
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
        Self { name: "canary".into(), steps, ..Self::default() }
    }

    /// The task and the index of an item.
    pub fn item(&self, number: u32) -> Option<(u32, u32)> {
        let place = number.checked_sub(ITEM)?;
        let mut loops = (0..).zip(&self.steps).filter(|(_, step)| step.items.is_some());
        Some((loops.nth((place >> INDEX_BITS) as usize)?.0, place % (1 << INDEX_BITS)))
    }

    /// For an item, that of its task.
    pub fn step(&self, number: u32) -> &Step {
        match self.handler(number) {
            Some((_, handler)) => handler,
            None => &self.steps[self.item(number).map_or(number, |(task, _)| task) as usize],
        }
    }

    pub fn handler(&self, number: u32) -> Option<&(Occasion, Step)> {
        self.handlers.iter().find(|(occasion, _)| handler_number(*occasion) == number)
    }

    /// The numbers of a task's items, if it is a task with items.
    pub fn items(&self, task: u32) -> Option<Range<u32>> {
        let count = self.steps.get(task as usize)?.items?.count;
        let place = self.steps[..task as usize].iter().filter(|step| step.items.is_some()).count() as u32;
        let first = ITEM + (place << INDEX_BITS);
        Some(first..first + count)
    }
}

pub(crate) fn handler_number(occasion: Occasion) -> u32 {
    HANDLER + occasion as u32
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
            pooled: false,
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
            14..26 if !earlier.is_empty() => {
                let flow = chance.pick(earlier);
                let task = chance.percent(50).then(|| chance.within(0..=flow.steps.len() as u64 - 1) as u32);
                Some(Wait::Dependent { upstream: (flow.name.clone(), task), fails: chance.percent(50) })
            }
            _ => None,
        };
        // Each item and each retry of a child multiplies the work of a seed.
        let most = if matches!(wait, Some(Wait::Child(_))) { 2 } else { 5 };
        let is_conditional = !needs.is_empty() && chance.percent(25);
        Self {
            when: if is_conditional {
                *chance.pick(&[When::Always, When::Failure, When::Finished])
            } else {
                When::Success
            },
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
            timeout_ms: (matches!(wait, Some(Wait::Dependent { .. }))
                || wait.is_some() && chance.percent(30))
            .then(|| chance.within(100..=5000)),
            pooled: wait.is_none() && chance.percent(15),
            wait,
        }
    }
}
