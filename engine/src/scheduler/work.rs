//! Doing the jobs of a transaction's work list, and deferring those that cannot be done now.

use std::time::Duration;

use porpoise_schema::record::{self, Halt, Hold, Outcome, Quarantine, Run};
use porpoise_schema::{AttemptId, RunId, TaskState, keys, units::format_duration};
use prost::Message;

use super::transaction::{AT_ONCE, Listed, SchedulerTx, attributed};
use super::{
    alerts, assertions, assets, backfills, children, dependents, joins, retries, run_state, runs, semaphores,
    sweep, tasks, upstreams, waits,
};
use crate::error::{Result, damaged};
use crate::rules::job::{GlobalJob, Job};
use crate::rules::{self, task::TaskEvent};
use crate::{plan::RUN, storage, telemetry::Notification, time::between};

const MAX_QUARANTINE: Duration = Duration::from_secs(300);

/// Does the listed jobs, and all that follows from them, as far as the budget goes.
pub(crate) async fn run(stx: &mut SchedulerTx<'_>) -> Result<()> {
    loop {
        run_in_waves(stx).await?;
        if !stx.produced.is_empty() {
            Box::pin(assets::record_produced(stx)).await?;
        }
        Box::pin(upstreams::list_notifications(stx)).await?;
        Box::pin(semaphores::settle_all(stx)).await?;
        if stx.jobs.is_empty() && stx.global_jobs.is_empty() {
            return Ok(());
        }
        run_in_waves(stx).await?;
        for (id, job) in std::mem::take(&mut stx.global_jobs) {
            let stored = storage::jobs::encode_global(&job);
            if let Some(cause) = stx.broken.get(&id) {
                tracing::error!(cause, kind = ?stored.kind(), "deferring a global job that fails");
                stx.store_timer(stx.now.after(MAX_QUARANTINE).steady, id, &stored);
            } else if stx.has_claimed || stx.budget.is_spent() {
                // It may halt a run, which must not happen in a commit that has claimed for that.
                stx.store_timer(AT_ONCE, id, &stored);
            } else {
                attributed(id, Box::pin(apply_global(stx, job))).await?;
            }
        }
    }
}

/// Ends a transaction: does what jobs are left, and writes all that it has changed.
pub(super) async fn conclude(mut stx: SchedulerTx<'_>) -> Result<Vec<Notification>> {
    Box::pin(run(&mut stx)).await?;
    quarantine(&mut stx).await?;
    if !stx.verdicts.is_empty() {
        alerts::of_verdicts(&mut stx).await?;
    }
    stx.flush().await
}

fn must_wait(stx: &SchedulerTx, job: &Job) -> bool {
    match job {
        // These record what has happened, whatever the budget. Their batch or their page bounds them.
        Job::Finish { .. } | Job::Arrive | Job::Admitted { .. } | Job::Dismissed { .. } => false,
        // A run must not be halted in a commit that has claimed for it.
        Job::Halt { .. } if stx.has_claimed => true,
        _ => stx.budget.is_spent(),
    }
}

/// The records for all the jobs of a wave are read together.
async fn run_in_waves(stx: &mut SchedulerTx<'_>) -> Result<()> {
    while !stx.jobs.is_empty() {
        let mut wave = std::mem::take(&mut stx.jobs);
        for Listed { run, job, .. } in wave.extract_if(.., |it| stx.broken.contains_key(&it.run)) {
            stx.deferred.entry(run).or_default().push(job);
        }
        fetch_for(stx, &mut wave).await?;
        for Listed { run, job, was_quarantined } in wave {
            if must_wait(stx, &job) {
                let stored = record::Job { set_aside: was_quarantined, ..storage::jobs::encode(&job) };
                stx.store_timer(AT_ONCE, run, &stored);
                continue;
            }
            stx.budget.spend(1);
            if was_quarantined {
                stx.tx.clear(keys::quarantine(run));
            }
            attributed(run, apply(stx, run, job)).await?;
        }
    }
    Ok(())
}

/// Also puts the wave in the order of claims, so that the budget goes to the most urgent runs.
async fn fetch_for(stx: &mut SchedulerTx<'_>, wave: &mut [Listed]) -> Result<()> {
    let tasks = wave.iter().filter_map(|it| Some((it.run, it.job.task()?))).collect();
    stx.records.fetch(wave.iter().map(|it| it.run).collect(), tasks).await?;
    wave.sort_by_cached_key(|it| (stx.records.of(it.run).run().priority(), it.run));

    let publishing = wave.iter().filter(|it| matches!(it.job, Job::Release { .. } | Job::Arrive));
    let publishing = Vec::from_iter(publishing.map(|it| stx.records.of(it.run).run()));
    let mut ahead = Vec::new();
    for &Listed { run, ref job, .. } in &*wave {
        let &Job::Release { node, offset } = job else { continue };
        let (plan, most) = (&stx.records.of(run).plan, stx.budget.left().saturating_sub(ahead.len()));
        if let Some((task, _)) = plan.item(node) {
            ahead.extend([(run, task), (run, node)]);
        } else if node == RUN || (node as usize) < plan.workflow.tasks.len() {
            ahead.extend(joins::touched_by_release(plan, node, offset).take(most).map(|task| (run, task)));
        }
    }
    let (records, subscriptions) = tokio::join!(
        stx.records.fetch(Vec::new(), ahead),
        stx.upstream_events.fetch(publishing.iter().map(|run| run.workflow.as_str()).collect()),
    );
    records.and(subscriptions)
}

/// A job can outlive its reason, so each looks at its task before it acts. Rare jobs are boxed, which keeps this
/// future small.
async fn apply(stx: &mut SchedulerTx<'_>, id: RunId, job: Job) -> Result<()> {
    let loaded = stx.records.of(id);
    if !rules::run::accepts(&loaded.run(), &loaded.plan, &job) {
        return Ok(());
    }
    match job {
        Job::Arrive => Box::pin(runs::arrive(stx, id)).await?,
        Job::Release { node, .. } if loaded.plan.is_handler(node) => {
            Box::pin(runs::end_once_handled(stx, id)).await?
        }
        Job::Release { node, offset } => joins::release(stx, id, node, offset).await?,
        Job::Join { node, .. } => joins::join(stx, id, node).await?,
        Job::Wake { task } => {
            let record = loaded.task(task);
            match (record.state(), record.wake_due) {
                // Left over by a gateway whose clock is ahead of this one's.
                (TaskState::Waiting, due) if due > stx.now.steady => stx.set_timer(due, id, &job),
                (_, 0) => {}
                _ if record.is_awaiting() => waits::time_out(stx, id, task)?,
                (TaskState::Waiting, _) => tasks::change(stx, id, task, TaskEvent::Woken)?,
                _ => {}
            }
        }
        Job::Finish { task, attempt, mut end } => {
            let record = loaded.task(task);
            let is_current = record.attempt.as_ref().is_some_and(|latest| latest.number == attempt);
            if is_current && (record.state() == TaskState::Running || record.is_awaiting()) {
                let started_at = record.attempt.as_ref().map_or(0, |latest| latest.started_at);
                loaded.plan.note_length(task, between(started_at, end.at));
                let plan = loaded.plan.clone();
                if let Some(assertion) =
                    plan.task(task).body.assertion().filter(|_| end.outcome() == Outcome::Succeeded)
                {
                    let attempt = AttemptId { run: id, task, number: attempt };
                    Box::pin(assertions::check(stx, attempt, assertion, &mut end)).await?;
                }
                if !end.restrictions.is_empty() {
                    children::record_restrictions(stx, id, task, std::mem::take(&mut end.restrictions));
                }
                tasks::change(stx, id, task, TaskEvent::Finished(*end))?;
            }
        }
        Job::BeginWait { task } | Job::Requeue { task } if loaded.task(task).state() != TaskState::Queued => {
        }
        Job::BeginWait { task } => Box::pin(waits::begin(stx, id, task)).await?,
        Job::Requeue { task } => tasks::enqueue(stx, id, task),
        Job::CheckPeriod { task, period } => {
            Box::pin(dependents::check_period(stx, id, task, period)).await?
        }
        Job::Admitted { node: RUN } => Box::pin(runs::admit(stx, id)).await?,
        Job::Admitted { node } if loaded.task(node).hold() != Hold::Pool => {}
        Job::Admitted { node } => tasks::change(stx, id, node, TaskEvent::Admitted)?,
        Job::Dismissed { reason } => Box::pin(runs::dismiss(stx, id, reason)).await?,
        Job::Halt { halt, reason, .. } => run_state::halt(stx, id, halt, reason),
        Job::Timeout { .. } => {
            let limit = format_duration(loaded.plan.workflow.timeout.unwrap_or_default());
            run_state::halt(stx, id, Halt::Timeout, Some(format!("timed out after {limit}")));
        }
        Job::Deadline { .. } => Box::pin(runs::become_late(stx, id)).await?,
        Job::Sweep { first } => Box::pin(sweep::sweep(stx, id, first)).await?,
        Job::FollowParent => Box::pin(children::follow_parent(stx, id)).await?,
        Job::Reset { first } => Box::pin(retries::reset(stx, id, first)).await?,
        Job::Rejoin { first } => Box::pin(retries::rejoin(stx, id, first)).await?,
        Job::Publish => Box::pin(upstreams::publish_run(stx, id)).await?,
        Job::Unreadable(job) => return Err(damaged(job.cause)),
    }
    Ok(())
}

async fn apply_global(stx: &mut SchedulerTx<'_>, job: GlobalJob) -> Result<()> {
    stx.budget.spend(1);
    match job {
        GlobalJob::Admit(semaphore) => _ = stx.semaphore(semaphore),
        GlobalJob::Notify(waiters) => upstreams::notify_waiters(stx, waiters).await?,
        GlobalJob::AdvanceBackfill(id) => backfills::start_runs(stx, id).await?,
        GlobalJob::WakeConsumers(entries) => assets::wake_consumers(stx, entries).await?,
        GlobalJob::Trigger(workflow) => assets::trigger(stx, &workflow).await?,
        GlobalJob::Unreadable(job) => return Err(damaged(job.cause)),
    }
    Ok(())
}

/// Stores the jobs of broken runs under timers, later each time, and quarantines those runs.
async fn quarantine(stx: &mut SchedulerTx<'_>) -> Result<()> {
    for (run, jobs) in std::mem::take(&mut stx.deferred) {
        // A timer can outlive a run that retention has deleted, and a result one that was given up.
        let stored = stx.tx.get(&keys::run(run)).await?;
        let readable = stored.as_deref().and_then(|stored| Run::decode(stored).ok());
        if stored.is_none() && !stx.records.has(run) || readable.as_ref().is_some_and(|run| run.abandoned) {
            continue;
        }
        let earlier = stx.tx.snapshot_get(&keys::quarantine(run)).await?;
        let tries =
            earlier.and_then(|bytes| Quarantine::decode(&*bytes).ok()).map_or(0, |record| record.tries);
        let then = stx.now.after(Duration::from_secs(1 << tries.min(16)).min(MAX_QUARANTINE));
        let record = Quarantine { cause: stx.broken[&run].clone(), tries: tries + 1, next_try_at: then.wall };
        if record.tries.is_power_of_two() {
            tracing::error!(%run, cause = record.cause, tries = record.tries, "quarantining a run");
        }
        if record.tries == 1 {
            Box::pin(alerts::set_aside(stx, run, readable, &record.cause)).await?;
        }
        stx.tx.set(keys::quarantine(run), record.encode_to_vec());
        for job in jobs {
            let stored = record::Job { set_aside: true, ..storage::jobs::encode(&job) };
            stx.store_timer(then.steady, run, &stored);
        }
    }
    Ok(())
}
