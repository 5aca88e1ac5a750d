//! The upstream's side of dependents: recording completions, and notifying those who wait for them.
//!
//! A commit that records one reads the waiters, and one that begins to wait reads the completions. Each
//! conflicts on what it did not find, so neither can miss the other.

use futures::future::try_join_all;
use porpoise_schema::keys::{self, Topic};
use porpoise_schema::{RunId, RunState, TaskState, workflow::Unit};
use porpoise_store::{Direction, KeyRange};

use super::transaction::SchedulerTx;
use crate::error::Result;
use crate::rules;
use crate::rules::job::{GlobalJob, Job};
use crate::storage::{advance, is_empty};

const WAITERS_A_PAGE: usize = 256;

/// Records the state of a run and of its tasks that have subscribers, if any dependent names its workflow.
pub(super) async fn publish_run(stx: &mut SchedulerTx<'_>, id: RunId) -> Result<()> {
    let (plan, run) = stx.records.plan_and_run(id);
    let Some(subscribed) =
        stx.upstream_events.subscriptions(&run.workflow).await?.filter(|_| !run.is_trial())
    else {
        return Ok(());
    };
    let live = keys::live(&run.workflow, run.time, id);
    let state = rules::dependent::published_state(&plan, &run);
    if state.has_ended() {
        stx.tx.clear(live);
        stx.upstream_events.complete(id, &run, Topic::end(&run.workflow));
    } else {
        stx.tx.set(live, Vec::new());
    }
    if state == RunState::Succeeded {
        stx.upstream_events.complete(id, &run, Topic::success(&run.workflow, ""));
    }
    let tasks = Vec::from_iter(subscribed.tasks.iter().filter_map(|name| plan.find(name).ok()));
    stx.records.fetch_tasks(id, &tasks).await?;
    stx.budget.spend(tasks.len());
    for task in tasks {
        publish_task(stx, id, task).await?;
    }
    Ok(())
}

/// Records the success of a task that has been fetched, if it has had one and a dependent names it.
pub(super) async fn publish_task(stx: &mut SchedulerTx<'_>, id: RunId, task: u32) -> Result<()> {
    let (plan, run) = stx.records.plan_and_run(id);
    let (subscribed, name) = (stx.upstream_events.subscriptions(&run.workflow).await?, &plan.task(task).name);
    if !run.is_trial()
        && subscribed.is_some_and(|subscribed| subscribed.all || subscribed.tasks.binary_search(name).is_ok())
    {
        stx.records.fetch_tasks(id, &[task]).await?;
        let record = stx.records.of(id).task(task);
        if record.state() == TaskState::Succeeded || record.passed {
            stx.upstream_events.complete(id, &run, Topic::success(&run.workflow, name));
        }
    }
    Ok(())
}

/// Adds a job for each new completion that anybody waits for.
pub(super) async fn list_notifications(stx: &mut SchedulerTx<'_>) -> Result<()> {
    let (tx, unsent) = (stx.tx, std::mem::take(&mut stx.upstream_events.unsent));
    let matters = unsent.iter().map(|(&(topic, time), ended)| async move {
        match ended {
            _ if is_empty(tx, keys::waiters(topic)).await? => Ok(false),
            // An end changes nothing for a period while another of its runs is under way.
            Some(workflow) => is_empty(tx, keys::live_in(workflow, keys::quarter(time))).await,
            None => Ok(true),
        }
    });
    for (&(topic, time), _) in unsent.keys().zip(try_join_all(matters).await?).filter(|(_, it)| *it) {
        for range in Unit::ALL.map(|unit| keys::waiters_for(topic, unit, time)) {
            stx.push_global(GlobalJob::Notify(range));
        }
    }
    Ok(())
}

pub(super) async fn notify_waiters(stx: &mut SchedulerTx<'_>, mut waiters: KeyRange) -> Result<()> {
    let count = (stx.budget.left() / 4).clamp(1, WAITERS_A_PAGE);
    let page = stx.tx.range(waiters.clone(), count, Direction::Forward).await?;
    for (run, task, period) in page.iter().filter_map(|(key, _)| keys::parse_waiter(key)) {
        stx.push(run, Job::CheckPeriod { task, period });
    }
    stx.budget.spend(page.len());
    advance(&mut waiters, &page, count, Direction::Forward);
    if !waiters.is_empty() {
        stx.push_global(GlobalJob::Notify(waiters));
    }
    Ok(())
}
