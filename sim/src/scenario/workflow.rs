//! Random workflows. The checker reads these, and not what the product makes of their files.

use std::{collections::BTreeSet, ops::Range};

use porpoise_schema::Priority;
use porpoise_schema::workflow::{Missed, Occasion, When, WhenFull};

use crate::random::Rng;

pub(crate) const GROUPS: [&str; 3] = ["default", "big", "gpu"];
pub(crate) const EXIT_CODE: i32 = 9;
pub(crate) const TASK_TYPES: [&str; 3] = ["shell", "noop", "function"];

/// In seconds from the start of a seed.
pub(crate) const INSTANTS: [i64; 5] = [4, 8, 12, 16, 20];

/// An item's stored number has this bit, then its task's position among those with items, then its index.
const ITEM: u32 = 1 << 31;
const INDEX_BITS: u32 = 17;
/// A handler's stored number is this and that of its occasion.
const HANDLER: u32 = ITEM - 16;

/// All workflows of a project share one pool.
pub(crate) const POOL: &str = "shared";

#[derive(Debug, Default)]
pub(crate) struct Workflow {
    /// Its stored name, as are those that its tasks wait for.
    pub name: String,
    /// If it is set, the workflow is scheduled for each of [`INSTANTS`].
    pub missed: Option<Missed>,
    /// Its value is the id of its run.
    pub has_param: bool,
    pub stops_on_failure: bool,
    pub timeout_ms: Option<u64>,
    pub deadline_ms: Option<u64>,
    pub concurrency: Option<(u32, WhenFull)>,
    pub tasks: Vec<TaskSpec>,
    pub handlers: Vec<(Occasion, TaskSpec)>,
    /// It saves the id of its run.
    pub has_state: bool,
    /// Whether it needs all of them, and the workflows whose assets trigger it. An asset is named as its producer.
    pub triggered_by: Option<(bool, Vec<String>)>,
    /// It is the tasks of a group, and is named as their runs are. It has the param of the workflow above it.
    pub is_group: bool,
}

/// A task, and how its simulated attempts behave.
#[derive(Debug, Default)]
pub(crate) struct TaskSpec {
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
    /// What it waits for, if no worker runs it.
    pub wait: Option<Wait>,
    /// It is an approval that needs a [`QUORUM`].
    pub has_quorum: bool,
    /// Only a task that waits has one.
    pub timeout_ms: Option<u64>,
    /// Its success updates the asset of its workflow.
    pub produces: bool,
    pub resources: porpoise_schema::resources::Resources,
}

/// Each with the input that they give. Whoever is first, enough others agree.
pub(crate) const APPROVERS: [(&str, u32); 4] = [("a", 1), ("b", 2), ("c", 1), ("d", 2)];
pub(crate) const QUORUM: usize = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Items {
    pub count: u32,
    pub limit: u32,
}

#[derive(Debug)]
pub(crate) enum Wait {
    /// With the answer that it will get.
    Approval(bool),
    /// Of a workflow or a group.
    Child(String),
    /// On a workflow or one of its tasks, today. It always has a timeout.
    Dependent { upstream: (String, Option<u32>), fails: bool },
}

impl Workflow {
    /// It may start runs of the `earlier` workflows, and depend on them.
    pub fn random(name: String, earlier: &[Self], rng: &Rng) -> Self {
        let (count, density) = (rng.within(1..=10) as u32, *rng.pick(&[10, 35, 70]));
        let tasks = (0..count)
            .map(|task| TaskSpec::random((0..task).filter(|_| rng.percent(density)).collect(), earlier, rng));
        let tasks = Vec::from_iter(tasks);
        // A child could update what triggers its parent, and so close a circle.
        let has_child = tasks.iter().any(|task| matches!(task.wait, Some(Wait::Child(_))));
        let deadline_ms = rng.percent(25).then(|| rng.within(100..=10_000));
        let occasions = Occasion::ALL.into_iter().filter(|&it| it != Occasion::Late || deadline_ms.is_some());
        let handler = || TaskSpec {
            failure_percent: 20,
            longest_ms: 500,
            priority: Priority::Highest,
            ..TaskSpec::plain(Vec::new())
        };
        let policies = [WhenFull::Wait, WhenFull::Wait, WhenFull::Skip, WhenFull::Replace, WhenFull::Latest];
        Self {
            name,
            tasks,
            deadline_ms,
            handlers: occasions.filter(|_| rng.percent(35)).map(|occasion| (occasion, handler())).collect(),
            concurrency: rng.percent(30).then(|| (rng.within(1..=3) as u32, *rng.pick(&policies))),
            missed: rng.percent(20).then(|| *rng.pick(&[Missed::Skip, Missed::Latest, Missed::All])),
            has_param: rng.percent(50),
            stops_on_failure: rng.percent(25),
            timeout_ms: rng.percent(20).then(|| rng.within(500..=20_000)),
            has_state: rng.percent(40),
            triggered_by: (!earlier.is_empty() && !has_child && rng.percent(70))
                .then(|| (rng.percent(50), earlier.iter().map(|it| it.name.clone()).collect())),
            is_group: false,
        }
    }

    /// Makes groups of some of its tasks, and gives those, with the groups within them.
    pub fn add_groups(&mut self, rng: &Rng) -> Vec<Self> {
        let mut groups = Vec::new();
        for (spec, task) in self.tasks.iter_mut().zip(0..) {
            if spec.wait.is_some() || self.name.matches('[').count() > 1 || !rng.percent(8) {
                continue;
            }
            let tasks = (0..rng.within(1..=3) as u32)
                .map(|task| TaskSpec::random((0..task).filter(|_| rng.percent(60)).collect(), &[], rng));
            let mut group = Self {
                name: format!("{}[t{task}]", self.name),
                tasks: tasks.collect(),
                is_group: true,
                has_param: self.has_param,
                stops_on_failure: self.stops_on_failure,
                ..Self::default()
            };
            spec.items = rng.percent(40).then(|| Items { count: rng.within(0..=3) as u32, limit: 2 });
            spec.timeout_ms = rng.percent(20).then(|| rng.within(100..=5000));
            (spec.wait, spec.pooled, spec.retries) =
                (Some(Wait::Child(group.name.clone())), false, spec.retries.min(1));
            groups.extend(group.add_groups(rng));
            groups.push(group);
        }
        groups
    }

    /// The stored name of what its tasks produce.
    pub fn asset(&self) -> &str {
        self.name.split('[').next().unwrap_or_default()
    }

    /// A diamond over every group, which has no reason to fail.
    pub fn canary() -> Self {
        let needs = [vec![], vec![0], vec![0], vec![1, 2]];
        let tasks = needs.into_iter().zip(GROUPS.into_iter().cycle());
        let tasks = tasks.map(|(needs, group)| TaskSpec { group, ..TaskSpec::plain(needs) }).collect();
        Self { name: "canary".into(), tasks, ..Self::default() }
    }

    /// The task and the index of an item.
    pub fn item(&self, number: u32) -> Option<(u32, u32)> {
        let position = number.checked_sub(ITEM)?;
        let mut with_items = (0..).zip(&self.tasks).filter(|(_, spec)| spec.items.is_some());
        Some((with_items.nth((position >> INDEX_BITS) as usize)?.0, position % (1 << INDEX_BITS)))
    }

    /// Of a task or an item, as people write it.
    pub fn name_of(&self, number: u32) -> String {
        self.item(number).map_or_else(|| format!("t{number}"), |(task, index)| format!("t{task}[{index}]"))
    }

    /// The task itself, or that of an item.
    pub fn owner(&self, number: u32) -> u32 {
        self.item(number).map_or(number, |(task, _)| task)
    }

    /// All that follow these tasks, directly or through others.
    pub fn after(&self, tasks: &BTreeSet<u32>) -> BTreeSet<u32> {
        let mut after = BTreeSet::new();
        for (spec, task) in self.tasks.iter().zip(0..) {
            if spec.needs.iter().any(|need| tasks.contains(need) || after.contains(need)) {
                after.insert(task);
            }
        }
        after
    }

    /// An item has its task's.
    pub fn spec(&self, number: u32) -> &TaskSpec {
        match self.handler(number) {
            Some((_, handler)) => handler,
            None => &self.tasks[self.owner(number) as usize],
        }
    }

    /// The needs whose outputs or results a function takes.
    pub fn needs_on_workers(&self, spec: &TaskSpec) -> impl Iterator<Item = u32> {
        spec.needs.iter().copied().filter(|&need| self.spec(need).wait.is_none())
    }

    pub fn handler(&self, number: u32) -> Option<&(Occasion, TaskSpec)> {
        self.handlers.iter().find(|(occasion, _)| handler_number(*occasion) == number)
    }

    /// The numbers of a task's items, if it is a task with items.
    pub fn items(&self, task: u32) -> Option<Range<u32>> {
        let count = self.tasks.get(task as usize)?.items?.count;
        let position = self.tasks[..task as usize].iter().filter(|spec| spec.items.is_some()).count() as u32;
        let first = ITEM + (position << INDEX_BITS);
        Some(first..first + count)
    }
}

pub(crate) fn handler_number(occasion: Occasion) -> u32 {
    HANDLER + occasion as u32
}

impl TaskSpec {
    fn plain(needs: Vec<u32>) -> Self {
        Self { needs, group: GROUPS[0], task_type: TASK_TYPES[0], longest_ms: 50, ..Self::default() }
    }

    fn random(needs: Vec<u32>, earlier: &[Workflow], rng: &Rng) -> Self {
        let wait = match rng.within(0..=99) {
            0..6 => Some(Wait::Approval(rng.percent(80))),
            6..14 if !earlier.is_empty() => Some(Wait::Child(rng.pick(earlier).name.clone())),
            14..26 if !earlier.is_empty() => {
                let workflow = rng.pick(earlier);
                let task = rng.percent(50).then(|| rng.within(0..=workflow.tasks.len() as u64 - 1) as u32);
                Some(Wait::Dependent { upstream: (workflow.name.clone(), task), fails: rng.percent(50) })
            }
            _ => None,
        };
        // Each item and each retry of a child multiplies the work of a seed.
        let most = if matches!(wait, Some(Wait::Child(_))) { 2 } else { 5 };
        let is_conditional = !needs.is_empty() && rng.percent(25);
        Self {
            when: if is_conditional {
                *rng.pick(&[When::Always, When::Failure, When::Finished, When::AllSucceeded])
            } else {
                When::Success
            },
            needs,
            priority: *rng.pick(Priority::ALL),
            group: if rng.percent(60) { GROUPS[0] } else { *rng.pick(&GROUPS) },
            task_type: TASK_TYPES[*rng.pick(&[0, 1, 2, 2])],
            retries: (*rng.pick(&[0, 0, 1, 3])).min(most as u32 - 1),
            retry_delay_ms: *rng.pick(&[0, 0, 100, 1500]),
            delay_ms: rng.percent(15).then(|| rng.within(1..=2000)),
            at_most_once: rng.percent(20),
            longest_ms: *rng.pick(&[5, 50, 50, 500, 500, 2000, 8000]),
            failure_percent: *rng.pick(&[0, 0, 0, 10, 50]),
            items: rng
                .percent(12)
                .then(|| Items { count: rng.within(0..=most) as u32, limit: rng.within(1..=3) as u32 }),
            timeout_ms: (matches!(wait, Some(Wait::Dependent { .. })) || wait.is_some() && rng.percent(30))
                .then(|| rng.within(100..=5000)),
            has_quorum: matches!(wait, Some(Wait::Approval(_))) && rng.percent(50),
            pooled: wait.is_none() && rng.percent(15),
            produces: rng.percent(15),
            wait,
            resources: Default::default(),
        }
    }

    /// Whether its failures, which all have [`EXIT_CODE`], skip it.
    pub fn skips(&self) -> bool {
        self.task_type != "noop" && self.wait.is_none() && self.items.is_none() && self.retry_delay_ms == 100
    }
}
