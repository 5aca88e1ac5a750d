//! Making, previewing, cancelling and reading backfills.

use futures::{FutureExt, future::try_join_all};
use porpoise_schema::{
    RunId, RunState,
    api::{self, MAX_BACKFILL_LIMIT, NewBackfill, StartRun},
    keys,
    record::{self, Backfill, Halt, Instants, JobKind},
};
use porpoise_store::{Direction, Transaction, counter};
use prost::Message;
use serde_json::Value;

use crate::{
    Engine, Error, Now,
    error::{damaged, decode, decode_optional},
    now::timestamp,
    rules::backfill::{self as rules, Counts},
    step::{job, with_reason},
    view::page_of,
};

pub(crate) const INSTANTS_A_PAGE: u32 = 128;
/// How many of an instant's runs are looked at: the newest.
const RUNS_SEEN: usize = 100;

/// Part of every commit that changes a run's state.
pub(crate) fn index(tx: &Transaction, id: RunId, run: &record::Run) {
    if run.is_dated() {
        tx.set(keys::dated(&run.workflow, run.time, id), vec![run.state as u8]);
    }
}

pub(crate) async fn states_at(tx: &Transaction, workflow: &str, time: i64) -> Result<Vec<RunState>, Error> {
    let entries = tx.range(keys::dated_at(workflow, time), RUNS_SEEN, Direction::Backward).await?;
    entries
        .iter()
        .map(|(_, state)| RunState::try_from(counter(Some(state)) as i32).map_err(damaged))
        .collect()
}

pub(crate) async fn read_counts(tx: &Transaction, id: RunId) -> Result<Counts, Error> {
    let states = [RunState::Succeeded, RunState::Failed, RunState::Cancelled, RunState::Skipped];
    let keys = states.map(|state| keys::backfill_count(id, state));
    let stored = try_join_all(keys.iter().map(|key| tx.get(key))).await?;
    let count = |at: usize| counter(stored[at].as_deref()) as u32;
    Ok(Counts { succeeded: count(0), failed: count(1), cancelled: count(2) + count(3) })
}

pub(crate) fn origin(id: RunId, by: &str) -> record::Run {
    record::Run {
        trigger: "backfill".into(),
        started_by: by.into(),
        backfill: Some(id.0.into()),
        ..Default::default()
    }
}

fn no_backfill(id: RunId) -> Error {
    Error::NotFound(format!("there is no backfill {id}"))
}

impl Engine {
    /// The instants of a request that is sound, and the workflow's time zone.
    async fn plan_backfill(
        &self,
        workflow: &str,
        request: &NewBackfill,
        now: Now,
    ) -> Result<(Vec<i64>, String), Error> {
        if request.limit.is_some_and(|limit| !(1..=MAX_BACKFILL_LIMIT).contains(&limit)) {
            return Err(Error::Invalid(format!("a backfill's limit is from 1 to {MAX_BACKFILL_LIMIT}")));
        }
        let (version, plan) = self.latest(workflow, self.peek(&keys::workflow(workflow)).await?).await?;
        // An instant that the schedule has yet to fire is the schedule's.
        let schedule = decode_optional::<record::Schedule>(self.peek(&keys::schedule(workflow)).await?);
        let horizon =
            schedule.ok().flatten().and_then(|it| it.next).map_or(now.wall, |next| now.wall.min(next - 1));
        let times = rules::instants(request, &plan.workflow, timestamp(horizon)).map_err(Error::Invalid)?;
        let first = StartRun {
            params: request.params.clone(),
            time: Some(timestamp(times[0])),
            ..StartRun::default()
        };
        self.new_start(RunId([0; 16]), version, &first, origin(RunId([0; 16]), ""), now).await?;
        Ok((times, plan.workflow.timezone.clone()))
    }

    /// The instants that would get a run if each had its turn now.
    pub async fn preview_backfill(
        &self,
        workflow: &str,
        request: &NewBackfill,
        now: Now,
    ) -> Result<api::BackfillPreview, Error> {
        let (all, timezone) = self.plan_backfill(workflow, request, now).await?;
        let mut times = Vec::new();
        for page in all.chunks(INSTANTS_A_PAGE as usize) {
            let read = |tx| async move {
                try_join_all(page.iter().map(|&time| states_at(&tx, workflow, time))).await
            };
            let found = page.iter().zip(self.store.transact(read).await?);
            times.extend(
                found.filter(|(_, states)| rules::wants(request.which, states)).map(|(&it, _)| timestamp(it)),
            );
        }
        Ok(api::BackfillPreview { timezone, total: all.len() as u32, times })
    }

    /// Stores a backfill under `id`, and starts its first runs. Commits that end them start the rest.
    pub async fn start_backfill(
        &self,
        id: RunId,
        workflow: &str,
        request: &NewBackfill,
        by: &str,
        now: Now,
    ) -> Result<(), Error> {
        let (times, _) = self.plan_backfill(workflow, request, now).await?;
        let record = Backfill {
            workflow: workflow.into(),
            which: request.which.into(),
            limit: request.limit.unwrap_or(1),
            params: Value::Object(request.params.clone()).to_string().into_bytes(),
            priority: request.priority.map(Into::into),
            first: times[0],
            last: times[times.len() - 1],
            total: times.len() as u32,
            created_by: by.into(),
            created_at: now.wall,
            ..Backfill::default()
        };
        let input = (record, times);
        let start = self.step(now, &input, |step, (record, times)| {
            async move {
                if step.tx.get(&keys::backfill(id)).await?.is_none() {
                    step.tx.set(keys::backfill(id), record.encode_to_vec());
                    for (times, page) in times.chunks(INSTANTS_A_PAGE as usize).zip(0..) {
                        step.tx.set(
                            keys::backfill_instants(id, page),
                            Instants { times: times.into() }.encode_to_vec(),
                        );
                    }
                    step.visit_backfill(id);
                }
                Ok(())
            }
            .boxed()
        });
        start.await
    }

    /// It starts no more runs, and those under way are cancelled.
    pub async fn cancel_backfill(&self, id: RunId, by: &str, now: Now) -> Result<(), Error> {
        let cancel = self.step(now, by, |step, by| {
            async move {
                let (tx, key) = (step.tx, keys::backfill(id));
                let record: Backfill =
                    decode_optional(tx.get(&key).await?)?.ok_or_else(|| no_backfill(id))?;
                if record.cancelled {
                    return Ok(());
                } else if record.ended_at.is_some() {
                    return Err(Error::Conflict(format!("backfill {id} has already {}", record.state())));
                }
                let reason = format!("cancelled by {by}");
                let halt = with_reason(
                    job(JobKind::Halt, 1, Halt::Cancel as u32),
                    format!("its backfill was {reason}"),
                );
                for (_, run) in
                    tx.snapshot_range(keys::backfill_runs(id), usize::MAX, Direction::Forward).await?
                {
                    step.push(run[..].try_into().map_err(damaged)?, halt.clone());
                }
                tx.set(key, Backfill { cancelled: true, reason: Some(reason), ..record }.encode_to_vec());
                step.visit_backfill(id);
                Ok(())
            }
            .boxed()
        });
        cancel.await
    }

    pub async fn backfill(&self, id: RunId) -> Result<api::Backfill, Error> {
        let read = self.store.transact(|tx| async move {
            let stored = tx.snapshot_get(&keys::backfill(id)).await?;
            describe(&tx, id, &stored.ok_or_else(|| no_backfill(id))?).await
        });
        read.await
    }

    /// Newest first, from the one before `before`.
    pub async fn backfills(
        &self,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<api::Page<api::Backfill>, Error> {
        let all = keys::backfills();
        let range = &(all.start..before.map_or(all.end, keys::backfill));
        let read = self.store.transact(|tx| async move {
            let stored = tx.snapshot_range(range.clone(), limit + 1, Direction::Backward).await?;
            try_join_all(
                stored.iter().filter_map(|(key, it)| Some(describe(&tx, keys::parse_backfill(key)?, it))),
            )
            .await
        });
        Ok(page_of(read.await?, limit, |last| last.id.clone()))
    }
}

async fn describe(tx: &Transaction, id: RunId, stored: &[u8]) -> Result<api::Backfill, Error> {
    let (record, counts) = (decode::<Backfill>(stored)?, read_counts(tx, id).await?);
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
        workflow: record.workflow,
        reason: record.reason,
        created_by: record.created_by,
    })
}
