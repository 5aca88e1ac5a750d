//! A workflow definition in the form that the engine uses.

mod graph;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{borrow::Cow, collections::HashMap, time::Duration};

use porpoise_schema::keys::{self, Key};
use porpoise_schema::workflow::{MAX_ITEMS, MAX_LOOPS, Occasion, Task, Workflow};
use porpoise_schema::{Project, footprint, name, record};
use prost::Message;

use self::graph::Graph;
pub(crate) use self::graph::{RUN, slice};
use crate::error::{Error, Result};

/// What the graph and the index of names take for each task, and what any plan takes.
const INDEXES_BYTES: usize = 128;
const PLAN_BYTES: usize = 2 << 10;

/// From an attempt's claim to its result.
const QUICK: Duration = Duration::from_millis(50);

/// A task's number is its position in the file. An item's has this bit, then its task's position among those
/// with `for_each`, and then its index. Those numbers are stored.
const ITEM: u32 = 1 << 31;
const INDEX_BITS: u32 = 17;
/// A handler's number is this and that of its occasion.
const HANDLER: u32 = ITEM - 16;
const _: () = assert!(MAX_ITEMS < 1 << INDEX_BITS && MAX_LOOPS < (ITEM >> INDEX_BITS) as usize);

/// One immutable definition. Holding it in memory is what makes a task's cost independent of the
/// size of its run.
#[derive(Debug)]
pub struct Plan {
    pub project: Project,
    pub workflow: Workflow,
    pub files: Vec<record::File>,
    pub(crate) graph: Graph,
    by_name: HashMap<String, u32>,
    /// The tasks with `for_each`, ascending.
    loops: Vec<u32>,
    /// The tasks that are among the `inputs` of any, ascending.
    inputs: Vec<u32>,
    /// For each task, whether the last attempt that this gateway has seen end was quick. It is only a hint.
    quick: Box<[AtomicBool]>,
}

impl Plan {
    pub(crate) fn new(project: Project, mut workflow: Workflow, files: Vec<record::File>) -> Self {
        workflow.tasks.shrink_to_fit();
        let by_name: HashMap<_, _> = workflow.tasks.iter().map(|task| task.name.clone()).zip(0..).collect();
        let loops = (0..).zip(&workflow.tasks).filter_map(|(at, task)| task.for_each.as_ref().map(|_| at));
        let quick = workflow.tasks.iter().map(|_| AtomicBool::default()).collect();
        let named = workflow.groups.iter().flat_map(|group| &group.tasks).flat_map(Task::outer_inputs);
        let own = workflow.all_tasks().flat_map(|task| task.body.script()).flat_map(|script| &script.inputs);
        let mut inputs = Vec::from_iter(own.chain(named.filter_map(|name| by_name.get(name))).copied());
        inputs.sort_unstable();
        inputs.dedup();
        Self {
            inputs,
            graph: Graph::new(&workflow.tasks),
            by_name,
            loops: loops.collect(),
            quick,
            project,
            workflow,
            files,
        }
    }

    /// The plan of a part of its runs, which has the same files.
    pub(crate) fn part(&self, workflow: Workflow) -> Self {
        Self::new(self.project.clone(), workflow, self.files.clone())
    }

    pub(crate) fn is_an_input(&self, task: u32) -> bool {
        self.inputs.binary_search(&task).is_ok()
    }

    fn quick(&self, number: u32) -> Option<&AtomicBool> {
        self.quick.get(self.item(number).map_or(number, |(task, _)| task) as usize)
    }

    pub(crate) fn note_length(&self, task: u32, attempt: Duration) {
        self.quick(task).inspect(|quick| quick.store(attempt < QUICK, Relaxed));
    }

    pub(crate) fn is_quick(&self, task: u32) -> bool {
        self.quick(task).is_some_and(|quick| quick.load(Relaxed))
    }

    /// How many tasks follow the need that a task waits for first. An item or a handler counts as alone.
    pub(crate) fn width_at(&self, task: u32) -> usize {
        if task as usize >= self.workflow.tasks.len() {
            return 1;
        }
        self.graph.successors(self.graph.needs(task).first().copied().unwrap_or(RUN)).len()
    }

    /// The form in which it is stored.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let (workflow, files) = (self.workflow.to_stored(), self.files.clone());
        record::Definition { workflow, files, project: self.project.to_stored() }.encode_to_vec()
    }

    /// The key of a pool that its tasks name.
    pub(crate) fn pool_key(&self, pool: &str) -> Key {
        keys::pool(&self.project.qualify(pool))
    }

    /// About how much memory it takes.
    pub(crate) fn footprint(&self) -> usize {
        let task = |task: &Task| {
            size_of::<Task>() + INDEXES_BYTES + task.name.len() + 2 * size_of_val(&task.needs[..])
        };
        let file = |file: &record::File| 2 * size_of::<record::File>() + file.path.len();
        let listed = self.workflow.every_task().map(task).chain(self.files.iter().map(file));
        PLAN_BYTES + footprint::of(&self.workflow) + listed.sum::<usize>()
    }

    /// For an item, the task that it is one of.
    pub fn task(&self, number: u32) -> &Task {
        if let Some(task) =
            self.workflow.tasks.get(self.item(number).map_or(number, |(task, _)| task) as usize)
        {
            return task;
        }
        let mut handlers = self.workflow.handlers.iter();
        handlers.find(|it| it.handles.map(handler_number) == Some(number)).expect("a number is of this plan")
    }

    pub(crate) fn handler(&self, occasion: Occasion) -> Option<u32> {
        self.workflow.handlers.iter().any(|it| it.handles == Some(occasion)).then(|| handler_number(occasion))
    }

    /// Their numbers, ascending.
    pub(crate) fn handlers(&self) -> impl Iterator<Item = u32> {
        Occasion::ALL.into_iter().filter_map(|occasion| self.handler(occasion))
    }

    pub(crate) fn is_handler(&self, number: u32) -> bool {
        (HANDLER..ITEM).contains(&number)
    }

    pub fn name(&self, number: u32) -> Cow<'_, str> {
        let name = &self.task(number).name;
        self.item(number).map_or(name.into(), |(_, index)| format!("{name}[{index}]").into())
    }

    /// The task and the index of an item.
    pub fn item(&self, number: u32) -> Option<(u32, u32)> {
        let place = number.checked_sub(ITEM)?;
        Some((*self.loops.get((place >> INDEX_BITS) as usize)?, place % (1 << INDEX_BITS)))
    }

    /// The number of an item of `task`, which has `for_each`.
    pub(crate) fn item_id(&self, task: u32, index: u32) -> u32 {
        ITEM + ((self.loops.partition_point(|&other| other < task) as u32) << INDEX_BITS) + index
    }

    pub(crate) fn find(&self, task: &str) -> Result<u32> {
        let missing = || Error::NotFound(format!("workflow {:?} has no task {task:?}", self.workflow.name));
        self.by_name.get(&name::normalize(task)).copied().ok_or_else(missing)
    }
}

fn handler_number(occasion: Occasion) -> u32 {
    HANDLER + occasion as u32
}

#[cfg(test)]
impl Plan {
    /// From the keys of a workflow file, but for its name.
    pub(crate) fn of(mut file: serde_json::Value) -> Self {
        file["name"] = "w".into();
        Self::new(
            Project::default(),
            porpoise_schema::workflow::parse(file.to_string().as_bytes()).unwrap(),
            Vec::new(),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_plan_counts_as_its_memory_and_not_as_its_text() {
        let plan = |tasks| Plan::of(json!({"tasks": tasks}));
        let tasks = plan(Value::from_iter((0..1000).map(|n| (format!("t{n}"), json!({"noop": {}})))));
        assert!((1000 * size_of::<Task>()..1 << 20).contains(&tasks.footprint()));
        let values =
            plan(json!({"a": {"http": {"url": "http://h", "method": "POST", "json": vec![0; 1000]}}}));
        assert!(values.footprint() > 1000 * size_of::<Value>());
    }
}
