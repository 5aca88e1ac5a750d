//! Workflow definitions in the form that the engine uses, and their cache.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use porpoise_schema::{
    Digest, name, record,
    workflow::{MAX_ITEMS, MAX_LOOPS, Occasion, Task, Workflow},
};

use crate::{
    Engine, Error,
    error::{damaged, decode},
    graph::Graph,
};

/// The stored size of the definitions that stay in memory.
const CACHE_BYTES: usize = 128 << 20;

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
    pub(crate) fn new(workflow: Workflow, files: Vec<record::File>) -> Self {
        let by_name = workflow.tasks.iter().map(|task| task.name.clone()).zip(0..).collect();
        let loops = (0..).zip(&workflow.tasks).filter_map(|(at, task)| task.for_each.as_ref().map(|_| at));
        Self { graph: Graph::new(&workflow.tasks), by_name, loops: loops.collect(), workflow, files }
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

    pub(crate) fn insert(&self, digest: Digest, plan: Arc<Plan>, bytes: usize) {
        let cached = &mut *self.lock();
        if cached.bytes + bytes > CACHE_BYTES {
            // Dropping the older half at once keeps eviction cheap for each insert.
            let mut uses: Vec<_> = cached.plans.values().map(|entry| entry.last_use).collect();
            uses.sort_unstable();
            let median = uses.get(uses.len() / 2).copied().unwrap_or_default();
            cached.plans.retain(|_, entry| entry.last_use > median);
            cached.bytes = cached.plans.values().map(|entry| entry.bytes).sum();
        }
        let replaced = cached.plans.insert(digest, Entry { plan, bytes, last_use: cached.uses });
        cached.bytes += bytes - replaced.map_or(0, |entry| entry.bytes);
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
        self.plans.insert(digest, plan.clone(), bytes.len());
        Ok(plan)
    }
}
