//! How a project stands with the workers: which may serve it, and what it holds of them.

use porpoise_schema::{Project, api};
use porpoise_store::Transaction;

use super::workers;
use crate::rules::scope::{Refusal, Scope};
use crate::rules::share::Share;
use crate::{error::Result, storage, time::Now};

pub(super) struct Standing {
    pub project: Project,
    pub share: Share,
    /// Without projects, `share` counts nothing.
    pub has_projects: bool,
    pub workers: Vec<Seen>,
}

pub(super) struct Seen {
    pub worker: api::Worker,
    pub class: String,
    /// Why it may not serve the project. Nothing else of such a worker is told.
    pub barrier: Option<Barrier>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Barrier {
    Token,
    Claimed(String),
}

impl Standing {
    pub async fn read(tx: &Transaction, project: &Project, now: Now) -> Result<Self> {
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
        let workers = records.iter().zip(described).map(|(record, worker)| {
            let scope = Scope::of(record, |group| claimants[group]);
            let refusal = scope.refusal(project, |group| share.settings.groups.iter().any(|it| it == group));
            let barrier = refusal.map(|refusal| match refusal {
                Refusal::Claimed(group) => Barrier::Claimed(group.into()),
                Refusal::Token => Barrier::Token,
            });
            Seen { worker, class: scope.class().into(), barrier }
        });
        let has_projects = sharing.is_some_and(|it| it.is_complete);
        Ok(Self { project: project.clone(), workers: workers.collect(), share, has_projects })
    }

    /// How many attempts it has on the workers of these workers' classes.
    pub fn running_among(&self, workers: &[&Seen]) -> u32 {
        let accounts = self.share.accounts.iter();
        let here =
            accounts.filter(|it| it.group.is_empty() || workers.iter().any(|seen| seen.class == it.class));
        here.map(|account| account.turn.running).sum::<i64>().max(0) as u32
    }
}
