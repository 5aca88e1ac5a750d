//! The waiting side of dependents. A task keeps the periods that it still lacks, and a waiter key for each.

use futures::future::try_join_all;

use porpoise_schema::keys::{self, Topic};
use porpoise_schema::record::{Link, Outcome, Period};
use porpoise_schema::workflow::{Body, Dependent, Upstream, Use};
use porpoise_schema::{Project, RunId};
use porpoise_store::{Direction, KeyRange, Transaction};
use prost::Message;

use super::{deadlocks, tasks, transaction::SchedulerTx};
use crate::error::{Error, Result};
use crate::rules::{self, dependent::Progress, reason::shorten, task::TaskEvent};
use crate::storage::{self, is_empty};

/// How many of its upstreams' runs a dependent's span links to.
const MAX_LINKS: usize = 32;

enum Finding {
    /// By this run, or by one that has no span.
    Met(Link),
    Missing(Period),
}

pub(super) async fn begin(stx: &mut SchedulerTx<'_>, id: RunId, task: u32, spec: &Dependent) -> Result<()> {
    let (plan, run) = stx.records.plan_and_run(id);
    tasks::change(stx, id, task, TaskEvent::Began { reason: String::new(), child: None })?;
    let periods = rules::dependent::periods(spec, run.time, &plan.workflow.timezone);
    match unshared(stx, &plan.project, spec).await?.map_or(periods, Err) {
        Err(cause) => tasks::end_wait(stx, id, task, Outcome::Unrunnable, cause),
        Ok(periods) => {
            let missing = still_missing(stx, id, task, spec, &periods).await?;
            for key in missing
                .iter()
                .flat_map(|period| storage::dependents::waiter_keys(id, task, &spec.upstreams, period))
            {
                stx.tx.set(key, Vec::new());
            }
            stx.records.of(id).task_mut(task).periods = missing;
            update(stx, id, task, spec)
        }
    }
}

/// An upstream has recorded a completion in one of a dependent's periods.
pub(super) async fn check_period(stx: &mut SchedulerTx<'_>, id: RunId, task: u32, number: u32) -> Result<()> {
    let loaded = stx.records.of(id);
    let plan = loaded.plan.clone();
    let (spec, periods) = (plan.task(task), &loaded.task(task).periods);
    let Body::Dependent(dependent) = &spec.body else { return Ok(()) };
    if periods.iter().all(|period| period.number != number) {
        return Ok(());
    }
    if let Some(cause) = unshared(stx, &plan.project, dependent).await? {
        return tasks::end_wait(stx, id, task, Outcome::Unrunnable, cause);
    }
    let periods = &stx.records.of(id).task(task).periods;
    // A new run in a period that has failed notifies nobody, so one that could fail the task is read again.
    let (doubtful, mut missing): (Vec<_>, Vec<_>) = periods
        .iter()
        .partition(|period| period.number == number || rules::dependent::is_fatal(dependent, period));
    missing.extend(still_missing(stx, id, task, dependent, &doubtful).await?);
    missing.sort_by_key(|period| period.number);
    let is_met = |period: &&Period| missing.binary_search_by_key(&period.number, |it| it.number).is_err();
    tasks::stop_waiting_for(stx, id, task, spec, &Vec::from_iter(doubtful.iter().filter(is_met).copied()));
    stx.budget.spend(missing.len() / 16);
    if stx.records.of(id).task(task).periods != missing {
        stx.records.of(id).task_mut(task).periods = missing;
        update(stx, id, task, dependent)?;
    }
    Ok(())
}

/// Why it cannot learn of the results of an upstream that is another project's, if that is so.
async fn unshared(stx: &mut SchedulerTx<'_>, project: &Project, spec: &Dependent) -> Result<Option<String>> {
    let foreign = Vec::from_iter(spec.upstreams.iter().filter(|it| Project::of(&it.workflow) != *project));
    let latest = stx
        .tx
        .snapshot_get_many(&Vec::from_iter(foreign.iter().map(|it| keys::workflow(&it.workflow))))
        .await?;
    stx.upstream_events.fetch(foreign.iter().map(|it| it.workflow.as_str()).collect()).await?;
    for (Upstream { workflow, task, .. }, latest) in foreign.into_iter().zip(latest) {
        let found = stx.scheduler.plans.of_version_for((project, Use::Dependent), workflow, latest).await;
        match found.and_then(|(_, plan)| if task.is_empty() { Ok(0) } else { plan.find(task) }) {
            Err(Error::NotFound(cause)) => return Ok(Some(cause)),
            found => found?,
        };
        let subscribed = stx.upstream_events.subscriptions(workflow).await?;
        if !subscribed.is_some_and(|it| it.all || it.tasks.binary_search(task).is_ok()) {
            return Ok(Some(format!(
                "{workflow:?} was shared only after this workflow was applied: apply it again"
            )));
        }
    }
    Ok(None)
}

fn update(stx: &mut SchedulerTx, id: RunId, task: u32, spec: &Dependent) -> Result<()> {
    let loaded = stx.records.of(id);
    let plan = loaded.plan.clone();
    let record = loaded.task_mut(task);
    match rules::dependent::progress(spec, &record.periods, &plan.workflow.timezone) {
        Progress::Met => {
            tasks::end_wait(stx, id, task, Outcome::Succeeded, "what it depends on has succeeded".into())
        }
        Progress::Failed(what) => {
            let reason = if record.periods.iter().any(|period| period.circular) {
                format!("it would wait for ever for {what}: the run that it needs is waiting for this task")
            } else {
                format!("every run has ended without a success of {what}")
            };
            tasks::end_wait(stx, id, task, Outcome::Failed, reason)
        }
        Progress::Open(what) => {
            record.reason = shorten(format!("waiting for {what}"));
            Ok(())
        }
    }
}

async fn still_missing(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    task: u32,
    spec: &Dependent,
    periods: &[Period],
) -> Result<Vec<Period>> {
    let run = stx.records.of(id).run();
    let each =
        periods.iter().map(|&it| examine(stx.tx, &run.workflow, &spec.upstreams[it.upstream as usize], it));
    let found = try_join_all(each).await?;
    stx.budget.spend(4 * periods.len());
    let (mut missing, blocked) = (Vec::new(), deadlocks::blocked_by(stx, id, task).await?);
    for finding in found {
        match finding {
            Finding::Missing(period) => {
                let upstream = &spec.upstreams[period.upstream as usize];
                missing.push(Period {
                    circular: deadlocks::is_circular(stx, &blocked, upstream, &period).await?,
                    ..period
                })
            }
            Finding::Met(link) if link.span != 0 && stx.records.of(id).task(task).links.len() < MAX_LINKS => {
                stx.records.of(id).task_mut(task).links.push(link)
            }
            Finding::Met(_) => {}
        }
    }
    Ok(missing)
}

async fn examine(tx: &Transaction, own: &str, upstream: &Upstream, period: Period) -> Result<Finding> {
    let (Upstream { workflow, task, .. }, times) = (upstream, period.start..period.end);
    let (succeeded, ended) = tokio::try_join!(
        first_completion(tx, keys::completions(Topic::success(workflow, task), times.clone())),
        first_completion(tx, keys::completions(Topic::end(workflow), times.clone())),
    )?;
    // A workflow that depends on itself has nothing to wait for before its first run.
    let until_then = i64::MIN..period.end;
    let precedes_first_run = async || {
        let has_ended = first_completion(tx, keys::completions(Topic::end(workflow), until_then.clone()))
            .await?
            .is_some();
        Ok::<_, Error>(!has_ended && is_empty(tx, keys::live_in(workflow, until_then.clone())).await?)
    };
    if succeeded.is_some() || workflow == own && precedes_first_run().await? {
        return Ok(Finding::Met(succeeded.unwrap_or_default()));
    }
    Ok(Finding::Missing(Period {
        failed: ended.is_some() && is_empty(tx, keys::live_in(workflow, times)).await?,
        ..period
    }))
}

/// A completion is never cleared, so only its absence can be a conflict.
async fn first_completion(tx: &Transaction, completions: KeyRange) -> Result<Option<Link>> {
    let first = tx.snapshot_range(completions.clone(), 1, Direction::Forward).await?.pop();
    if first.is_none() {
        tx.conflict_on_range(completions);
    }
    Ok(first.map(|(_, link)| Link::decode(&*link).unwrap_or_default()))
}
