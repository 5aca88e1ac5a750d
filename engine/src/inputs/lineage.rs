//! The runs above the run of a group, whose params, items and tasks its own tasks can see.

use std::sync::Arc;

use porpoise_schema::record::{Run, Task};
use porpoise_schema::{AttemptId, RunId, keys, workflow};
use porpoise_store::Transaction;

use crate::error::{Error, Result, damaged};
use crate::storage::{self, decode_optional};
use crate::{plan::Plan, plans::Plans};

/// Records that a transaction holds, and has yet to write.
pub(crate) trait Held: Sync {
    fn run(&self, _: RunId) -> Option<(Arc<Run>, Arc<Plan>)> {
        None
    }

    fn task(&self, _: RunId, _: u32) -> Option<&Task> {
        None
    }
}

impl Held for () {}

pub(crate) struct Above {
    pub id: RunId,
    pub run: Arc<Run>,
    pub plan: Arc<Plan>,
    /// Its task or item that has started the run below.
    pub task: u32,
    /// Those of its tasks that were asked for.
    pub named: Vec<(u32, Task)>,
}

/// It causes no conflict, and its faults are not those of the run below.
pub(crate) async fn parent(plans: &Plans, tx: &Transaction, held: &impl Held, run: &Run) -> Result<Above> {
    let AttemptId { run: id, task, .. } = AttemptId::from_token(run.parent()).map_err(damaged)?;
    let read = async {
        let run: Run =
            decode_optional(tx.snapshot_get(&keys::run(id)).await?)?.ok_or_else(|| Error::no_run(id))?;
        plans.get(&run.definition).await.map(|plan| (Arc::new(run), plan))
    };
    let (run, plan) = match held.run(id) {
        Some(found) => found,
        None => read.await.map_err(|error| match error {
            Error::Store(_) => error,
            _ => Error::Conflict(format!("the run above it cannot be read: {error}")),
        })?,
    };
    Ok(Above { id, run, plan, task, named: Vec::new() })
}

/// Nearest first, up to the first that is no group's. Each of `names` is read from the nearest that has such a task.
pub(crate) async fn read(
    plans: &Plans,
    tx: &Transaction,
    held: &impl Held,
    run: &Run,
    names: &[String],
) -> Result<Vec<Above>> {
    let (mut all, mut names) = (Vec::<Above>::new(), Vec::from_iter(names));
    loop {
        let below = all.last().map_or(run, |last| &last.run);
        if !below.is_group() {
            return Ok(all);
        }
        let mut above = parent(plans, tx, held, below).await?;
        let mut unheld = Vec::new();
        names.retain(|name| {
            let Ok(task) = above.plan.find(name) else { return true };
            match held.task(above.id, task) {
                Some(record) => above.named.push((task, record.clone())),
                None => unheld.push(task),
            }
            false
        });
        above.named.extend(storage::tasks::read_tasks(tx, above.id, &unheld).await?);
        all.push(above);
    }
}

/// The tasks whose artifacts `task` gets, each with its run and the plan of that.
pub(crate) fn inputs<'a>(
    (id, plan): (RunId, &'a Plan),
    above: &'a [Above],
    task: &workflow::Task,
) -> Vec<(RunId, &'a Plan, u32)> {
    let outer = task.outer_inputs().iter().filter_map(|name| {
        above.iter().find_map(|above| Some((above.id, &*above.plan, above.plan.find(name).ok()?)))
    });
    let own = task.body.script().into_iter().flat_map(|script| &script.inputs);
    own.map(|&input| (id, plan, input)).chain(outer).collect()
}
