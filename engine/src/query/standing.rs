//! How a project stands with the workers: which may serve it, and what it holds of them.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use porpoise_schema::{Project, SessionId, api, workflow::Task};
use porpoise_store::Transaction;

use super::{room, workers};
use crate::rules::scope::{Refusal, Scope};
use crate::rules::share::Share;
use crate::{error::Result, storage, time::Now};

pub(super) struct Standing {
    pub project: Project,
    /// Without projects, it counts nothing.
    pub share: Share,
    pub workers: Vec<Seen>,
}

pub(super) struct Seen {
    pub worker: api::Worker,
    /// How many of its slots other projects hold, if a queued task waits for it.
    pub held_by_others: u32,
    /// Why it may not serve the project. Nothing else of such a worker is told.
    pub barrier: Option<Barrier>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Barrier {
    Token,
    Claimed(String),
}

impl Standing {
    /// The workers that may run a task, whether or not they have room.
    pub fn able(&self, task: &Task) -> impl Iterator<Item = &Seen> {
        self.of_any_size(task).filter(|it| room::is_large_enough(&it.worker, task.demand()))
    }

    /// With those that are too small for it.
    pub fn of_any_size(&self, task: &Task) -> impl Iterator<Item = &Seen> {
        self.workers.iter().filter(move |Seen { worker, barrier, .. }| {
            let runs_it = worker.task_types.iter().any(|it| it == task.body.worker_type());
            barrier.is_none() && runs_it && worker.groups.contains(&task.group)
        })
    }

    /// `queued` has the groups of the tasks whose wait is to be explained.
    pub async fn read(
        tx: &Transaction,
        project: &Project,
        queued: &BTreeSet<&str>,
        now: Now,
    ) -> Result<Self> {
        let (sessions, (share, _), sharing) = tokio::try_join!(
            storage::sessions::read_workers(tx, None, usize::MAX),
            storage::shares::read(tx, project),
            storage::shares::read_sharing(tx)
        )?;
        let records = Vec::from_iter(sessions.iter().map(|(_, worker)| worker));
        let (claimants, described) = tokio::try_join!(
            storage::shares::count_claimants(tx, &records),
            workers::describe_all(tx, sessions.clone(), now)
        )?;
        let is_sharing = sharing.is_some_and(|it| it.is_complete) && share.room() > 0;
        let (running, mut reads) = (share.running(), Vec::new());
        for ((session, record), worker) in sessions.iter().zip(described) {
            let scope = Scope::of(record, |group| claimants[group]);
            let refusal = scope.refusal(project, |group| share.settings.groups.iter().any(|it| it == group));
            let barrier = refusal.map(|refusal| match refusal {
                Refusal::Claimed(group) => Barrier::Claimed(group.into()),
                Refusal::Token => Barrier::Token,
            });
            let is_awaited = barrier.is_none() && worker.groups.iter().any(|it| queued.contains(it.as_str()));
            let in_use = if is_sharing && is_awaited { worker.running } else { 0 };
            reads.push(async move {
                let own = if in_use > 0 && running > 0 { count_own(tx, *session, project).await? } else { 0 };
                Ok(Seen { worker, held_by_others: in_use.saturating_sub(own), barrier })
            });
        }
        let workers: Result<_> = try_join_all(reads).await;
        Ok(Self { project: project.clone(), workers: workers?, share })
    }
}

/// How many of a project's attempts a session holds.
async fn count_own(tx: &Transaction, session: SessionId, project: &Project) -> Result<u32> {
    let held = storage::sessions::read_held(tx, session, usize::MAX).await?;
    let owners = held.into_iter().map(|(_, held)| held.charge.unwrap_or_default().project);
    Ok(owners.filter(|owner| Project::from_stored(owner) == *project).count() as u32)
}
