//! Workflow definitions in the form that the engine uses, and their cache.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use porpoise_schema::{
    Digest, footprint, name, record,
    workflow::{MAX_ITEMS, MAX_LOOPS, Occasion, Task, Workflow},
};

use crate::{
    Engine, Error,
    error::{damaged, decode},
    graph::Graph,
};

/// The memory of the plans that are kept. The two that were used last are kept whatever they take.
const CACHE_BYTES: usize = 256 << 20;
/// What the graph and the index of names take for each task, and what any plan takes.
const INDEXES_BYTES: usize = 128;
const PLAN_BYTES: usize = 2 << 10;

/// A task's number is its place in the file. An item's has this bit, then its task's place among those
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
    pub workflow: Workflow,
    pub files: Vec<record::File>,
    pub(crate) graph: Graph,
    by_name: HashMap<String, u32>,
    /// The tasks with `for_each`, ascending.
    loops: Vec<u32>,
}

impl Plan {
    pub(crate) fn new(mut workflow: Workflow, files: Vec<record::File>) -> Self {
        workflow.tasks.shrink_to_fit();
        let by_name = workflow.tasks.iter().map(|task| task.name.clone()).zip(0..).collect();
        let loops = (0..).zip(&workflow.tasks).filter_map(|(at, task)| task.for_each.as_ref().map(|_| at));
        Self { graph: Graph::new(&workflow.tasks), by_name, loops: loops.collect(), workflow, files }
    }

    /// About how much memory it takes.
    fn footprint(&self) -> usize {
        let task = |task: &Task| {
            size_of::<Task>() + INDEXES_BYTES + task.name.len() + 2 * size_of_val(&task.needs[..])
        };
        let file = |file: &record::File| 2 * size_of::<record::File>() + file.path.len();
        let listed = self.workflow.all_tasks().map(task).chain(self.files.iter().map(file));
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

    pub(crate) fn find(&self, task: &str) -> Result<u32, Error> {
        let missing = || Error::NotFound(format!("workflow {:?} has no task {task:?}", self.workflow.name));
        self.by_name.get(&name::normalize(task)).copied().ok_or_else(missing)
    }
}

fn handler_number(occasion: Occasion) -> u32 {
    HANDLER + occasion as u32
}

#[derive(Default)]
pub(crate) struct Cache {
    cached: Mutex<Cached>,
    /// One is held during a miss, so that many who want one large plan after a restart read it once.
    loading: [tokio::sync::Mutex<()>; 32],
}

#[derive(Default)]
struct Cached {
    plans: BTreeMap<Digest, Entry>,
    bytes: usize,
    uses: u64,
}

struct Entry {
    plan: Arc<Plan>,
    bytes: usize,
    last_use: u64,
}

impl Cache {
    fn lock(&self) -> MutexGuard<'_, Cached> {
        self.cached.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, digest: Digest) -> Option<Arc<Plan>> {
        let cached = &mut *self.lock();
        cached.uses += 1;
        let entry = cached.plans.get_mut(&digest)?;
        entry.last_use = cached.uses;
        Some(entry.plan.clone())
    }

    pub(crate) fn insert(&self, digest: Digest, plan: Arc<Plan>) {
        let bytes = plan.footprint();
        // Freed once the lock is no longer held.
        let _dropped = self.lock().insert(digest, plan, bytes);
    }
}

impl Cached {
    /// Returns the entries that it has put out.
    fn insert(&mut self, digest: Digest, plan: Arc<Plan>, bytes: usize) -> Vec<Entry> {
        self.uses += 1;
        let mut dropped =
            Vec::from_iter(self.plans.insert(digest, Entry { plan, bytes, last_use: self.uses }));
        self.bytes = self.bytes + bytes - dropped.first().map_or(0, |entry| entry.bytes);
        if self.bytes > CACHE_BYTES {
            let mut by_use =
                Vec::from_iter(self.plans.iter().map(|(&digest, entry)| (entry.last_use, digest)));
            by_use.sort_unstable();
            // Freeing a quarter at once keeps eviction cheap for each insert.
            for (_, digest) in &by_use[..by_use.len().saturating_sub(2)] {
                if self.bytes > CACHE_BYTES / 4 * 3
                    && let Some(entry) = self.plans.remove(digest)
                {
                    self.bytes -= entry.bytes;
                    dropped.push(entry);
                }
            }
        }
        dropped
    }
}

impl Engine {
    /// The plan stored under `definition`. A miss reads in transactions of its own, which is safe
    /// inside another because a blob never changes.
    pub(crate) async fn plan(&self, definition: &[u8]) -> Result<Arc<Plan>, Error> {
        let digest = Digest::try_from(definition).map_err(damaged)?;
        if let Some(plan) = self.plans.get(digest) {
            return Ok(plan);
        }
        let _turn = self.plans.loading[usize::from(digest.0[0]) % self.plans.loading.len()].lock().await;
        if let Some(plan) = self.plans.get(digest) {
            return Ok(plan);
        }
        let bytes = Box::pin(self.read_blob(digest)).await?;
        let stored: record::Definition = decode(&bytes)?;
        let plan =
            Arc::new(Plan::new(Workflow::from_stored(&stored.workflow).map_err(damaged)?, stored.files));
        self.plans.insert(digest, plan.clone());
        Ok(plan)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn plan(tasks: Value) -> Arc<Plan> {
        let source = json!({"name": "w", "tasks": tasks}).to_string();
        Arc::new(Plan::new(porpoise_schema::workflow::parse(source.as_bytes()).unwrap(), Vec::new()))
    }

    #[test]
    fn a_plan_counts_as_its_memory_and_not_as_its_text() {
        let tasks = plan(Value::from_iter((0..1000).map(|n| (format!("t{n}"), json!({"noop": {}})))));
        assert!((1000 * size_of::<Task>()..1 << 20).contains(&tasks.footprint()));
        let values =
            plan(json!({"a": {"http": {"url": "http://h", "method": "POST", "json": vec![0; 1000]}}}));
        assert!(values.footprint() > 1000 * size_of::<Value>());
    }

    #[test]
    fn the_plans_used_longest_ago_go_until_the_rest_fit_but_never_the_last_two() {
        let (cache, plan) = (Cache::default(), plan(json!({"a": {"noop": {}}})));
        let insert = |name: u8, tenths: usize| {
            cache.lock().insert(Digest([name; 32]), plan.clone(), CACHE_BYTES / 10 * tenths);
            Vec::from_iter(cache.lock().plans.keys().map(|digest| digest.0[0]))
        };
        for name in 1..=5 {
            insert(name, 2);
        }
        cache.get(Digest([1; 32])).unwrap();
        assert_eq!(
            [insert(6, 3), insert(7, 20), insert(8, 1), insert(9, 1)],
            [vec![1, 5, 6], vec![6, 7], vec![7, 8], vec![8, 9]]
        );
    }
}
