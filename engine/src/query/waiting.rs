//! What waits for a worker, and what waits for a person.

use porpoise_schema::keys::{self, Rank, Ready};
use porpoise_schema::record::{Run, Task};
use porpoise_schema::{AttemptId, Project, api, workflow::Body};
use porpoise_store::{Direction, KeyRange, Transaction, counter};

use super::reasons;
use crate::error::{Error, Result, damaged};
use crate::storage::{Db, after_key, decode_optional, page_of, parse_object};
use crate::{plans::Plans, rules, time::timestamp};

/// How many of the first tasks of each queue and run priority are looked at, and of how many such heads.
const HEAD: usize = 16;
const HEADS: usize = 64;
/// Each comes with its run's params.
const APPROVALS_A_PAGE: usize = 100;

pub struct Waiting {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
}

impl Waiting {
    /// Those of a project that are not empty, in the order of their groups' names.
    pub async fn queues(
        &self,
        project: &Project,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Queue>> {
        let after = after.map(|group| keys::queue_depth(&project.qualify(group)));
        let found = self.find_queues(after_key(keys::queue_depths_in(project), after), limit + 1).await?;
        let own = found.into_iter().filter(|(owner, _)| owner == project);
        Ok(page_of(own.map(|(_, queue)| queue).collect(), limit, |last| last.group.clone()))
    }

    async fn find_queues(&self, mut depths: KeyRange, limit: usize) -> Result<Vec<(Project, api::Queue)>> {
        let mut queues = Vec::new();
        while queues.len() < limit
            && let Some(page) = self.db.next_page(&mut depths).await?
        {
            for group in page.iter().filter_map(|(key, _)| keys::parse_queue_depth(key)) {
                let group = &group;
                let queue = self.db.transact(|tx| async move { read_queue(&tx, group).await }).await?;
                queues.extend(queue.map(|queue| (Project::of(group), queue)));
            }
        }
        queues.truncate(limit);
        Ok(queues)
    }

    /// By the age of their runs, from the one after `after`.
    pub async fn approvals(
        &self,
        project: &Project,
        after: Option<AttemptId>,
        limit: usize,
    ) -> Result<api::Page<api::Approval>> {
        let limit = limit.min(APPROVALS_A_PAGE);
        let range = &after_key(
            keys::approvals_in(project),
            after.map(|it| keys::approval_in(project, it.run, it.task)),
        );
        let read = self.db.transact(|tx| async move {
            let entries = tx.snapshot_range(range.clone(), limit + 1, Direction::Forward).await?;
            let tasks = Vec::from_iter(entries.iter().filter_map(|(key, _)| keys::parse_approval(key)));
            let keys = Vec::from_iter(
                tasks
                    .iter()
                    .flat_map(|&(run, task)| [keys::run(run), keys::task(run, task), keys::params(run)]),
            );
            Ok::<_, Error>((tasks, tx.snapshot_get_many(&keys).await?))
        });
        let (tasks, stored) = read.await?;
        let page = page_of(tasks, limit, |&(run, task)| AttemptId { run, task, number: 0 }.to_string());
        let mut items = Vec::new();
        for ((id, task), stored) in page.items.into_iter().zip(stored.chunks(3)) {
            // A damaged run is shown in the list of runs, and must not hide the others here.
            let (Ok(Some(run)), Ok(Some(record))) =
                (decode_optional::<Run>(stored[0].clone()), decode_optional::<Task>(stored[1].clone()))
            else {
                continue;
            };
            let plan = self.plans.get(&run.definition).await?;
            let Body::Approval(approval) = &plan.task(task).body else { continue };
            let progress = rules::approval::progress(plan.task(task), &run, &record);
            items.push(api::Approval {
                run: id.to_string(),
                task: plan.name(task).into(),
                quorum: rules::approval::describe(approval, &run, &record),
                workflow: Project::plain(&run.workflow).into(),
                time: timestamp(run.time),
                started_by: run.started_by,
                params: parse_object(stored[2].as_deref().unwrap_or_default()).unwrap_or_default(),
                since: timestamp(record.attempt.unwrap_or_default().started_at),
                reason: reasons::joined([Some(record.reason), progress]).unwrap_or_default(),
            });
        }
        Ok(api::Page { items, next: page.next })
    }
}

/// The first tasks of each of a group's queues and run priorities. `group` is a stored name.
async fn read_heads(tx: &Transaction, group: &str) -> Result<Vec<Rank>> {
    let (mut rest, mut tasks) = (keys::ready(group), Vec::new());
    for _ in 0..HEADS {
        let page = tx.snapshot_range(rest.clone(), HEAD, Direction::Forward).await?;
        let entries: Option<Vec<_>> = page.iter().map(|(key, _)| Ready::parse(key)).collect();
        let entries = entries.ok_or_else(|| damaged("a key in the queue"))?;
        tasks.extend(entries.iter().map(|ready| ready.rank));
        let Some(last) = entries.get(HEAD - 1) else { break };
        rest.start = last.after_its_priority();
    }
    Ok(tasks)
}

async fn read_queue(tx: &Transaction, group: &str) -> Result<Option<api::Queue>> {
    let tasks =
        Vec::from_iter(read_heads(tx, group).await?.iter().map(|rank| keys::task(rank.run, rank.task)));
    let counted = keys::queue_depth(group);
    let (depth, records) = tokio::try_join!(tx.snapshot_get(&counted), tx.snapshot_get_many(&tasks))?;
    let times = records.into_iter().filter_map(|stored| decode_optional::<Task>(stored).ok()??.queued_at);
    let depth = counter(depth.as_deref()).max(tasks.len() as i64) as u64;
    Ok((!tasks.is_empty()).then(|| api::Queue {
        group: Project::plain(group).into(),
        depth,
        oldest: times.min().map(timestamp),
    }))
}
