//! Which runs are in a queue or a pool, and why.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use porpoise_schema::keys::{self, Ready};
use porpoise_schema::record::{Hold, Run, Semaphore, Task};
use porpoise_schema::{Project, RunId, TaskState, api};
use porpoise_store::{Direction, Transaction};

use super::{reasons, standing::Standing, waiting::Waiting};
use crate::error::{Error, Result};
use crate::storage::decode_optional;
use crate::time::{Now, timestamp};

/// One read takes this much of a queue, and then skips the rest of its last run.
const PAGE: usize = 128;
/// How many of a pool's holders, and of those that wait for it, are looked at.
const POOL_ENTRIES: usize = 1000;

impl Waiting {
    /// For each of the first runs in the queues of these groups, its first task there.
    pub async fn in_queues(
        &self,
        project: &Project,
        groups: &[String],
        limit: usize,
        now: Now,
    ) -> Result<Vec<api::WaitingTask>> {
        let read = self.db.transact(|tx| async move {
            let reads = groups.iter().map(|group| read_firsts(&tx, project.qualify(group), limit));
            let tasks = try_join_all(reads).await?.concat();
            self.describe(&tx, project, &tasks, &Semaphore::default(), now).await
        });
        read.await
    }

    /// The same for the runs that hold a pool's slots, and then for those that wait for one.
    pub async fn in_pool(
        &self,
        project: &Project,
        pool: &str,
        limit: usize,
        now: Now,
    ) -> Result<Vec<api::WaitingTask>> {
        let key = &keys::pool(&project.qualify(pool));
        let read = self.db.transact(|tx| async move {
            let entries = |range| tx.snapshot_range(range, POOL_ENTRIES, Direction::Forward);
            let (stored, holders, waiters) = tokio::try_join!(
                tx.snapshot_get(key),
                entries(keys::holders(key)),
                entries(keys::wait_queue(key))
            )?;
            let mut tasks = firsts(holders.iter().filter_map(|(key, _)| keys::parse_holder(key)), limit);
            let waiters = waiters.iter().filter_map(|(key, _)| keys::parse_wait_entry(key));
            tasks.extend(firsts(waiters.map(|rank| (rank.run, rank.task)), limit));
            self.describe(&tx, project, &tasks, &decode_optional(stored)?.unwrap_or_default(), now).await
        });
        read.await
    }

    async fn describe(
        &self,
        tx: &Transaction,
        project: &Project,
        tasks: &[(RunId, u32)],
        pool: &Semaphore,
        now: Now,
    ) -> Result<Vec<api::WaitingTask>> {
        let keys =
            Vec::from_iter(tasks.iter().flat_map(|&(run, task)| [keys::run(run), keys::task(run, task)]));
        let (stored, standing) =
            (tx.snapshot_get_many(&keys).await?, Standing::read(tx, project, &BTreeSet::new(), now).await?);
        let mut described = Vec::new();
        for (&(id, task), stored) in tasks.iter().zip(stored.chunks(2)) {
            // A damaged run must not hide the others.
            let (Ok(Some(run)), Ok(Some(record))) =
                (decode_optional::<Run>(stored[0].clone()), decode_optional::<Task>(stored[1].clone()))
            else {
                continue;
            };
            let plan = match self.plans.get(&run.definition).await {
                Err(error @ Error::Store(_)) => return Err(error),
                Err(_) => continue,
                Ok(plan) => plan,
            };
            let spec = plan.task(task);
            described.push(api::WaitingTask {
                run: id.to_string(),
                workflow: Project::plain(&run.workflow).into(),
                task: plan.name(task).into(),
                group: spec.group.clone(),
                since: record.queued_at.map(timestamp),
                workers: standing.able(spec).count(),
                reason: match (&spec.pool, record.state()) {
                    (Some(name), _) if record.hold() == Hold::Pool => reasons::pool(name, pool),
                    (_, TaskState::Queued) => reasons::queued(spec, &standing),
                    _ => "it holds a slot".into(),
                },
            });
        }
        Ok(described)
    }
}

/// `group` is a stored name.
async fn read_firsts(tx: &Transaction, group: String, limit: usize) -> Result<Vec<(RunId, u32)>> {
    let (mut rest, mut tasks) = (keys::ready(&group), Vec::new());
    for _ in 0..limit {
        let page = tx.snapshot_range(rest.clone(), PAGE, Direction::Forward).await?;
        let entries = Vec::from_iter(page.iter().filter_map(|(key, _)| Ready::parse(key)));
        tasks = firsts(tasks.into_iter().chain(entries.iter().map(|it| (it.rank.run, it.rank.task))), limit);
        let Some(last) = entries.get(PAGE - 1).filter(|_| tasks.len() < limit) else { break };
        rest.start = last.after_its_run();
    }
    Ok(tasks)
}

/// The first task of each of the first runs.
fn firsts(tasks: impl Iterator<Item = (RunId, u32)>, limit: usize) -> Vec<(RunId, u32)> {
    let mut seen = BTreeSet::new();
    tasks.filter(|&(run, _)| seen.insert(run)).take(limit).collect()
}
