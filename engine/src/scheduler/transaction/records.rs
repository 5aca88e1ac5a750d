//! The run and task records that a transaction has read.
//!
//! They are fetched by snapshot reads, many at a time and sometimes more than will be needed. Only
//! one that is then looked at makes the transaction conflict, and only one that is changed is written.

use std::collections::{BTreeMap, btree_map::Entry};
use std::sync::Arc;

use porpoise_schema::record::{Run, Task};
use porpoise_schema::{RunId, keys};
use porpoise_store::{Direction, Transaction};
use prost::Message;

use crate::error::{Error, Result};
use crate::inputs::lineage::Held;
use crate::plan::{Plan, RUN};
use crate::plans::Plans;
use crate::storage::{self, decode, decode_optional};

/// How many stored tasks are read at once.
const TASKS_A_PAGE: usize = 512;

pub(crate) struct Records<'a> {
    tx: &'a Transaction,
    plans: &'a Plans,
    runs: BTreeMap<RunId, Loaded>,
}

pub(crate) struct Loaded {
    pub plan: Arc<Plan>,
    run: Tracked<Arc<Run>>,
    /// Boxed, since a map makes room for eleven at a time, and most runs need two.
    tasks: BTreeMap<u32, Box<Tracked<Task>>>,
    /// Started in this transaction, so none of its tasks is stored yet.
    new: bool,
}

#[derive(Default)]
struct Tracked<T> {
    record: T,
    used: bool,
    changed: bool,
}

impl<T> Tracked<T> {
    fn new(record: T) -> Self {
        Self { record, used: false, changed: false }
    }
}

impl<'a> Records<'a> {
    pub fn new(tx: &'a Transaction, plans: &'a Plans) -> Self {
        Self { tx, plans, runs: BTreeMap::new() }
    }

    pub fn add_run(&mut self, id: RunId, run: Run, plan: Arc<Plan>) {
        let run = Tracked { record: Arc::new(run), used: true, changed: true };
        self.runs.insert(id, Loaded { plan, run, tasks: BTreeMap::new(), new: true });
    }

    /// Fetches, in one round trip, those of these runs and tasks that are not here yet. Each task's
    /// run must be here or among `runs`.
    pub async fn fetch(&mut self, mut runs: Vec<RunId>, mut tasks: Vec<(RunId, u32)>) -> Result<()> {
        runs.retain(|run| !self.runs.contains_key(run));
        runs.sort_unstable();
        runs.dedup();
        tasks.retain(|(run, task)| self.runs.get(run).is_none_or(|loaded| !loaded.has(*task)));
        tasks.sort_unstable();
        tasks.dedup();

        let run_keys = runs.iter().map(|&run| keys::run(run));
        let keys: Vec<_> = run_keys.chain(tasks.iter().map(|&(run, task)| keys::task(run, task))).collect();
        let mut values = self.tx.snapshot_get_many(&keys).await?.into_iter();
        for (id, value) in runs.into_iter().zip(&mut values) {
            let load = async {
                let run: Run = decode(&value.ok_or_else(|| Error::no_run(id))?)?;
                let plan = self.plans.get(&run.definition).await?;
                Ok(Loaded { plan, run: Tracked::new(Arc::new(run)), tasks: BTreeMap::new(), new: false })
            };
            self.runs.insert(id, load.await.map_err(|error: Error| error.in_run(id))?);
        }
        for ((run, task), value) in tasks.into_iter().zip(values) {
            self.of(run).keep(task, value).map_err(|error| error.in_run(run))?;
        }
        Ok(())
    }

    pub async fn fetch_tasks(&mut self, run: RunId, nodes: &[u32]) -> Result<()> {
        self.fetch(Vec::new(), nodes.iter().filter(|&&node| node != RUN).map(|&task| (run, task)).collect())
            .await
    }

    /// Fetches a page of the tasks that have records. Gives their numbers, and where the next page starts.
    pub async fn fetch_page(&mut self, run: RunId, first: u32) -> Result<(Vec<u32>, Option<u32>)> {
        let mut tasks = Vec::new();
        for (key, value) in
            self.tx.snapshot_range(keys::tasks_from(run, first), TASKS_A_PAGE, Direction::Forward).await?
        {
            let task = storage::tasks::number(&key)?;
            self.of(run).keep(task, Some(value))?;
            tasks.push(task);
        }
        let next = tasks.get(TASKS_A_PAGE - 1).map(|last| last + 1);
        Ok((tasks, next))
    }

    pub fn plan_and_run(&mut self, id: RunId) -> (Arc<Plan>, Arc<Run>) {
        let loaded = self.of(id);
        (loaded.plan.clone(), loaded.run())
    }

    pub fn plan(&self, run: RunId) -> Option<&Plan> {
        self.runs.get(&run).map(|loaded| &*loaded.plan)
    }

    pub fn has(&self, run: RunId) -> bool {
        self.runs.contains_key(&run)
    }

    /// A task's record if it is here. Looking at it this way causes no conflict.
    pub fn peek(&self, run: RunId, task: u32) -> Option<&Task> {
        Some(&self.runs.get(&run)?.tasks.get(&task)?.record)
    }

    pub fn of(&mut self, run: RunId) -> &mut Loaded {
        self.runs.get_mut(&run).expect("a run is fetched before it is used")
    }

    pub fn write(&self) {
        let tx = self.tx;
        for (&id, Loaded { run, tasks, new, .. }) in &self.runs {
            if run.used {
                tx.conflict_on(keys::run(id));
            }
            if run.changed {
                tx.set(keys::run(id), run.record.encode_to_vec());
            }
            for (&index, task) in tasks {
                // A task that had ended changes only together with its run, so reading it needs no conflict of its own.
                if !new && (task.changed || task.used && !task.record.state().has_ended()) {
                    tx.conflict_on(keys::task(id, index));
                }
                if task.changed {
                    tx.set(keys::task(id, index), task.record.encode_to_vec());
                }
            }
        }
    }
}

impl Held for Records<'_> {
    fn run(&self, id: RunId) -> Option<(Arc<Run>, Arc<Plan>)> {
        self.runs.get(&id).map(|loaded| (loaded.run.record.clone(), loaded.plan.clone()))
    }

    fn task(&self, id: RunId, task: u32) -> Option<&Task> {
        self.peek(id, task)
    }
}

impl Loaded {
    fn has(&self, task: u32) -> bool {
        self.new || self.tasks.contains_key(&task)
    }

    /// Takes in a task's stored value, unless a newer one is here.
    pub fn keep(&mut self, task: u32, value: Option<Vec<u8>>) -> Result<()> {
        if let Entry::Vacant(entry) = self.tasks.entry(task) {
            entry.insert(Box::new(Tracked::new(decode_optional(value)?.unwrap_or_default())));
        }
        Ok(())
    }

    pub fn run(&mut self) -> Arc<Run> {
        self.run.used = true;
        self.run.record.clone()
    }

    pub fn run_mut(&mut self) -> &mut Run {
        (self.run.used, self.run.changed) = (true, true);
        Arc::make_mut(&mut self.run.record)
    }

    fn tracked(&mut self, task: u32) -> &mut Tracked<Task> {
        assert!(self.has(task), "a task is fetched before it is used");
        self.tasks.entry(task).or_default()
    }

    pub fn task(&mut self, task: u32) -> &Task {
        let tracked = self.tracked(task);
        tracked.used = true;
        &tracked.record
    }

    pub fn task_mut(&mut self, task: u32) -> &mut Task {
        let tracked = self.tracked(task);
        tracked.changed = true;
        &mut tracked.record
    }
}
