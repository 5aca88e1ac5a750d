//! Making, previewing, cancelling and reading backfills.

use std::sync::Arc;

use futures::{FutureExt, future::try_join_all};
use porpoise_schema::api::{self, MAX_BACKFILL_LIMIT, NewBackfill, StartRun};
use porpoise_schema::record::{self, Backfill, Halt, Instants};
use porpoise_schema::{Actor, Project, RunId, keys};
use porpoise_store::{Direction, Transaction};
use prost::Message;
use serde_json::Value;

use crate::error::{Error, Result, damaged};
use crate::rules;
use crate::rules::job::{GlobalJob, Job};
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, backfills::INSTANTS_A_PAGE, before_key, decode, decode_optional, page_of};
use crate::time::{Now, timestamp};
use crate::{plan::Plan, plans::Plans, scheduler::Scheduler};

pub struct Backfills {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
    pub(crate) scheduler: Arc<Scheduler>,
}

impl Backfills {
    /// The instants of a request that is sound, and the workflow's time zone.
    async fn instants(&self, workflow: &str, request: &NewBackfill, now: Now) -> Result<(Vec<i64>, String)> {
        if request.limit.is_some_and(|limit| !(1..=MAX_BACKFILL_LIMIT).contains(&limit)) {
            return Err(Error::Invalid(format!("a backfill's limit is from 1 to {MAX_BACKFILL_LIMIT}")));
        }
        let (version, plan) = self.plans.latest(workflow).await?;
        // An instant that the schedule has yet to fire is the schedule's.
        let schedule = decode_optional::<record::Schedule>(self.db.get(&keys::schedule(workflow)).await?);
        let horizon =
            schedule.ok().flatten().and_then(|it| it.next).map_or(now.wall, |next| now.wall.min(next - 1));
        let Plan { project, workflow: definition, .. } = &*plan;
        let read =
            |tx| async move { storage::calendars::of(&tx, project, definition.schedule.as_ref()).await };
        let calendar = self.db.transact(read).await?;
        let times = rules::backfill::instants(request, (definition, calendar), timestamp(horizon))
            .map_err(Error::Invalid)?;
        let first = StartRun {
            params: request.params.clone(),
            time: Some(timestamp(times[0])),
            ..StartRun::default()
        };
        self.scheduler
            .prepare(None, RunId([0; 16]), version, &first, rules::backfill::origin(RunId([0; 16]), ""), now)
            .await?;
        Ok((times, plan.workflow.timezone.clone()))
    }

    /// The instants that would get a run if the backfill reached each now.
    pub async fn preview(
        &self,
        workflow: &str,
        request: &NewBackfill,
        now: Now,
    ) -> Result<api::BackfillPreview> {
        let (all, timezone) = self.instants(workflow, request, now).await?;
        let mut times = Vec::new();
        for page in all.chunks(INSTANTS_A_PAGE as usize) {
            let read = |tx| async move {
                try_join_all(page.iter().map(|&time| storage::runs::states_at(&tx, workflow, time))).await
            };
            let found = page.iter().zip(self.db.transact(read).await?);
            let chosen = found.filter(|(_, states)| rules::backfill::wants(request.which, states));
            times.extend(chosen.map(|(&time, _)| timestamp(time)));
        }
        Ok(api::BackfillPreview { timezone, total: all.len() as u32, times })
    }

    /// Stores a backfill under `id`, and starts its first runs. Commits that end them start the rest.
    pub async fn start(
        &self,
        id: RunId,
        workflow: &str,
        request: &NewBackfill,
        by: &Actor,
        now: Now,
    ) -> Result<()> {
        let (times, _) = self.instants(workflow, request, now).await?;
        let record = Backfill {
            workflow: workflow.into(),
            which: request.which.into(),
            limit: request.limit.unwrap_or(1),
            params: Value::Object(request.params.clone()).to_string().into_bytes(),
            priority: request.priority.map(Into::into),
            first: times[0],
            last: times[times.len() - 1],
            total: times.len() as u32,
            created_by: by.name.clone(),
            created_at: now.wall,
            ..Backfill::default()
        };
        let input = (record, times, by);
        let start = self.scheduler.transact(now, &input, |stx, (record, times, by)| {
            async move {
                if stx.tx.get(&keys::backfill(id)).await?.is_none() {
                    stx.tx.set(keys::backfill(id), record.encode_to_vec());
                    storage::backfills::index(stx.tx, id, record);
                    for (times, page) in times.chunks(INSTANTS_A_PAGE as usize).zip(0..) {
                        let instants = Instants { times: times.into() };
                        stx.tx.set(keys::backfill_instants(id, page), instants.encode_to_vec());
                    }
                    audit::write(stx.tx, by, now, change("backfill.start", id, record));
                    stx.push_global(GlobalJob::AdvanceBackfill(id));
                }
                Ok(())
            }
            .boxed()
        });
        start.await
    }

    /// It starts no more runs, and those under way are cancelled.
    pub async fn cancel(&self, id: RunId, by: &Actor, now: Now) -> Result<()> {
        let cancel = self.scheduler.transact(now, by, |stx, by| {
            async move {
                let (tx, key) = (stx.tx, keys::backfill(id));
                let record: Backfill =
                    decode_optional(tx.get(&key).await?)?.ok_or_else(|| Error::no_backfill(id))?;
                if record.cancelled {
                    return Ok(());
                } else if record.ended_at.is_some() {
                    return Err(Error::Conflict(format!("backfill {id} has already {}", record.state())));
                }
                let reason = format!("cancelled by {}", by.name);
                audit::write(tx, by, now, change("backfill.cancel", id, &record));
                let halt = Job::halt_unless_retried(Halt::Cancel, format!("its backfill was {reason}"));
                for (_, run) in
                    tx.snapshot_range(keys::backfill_runs(id), usize::MAX, Direction::Forward).await?
                {
                    stx.push(run[..].try_into().map_err(damaged)?, halt.clone());
                }
                tx.set(key, Backfill { cancelled: true, reason: Some(reason), ..record }.encode_to_vec());
                stx.push_global(GlobalJob::AdvanceBackfill(id));
                Ok(())
            }
            .boxed()
        });
        cancel.await
    }

    pub async fn get(&self, id: RunId) -> Result<api::Backfill> {
        let read = self.db.transact(|tx| async move {
            let stored = tx.snapshot_get(&keys::backfill(id)).await?;
            describe(&tx, id, &stored.ok_or_else(|| Error::no_backfill(id))?).await
        });
        read.await
    }

    pub async fn project(&self, id: RunId) -> Result<Project> {
        let record: Backfill =
            self.db.read(&keys::backfill(id)).await?.ok_or_else(|| Error::no_backfill(id))?;
        Ok(Project::of(&record.workflow))
    }

    /// Newest first, from the one before `before`.
    pub async fn list(
        &self,
        project: &Project,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<api::Page<api::Backfill>> {
        let range = &before_key(keys::backfills_in(project), before.map(|id| keys::backfill_in(project, id)));
        let read = self.db.transact(|tx| async move {
            let entries = tx.snapshot_range(range.clone(), limit + 1, Direction::Backward).await?;
            let ids = entries
                .iter()
                .map(|(_, id)| RunId::try_from(&id[..]).map_err(damaged))
                .collect::<Result<Vec<_>>>()?;
            let stored =
                tx.snapshot_get_many(&Vec::from_iter(ids.iter().copied().map(keys::backfill))).await?;
            try_join_all(
                ids.iter().zip(&stored).filter_map(|(&id, it)| Some(describe(&tx, id, it.as_ref()?))),
            )
            .await
        });
        Ok(page_of(read.await?, limit, |last| last.id.clone()))
    }
}

fn change(action: &str, id: RunId, backfill: &Backfill) -> Change {
    let (project, workflow) = Project::split(&backfill.workflow);
    Change::new(action, Some(&project), id).with(workflow)
}

async fn describe(tx: &Transaction, id: RunId, stored: &[u8]) -> Result<api::Backfill> {
    let (record, counts) = (decode::<Backfill>(stored)?, storage::backfills::read_counts(tx, id).await?);
    Ok(api::Backfill {
        id: id.to_string(),
        state: record.state(),
        which: record.which(),
        limit: record.limit,
        first: timestamp(record.first),
        last: timestamp(record.last),
        total: record.total,
        remaining: record.total - record.reached,
        passed_over: record.reached - record.started,
        running: record.started - counts.ended(),
        succeeded: counts.succeeded,
        failed: counts.failed,
        cancelled: counts.cancelled,
        created_at: timestamp(record.created_at),
        ended_at: record.ended_at.map(timestamp),
        project: Project::of(&record.workflow),
        workflow: Project::plain(&record.workflow).into(),
        reason: record.reason,
        created_by: record.created_by,
    })
}
