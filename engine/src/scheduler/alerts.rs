//! Raising alerts for what a transaction does to runs. They are stored by its commit, so each event has one.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::record::{Alert, Run};
use porpoise_schema::{AlertEvent, AttemptId, Project, RunId, RunState, keys};
use porpoise_store::counter;

use super::transaction::{SchedulerTx, attributed};
use crate::error::{Error, Result};
use crate::rules::{self, reason::shorten};
use crate::storage::{self, alerts::Raised, format::format_in_force};

/// The first format whose gateways keep track of which workflows are failing.
const TRACKED_SINCE: u32 = 5;
/// How many of a run's failures are searched for the one that it has failed by.
const FAILURES_SEEN: usize = 256;

/// `details` has all but what follows from the run, and may have a time that it must not come before.
fn raise(stx: &mut SchedulerTx, id: RunId, event: AlertEvent, details: Alert) {
    let (plan, record) = stx.records.plan_and_run(id);
    // The failure of a part is that of its parent's task.
    if record.is_trial() || record.is_part() {
        return;
    }
    let (workflow, run) = (Some(plan.workflow.name.clone()), Some(id.0.into()));
    let alert = Alert { event: event.into(), at: stx.now.wall.max(details.at), workflow, run, ..details };
    stx.raised.push(Raised { project: plan.project.clone(), alert, tags: plan.workflow.tags.clone() });
}

pub(super) fn of_run(stx: &mut SchedulerTx, id: RunId, event: AlertEvent, reason: String) {
    raise(stx, id, event, Alert { reason, ..Alert::default() });
}

/// For a task that has just failed. Its items count only through it.
pub(super) fn task_failed(stx: &mut SchedulerTx, id: RunId, task: u32) {
    if stx.records.of(id).plan.item(task).is_none() {
        let details = failure(stx, id, task);
        raise(stx, id, AlertEvent::TaskFailure, details);
    }
}

/// Of a task or an item that has been fetched.
fn failure(stx: &mut SchedulerTx, id: RunId, task: u32) -> Alert {
    let plan = stx.records.of(id).plan.clone();
    let Some(record) = stx.records.peek(id, task) else { return Alert::default() };
    // Number 0 stands for an item's last attempt, which is looked up when the alert is sent.
    let item =
        record.items.as_ref().and_then(|items| items.first_failed).map(|at| (plan.item_id(task, at), 0));
    let attempt = record.attempt.as_ref().filter(|it| it.number > record.earlier && !it.worker.is_empty());
    let log = item.or(attempt.map(|it| (task, it.number)));
    Alert {
        reason: record.reason.clone(),
        task: Some(plan.name(task).into()),
        worker: attempt.map(|it| it.worker.clone()),
        log: log.map(|(task, number)| AttemptId { run: id, task, number }.to_token()),
        ..Alert::default()
    }
}

/// For a run that has just been set aside. `run` is what can be read of it.
pub(super) async fn set_aside(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    run: Option<Run>,
    cause: &str,
) -> Result<()> {
    let run = run.filter(|run| !run.workflow.is_empty());
    let alert = Alert {
        event: AlertEvent::Stuck.into(),
        at: stx.now.wall,
        reason: shorten(format!("the run is set aside: {cause}")),
        workflow: run.as_ref().map(|run| Project::plain(&run.workflow).into()),
        run: Some(id.0.into()),
        ..Alert::default()
    };
    let (project, tags) = match run {
        Some(run) => {
            let plan = stx.scheduler.plans.get(&run.definition).await;
            (Some(run.project()), plan.map(|plan| plan.workflow.tags.clone()).unwrap_or_default())
        }
        None => match storage::runs::locate(&stx.scheduler.db, id).await {
            Err(error @ Error::Store(_)) => return Err(error),
            listed => (listed.ok().flatten().map(|(project, _)| project), Vec::new()),
        },
    };
    stx.raised.extend(project.map(|project| Raised { project, alert, tags }));
    Ok(())
}

/// Raises `failure` and `recovered` for the verdicts of a transaction. It reads one key for each workflow, and a success
/// conflicts on that only if it ends a series of failures.
pub(super) async fn of_verdicts(stx: &mut SchedulerTx<'_>) -> Result<()> {
    let runs = std::mem::take(&mut stx.verdicts).into_iter().map(|id| (id, stx.records.of(id).run()));
    let runs = Vec::from_iter(runs.filter(|(_, run)| !run.is_trial() && !run.is_part()));
    if format_in_force(stx.tx).await? < TRACKED_SINCE {
        return Ok(());
    }
    let workflows = BTreeSet::from_iter(runs.iter().map(|(_, run)| run.workflow.as_str()));
    let stored =
        stx.tx.snapshot_get_many(&Vec::from_iter(workflows.iter().map(|it| keys::failing(it)))).await?;
    let times = stored.iter().map(|it| it.as_deref().map(|time| counter(Some(time))));
    let mut failed_at = BTreeMap::from_iter(workflows.into_iter().zip(times));
    for (id, run) in &runs {
        let (key, has_failed) = (keys::failing(&run.workflow), run.verdict() == RunState::Failed);
        let earlier = failed_at.insert(&run.workflow, has_failed.then_some(stx.now.wall)).flatten();
        if has_failed {
            stx.tx.set(key, stx.now.wall.to_le_bytes().into());
            attributed(*id, Box::pin(run_failed(stx, *id, run))).await?;
        } else if let Some(failed_at) = earlier {
            stx.tx.conflict_on(key.clone());
            stx.tx.clear(key);
            let reason = "this run has succeeded, and the last to end had failed".into();
            // Alerts are sent in the order of their times, and the failure's may be from a clock that is ahead.
            raise(stx, *id, AlertEvent::Recovered, Alert { reason, at: failed_at + 1, ..Alert::default() });
        }
    }
    Ok(())
}

async fn run_failed(stx: &mut SchedulerTx<'_>, id: RunId, run: &Run) -> Result<()> {
    let (plan, failures) =
        (stx.records.of(id).plan.clone(), storage::tasks::read_failures(stx.tx, id, FAILURES_SEEN).await?);
    let blamed = failures.iter().find(|&&task| rules::run::blames(run, &plan.name(task)));
    let mut details = Alert::default();
    if let Some(&task) = blamed.or(failures.iter().find(|&&task| !plan.task(task).allow_failure)) {
        stx.records.fetch_tasks(id, &[task]).await?;
        details = failure(stx, id, task);
    }
    raise(stx, id, AlertEvent::Failure, Alert { reason: run.reason().into(), ..details });
    Ok(())
}
