//! Schedules. The commit that starts an instant's run also moves its schedule past that instant, and
//! conflicts on the schedule's record, so any number of gateways make one run of it.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, stream};
use porpoise_schema::api::{self, StartRun};
use porpoise_schema::record::{self, Gap, Version};
use porpoise_schema::{Actor, AlertEvent, Project, RunId, keys, workflow::Schedule};
use porpoise_store::Direction;

use crate::error::{Error, Result};
use crate::rules::{self, reason::shorten, start::derived_id};
use crate::scheduler::{self, Scheduler, SchedulerTx};
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, after_key, alerts::Raised, decode, decode_optional, schedules::no_schedule};
use crate::time::{Now, timestamp};
use crate::{plan::Plan, plans::Plans};

/// The most schedules, and the most runs, of one transaction.
const FIRED_AT_ONCE: usize = 256;
/// How long one schedule's catching up may hold up those behind it.
const RUNS_EACH: usize = 32;
const PLANS_AT_ONCE: usize = 32;
const RETRY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Schedules {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
    pub(crate) scheduler: Arc<Scheduler>,
}

impl Schedules {
    /// Turns a schedule on or off, until the file's own `enabled` changes.
    pub async fn switch(&self, workflow: &str, enabled: bool, by: &Actor, now: Now) -> Result<()> {
        let switch = self.db.transact(|tx| async move {
            let (_, plan) = self.plans.of_version(workflow, tx.get(&keys::workflow(workflow)).await?).await?;
            let schedule = plan.workflow.schedule.as_ref().ok_or_else(|| no_schedule(workflow))?;
            let record =
                decode(&tx.get(&keys::schedule(workflow)).await?.ok_or_else(|| no_schedule(workflow))?)?;
            let switched = record::Schedule { enabled, switched_by: Some(by.name.clone()), ..record };
            storage::schedules::retime(&tx, switched, Some(schedule), now);
            audit::write(
                &tx,
                by,
                now,
                Change::to(if enabled { "schedule.on" } else { "schedule.off" }, workflow),
            );
            Ok(())
        });
        switch.await
    }

    /// With its next `count` instants.
    pub async fn get(&self, workflow: &str, count: usize) -> Result<api::Schedule> {
        let keys = &[keys::workflow(workflow), keys::schedule(workflow)];
        let mut stored = self.db.get_many(keys).await?;
        let (record, (_, plan)) =
            (stored.pop().flatten(), self.plans.of_version(workflow, stored.pop().flatten()).await?);
        let (record, schedule) =
            record.zip(plan.workflow.schedule.as_ref()).ok_or_else(|| no_schedule(workflow))?;
        self.describe(decode(&record)?, schedule, count).await
    }

    /// In the order of their workflows' names, each with its next instant.
    pub async fn list(
        &self,
        project: &Project,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Schedule>> {
        let range =
            &after_key(keys::schedules_in(project), after.map(|name| keys::schedule(&project.qualify(name))));
        let read = self.db.transact(|tx| async move {
            let pairs = tx.snapshot_range(range.clone(), limit, Direction::Forward).await?;
            let records =
                pairs.iter().map(|(_, value)| decode(value)).collect::<Result<Vec<record::Schedule>, _>>()?;
            let versions = tx
                .snapshot_get_many(&Vec::from_iter(records.iter().map(|it| keys::workflow(&it.workflow))))
                .await?;
            Ok::<_, Error>((records, versions))
        });
        let (records, versions) = read.await?;
        let next = records
            .last()
            .filter(|_| records.len() == limit)
            .map(|last| Project::plain(&last.workflow).into());
        let mut items = Vec::new();
        for (record, version) in records.into_iter().zip(versions) {
            // A workflow keeps the record when it drops its schedule, so that no instant can fire twice.
            let (_, plan) = self.plans.of_version(&record.workflow, version).await?;
            if let Some(schedule) = &plan.workflow.schedule {
                items.push(self.describe(record, schedule, 1).await?);
            }
        }
        Ok(api::Page { items, next })
    }

    async fn describe(
        &self,
        record: record::Schedule,
        schedule: &Schedule,
        count: usize,
    ) -> Result<api::Schedule> {
        let (project, mut dated) = (&Project::of(&record.workflow), None);
        if let Some(name) = &schedule.calendar {
            let read =
                self.db.transact(|tx| async move { storage::calendars::read(&tx, project, name).await });
            dated = Some(schedule.on(read.await?));
        }
        Ok(describe(record, dated.as_ref().unwrap_or(schedule), count))
    }

    /// Starts the runs of a page of the schedules that are due, and says whether there were any.
    pub async fn fire(&self, now: Now) -> Result<bool> {
        self.scheduler.transact(now, &(), |stx, ()| fire_page(stx).boxed()).await
    }
}

async fn fire_page(stx: &mut SchedulerTx<'_>) -> Result<bool> {
    let (tx, plans, now) = (stx.tx, &stx.scheduler.plans, stx.now);
    let until_now = keys::schedule_timers().start..keys::schedule_timer(now.wall + 1, "");
    let timers = tx.snapshot_range(until_now, FIRED_AT_ONCE, Direction::Forward).await?;
    let due: Vec<_> = timers.iter().filter_map(|(key, _)| keys::parse_schedule_timer(key)).collect();
    let read: Vec<_> =
        due.iter().flat_map(|(_, name)| [keys::schedule(name), keys::workflow(name)]).collect();
    let mut stored = tx.snapshot_get_many(&read).await?.into_iter();
    let loads = due.iter().map(|(at, name)| {
        let (record, version) = (stored.next().flatten(), stored.next().flatten());
        async move { (*at, name, record, plans.of_version(name, version).await) }.boxed()
    });
    let loaded: Vec<_> = stream::iter(Vec::from_iter(loads)).buffered(PLANS_AT_ONCE).collect().await;

    let mut left = FIRED_AT_ONCE;
    for (at, name, record, latest) in loaded {
        if left == 0 || tx.is_large() {
            break;
        }
        // An apply and a deletion write the record too, so this stands for the version as well.
        tx.conflict_on(keys::schedule(name));
        tx.clear(keys::schedule_timer(at, name));
        match (decode_optional::<record::Schedule>(record), latest) {
            (_, Err(error @ Error::Store(_))) => return Err(error),
            (Ok(Some(mut record)), Ok((version, plan))) => {
                left -= fire_one(stx, &mut record, &version, &plan, left.min(RUNS_EACH), now).await?;
                // One that is still catching up goes behind those that are due now.
                let next = record.next.map(|next| next.max(now.wall));
                storage::schedules::write(tx, record::Schedule { error: None, ..record }, next);
            }
            (Ok(Some(record)), Err(error)) => {
                let failed = record::Schedule { error: Some(shorten(error.to_string())), ..record };
                storage::schedules::write(tx, failed, Some(now.after(RETRY).wall));
            }
            (Err(error), _) => {
                tracing::error!(workflow = name, %error, "a schedule has stopped: apply a new version")
            }
            (Ok(None), _) => {}
        }
    }
    Ok(!due.is_empty())
}

/// Deals with up to `most` instants, and returns their number.
async fn fire_one(
    stx: &mut SchedulerTx<'_>,
    record: &mut record::Schedule,
    version: &Version,
    plan: &Plan,
    most: usize,
    now: Now,
) -> Result<usize> {
    let undated = plan.workflow.schedule.as_ref();
    let dated = undated
        .zip(storage::calendars::of(stx.tx, &plan.project, undated).await?)
        .map(|(it, days)| it.on(days));
    dated.iter().for_each(|dated| rules::schedule::pass_days_off(record, dated));
    let schedule = dated.as_ref().or(undated);
    let (first, reached) = (record.next, record.reached);
    let mut instants = rules::schedule::due(record, schedule, now.wall);
    if let Some((first, gap)) = first.zip(record.gaps.last()).filter(|_| record.reached != reached) {
        raise_gap(stx, plan, &Gap { first, ..gap.clone() });
    }
    instants.truncate(most);
    for &instant in &instants {
        let previous = record.last_run.as_deref().and_then(|id| id.try_into().ok());
        let id = derived_id(previous, format!("{instant} {}", version.name).as_bytes(), now);
        let body = StartRun { time: Some(timestamp(instant)), ..StartRun::default() };
        let origin =
            record::Run { trigger: "schedule".into(), started_by: "schedule".into(), ..Default::default() };
        let prepared = match schedule.and_then(|schedule| schedule.fault(timestamp(instant))) {
            Some(fault) => Err(Error::Invalid(fault)),
            None => stx.scheduler.prepare(Some(stx.tx), id, version.clone(), &body, origin, now).await,
        };
        match prepared {
            Ok(start) => {
                scheduler::run_state::start(stx, &start);
                record.last_run = Some(id.0.into());
            }
            Err(Error::Invalid(why)) => {
                let gap = Gap { first: instant, last: instant, reason: shorten(why) };
                raise_gap(stx, plan, &gap);
                rules::schedule::record_gap(record, gap);
            }
            Err(error) => return Err(error),
        }
        rules::schedule::advance(record, schedule, instant);
    }
    if dated.is_some() {
        rules::schedule::retime(record, undated, now.wall);
    }
    Ok(instants.len())
}

fn raise_gap(stx: &mut SchedulerTx, plan: &Plan, Gap { first, last, reason }: &Gap) {
    let until = if first == last { String::new() } else { format!(" to {:.0}", timestamp(*last)) };
    let alert = record::Alert {
        event: AlertEvent::SkippedSchedule.into(),
        at: stx.now.wall,
        reason: format!("no run for {:.0}{until}: {reason}", timestamp(*first)),
        workflow: Some(plan.workflow.name.clone()),
        ..Default::default()
    };
    stx.raised.push(Raised { project: plan.project.clone(), alert, tags: plan.workflow.tags.clone() });
}

fn describe(mut record: record::Schedule, schedule: &Schedule, count: usize) -> api::Schedule {
    if schedule.calendar.is_some() {
        rules::schedule::pass_days_off(&mut record, schedule);
    }
    let first = record.next.map(timestamp);
    let later = first.filter(|_| record.enabled).into_iter().flat_map(|first| schedule.after(first));
    let skipped = |record::Gap { first, last, reason }| api::Skipped {
        first: timestamp(first),
        last: timestamp(last),
        reason,
    };
    let mut next = Vec::from_iter(first.into_iter().chain(later).take(count));
    let fault = next.iter().enumerate().find_map(|(at, &instant)| Some((at, schedule.fault(instant)?)));
    next.truncate(fault.as_ref().map_or(count, |(at, _)| *at));
    let warning = fault.map(|(_, why)| why);
    api::Schedule {
        error: record.error.or_else(|| warning.clone().filter(|_| next.is_empty())),
        next,
        warning,
        calendar: schedule.calendar.clone(),
        business_day: schedule.business_days.clone(),
        workflow: Project::plain(&record.workflow).into(),
        cron: schedule.text.clone(),
        dialect: schedule.dialect,
        timezone: schedule.timezone.clone(),
        missed: schedule.missed,
        enabled: record.enabled,
        switched_by: record.switched_by,
        last_run: record.last_run.and_then(|id| RunId::try_from(&id[..]).ok()).map(|id| id.to_string()),
        skipped: record.gaps.into_iter().map(skipped).collect(),
    }
}
