//! What each change to a task means for the queue, the timers, its pool and its run.

use porpoise_schema::keys::{self, Queue, Rank, Ready};
use porpoise_schema::record::{End, Halt, Hold, Outcome, Period};
use porpoise_schema::workflow::{self, Body, OnFailure};
use porpoise_schema::{AttemptId, RunId, TaskState};

use super::{alerts, run_state, transaction::SchedulerTx};
use crate::rules::task::{Context, TaskEvent};
use crate::rules::{self, job::Job, reason::shorten, semaphore::Request};
use crate::{error::Result, storage, telemetry::Event};

/// A narrower fan-out stays with one gateway, where its join conflicts with nothing.
const SPREAD_FROM: usize = 32;

/// Applies `event` to a task, and does what leaving the old state and entering the new one call for.
pub(super) fn change(stx: &mut SchedulerTx, id: RunId, task: u32, event: TaskEvent) -> Result<()> {
    let (plan, run) = stx.records.plan_and_run(id);
    let spec = plan.task(task);
    let record = stx.records.of(id).task_mut(task);
    let (was, was_due, used_pool) = (record.state(), record.wake_due, rules::task::uses_pool(record));
    let (is_result, was_awaiting, queued_at) =
        (matches!(event, TaskEvent::Finished(_)), record.is_awaiting(), record.queued_at);
    let (stop, is_paused) = (rules::run::stops(&run, spec), rules::run::pauses(&run, spec));
    if matches!(event, TaskEvent::Claimed { .. }) && rules::poll::is_between_tries(record) {
        stx.tx.clear_range(keys::log_after(AttemptId { run: id, task, number: record.attempt_number() }, 0));
        if spec.body.as_function().is_some() {
            stx.tx.clear_range(keys::given_values_of(id, task));
        }
    }
    rules::task::transition(record, event, &Context { task: spec, stop, is_paused, now: stx.now })?;
    let (state, due, periods) = (record.state(), record.wake_due, std::mem::take(&mut record.periods));
    let request = match record.hold() {
        Hold::Pool => Some(Request::Wait),
        _ => (used_pool && !rules::task::uses_pool(record)).then_some(Request::Release),
    };
    let failure = (state == TaskState::Failed).then(|| record.reason.clone());
    let bars_retry = run.is_part() && !was.has_ended() && rules::task::bars_retry(record, spec);

    let is_try = is_result && rules::poll::is_between_tries(record);
    if is_result && !state.has_ended() && !is_try {
        storage::tasks::archive_attempt(stx.tx, id, task, record);
    }
    match (&spec.body, was_awaiting, record.is_awaiting()) {
        (Body::Approval(_), false, true) => {
            stx.tx.set(keys::approval_in(&plan.project, id, task), Vec::new())
        }
        (Body::Approval(_), true, false) => stx.tx.clear(keys::approval_in(&plan.project, id, task)),
        _ => {}
    }
    let ends_attempt = !is_try && (is_result || was_awaiting && !record.is_awaiting());
    notify_change(stx, id, task, ends_attempt, queued_at.filter(|_| !spec.body.waits()));
    stop_waiting_for(stx, id, task, spec, &periods);
    if let Some((pool, request)) = spec.pool.as_ref().zip(request) {
        let rank = Rank { run_priority: run.priority(), run: id, task_priority: spec.priority, task };
        stx.semaphore(plan.pool_key(pool)).insert(rank, request);
    }
    match was {
        TaskState::Waiting => stx.clear_timer(was_due, id, &Job::Wake { task }),
        TaskState::Queued if !spec.body.waits() => {
            let ready = ready(stx, id, task);
            stx.queue.remove(&ready);
        }
        _ => {}
    }
    match state {
        TaskState::Queued if spec.body.waits() => stx.push(id, Job::BeginWait { task }),
        TaskState::Queued => enqueue(stx, id, task),
        TaskState::Waiting if due != 0 => stx.set_timer(due, id, &Job::Wake { task }),
        _ if state.has_ended() => stx.push(id, Job::Release { node: task, offset: 0 }),
        _ => {}
    }
    if state == TaskState::Succeeded && !spec.produces.is_empty() {
        produce(stx, id, task);
    }
    if bars_retry && !run.is_beyond_retry {
        stx.records.of(id).run_mut().is_beyond_retry = true;
    }
    if failure.is_some() {
        stx.tx.set(keys::failure(id, task), Vec::new());
        alerts::task_failed(stx, id, task);
    }
    if let Some(cause) = failure.filter(|_| !spec.allow_failure) {
        if run.reason.is_none() {
            stx.records.of(id).run_mut().reason = Some(rules::run::failure_reason(&plan.name(task), &cause));
        }
        if plan.workflow.on_failure == OnFailure::Stop {
            run_state::halt(stx, id, Halt::Stop, None);
        }
    }
    Ok(())
}

/// Has this commit update the assets of a task that has just succeeded. Its items count only through it.
pub(super) fn produce(stx: &mut SchedulerTx, id: RunId, task: u32) {
    let (plan, run) = stx.records.plan_and_run(id);
    if plan.item(task).is_none() && !run.is_trial() {
        stx.produced.push((id, task));
    }
}

/// `queued_at` is from before the change, which may have queued the task again.
fn notify_change(stx: &mut SchedulerTx, id: RunId, task: u32, ends_attempt: bool, queued_at: Option<i64>) {
    let record = stx.records.of(id).task_mut(task);
    let (state, links) = (record.state(), std::mem::take(&mut record.links));
    let attempt = record.attempt.as_ref().filter(|_| ends_attempt).cloned();
    let unattempted = (state.has_ended() && !ends_attempt).then(|| (record.reason.clone(), record.queued_at));
    if let Some(attempt) = attempt {
        let work = stx.executions.remove(&AttemptId { run: id, task, number: attempt.number });
        stx.notify(id, Event::AttemptEnded { task, queued_at, attempt, work, links });
    }
    if state.has_ended() {
        stx.notify(id, Event::TaskEnded { task, state, unattempted });
    }
}

fn ready(stx: &mut SchedulerTx, id: RunId, task: u32) -> Ready {
    let loaded = stx.records.of(id);
    let (run_priority, shard) = (loaded.run().priority(), loaded.task(task).shard);
    let spec = loaded.plan.task(task);
    let group = loaded.plan.project.qualify(&spec.group);
    Ready {
        queue: Queue { group, task_type: spec.demand().queue_name(spec.body.worker_type()), shard },
        rank: Rank { run_priority, run: id, task_priority: spec.priority, task },
    }
}

pub(super) fn enqueue(stx: &mut SchedulerTx, id: RunId, task: u32) {
    let mut ready = ready(stx, id, task);
    let Queue { group, task_type, .. } = &ready.queue;
    let width = stx.records.of(id).plan.width_at(task);
    let spread = (width >= SPREAD_FROM && !stx.shards.is_alone())
        .then(|| stx.shards.spread(group, task_type))
        .flatten();
    let dealt = spread.and_then(|spread| spread.shard(stx.shards.own(), task as usize, width));
    ready.queue.shard = dealt.unwrap_or_else(|| stx.shards.home(group, task_type, id));
    stx.records.of(id).task_mut(task).shard = ready.queue.shard;
    stx.queue.added.insert(ready);
}

pub(super) fn end_wait(
    stx: &mut SchedulerTx,
    id: RunId,
    task: u32,
    outcome: Outcome,
    reason: String,
) -> Result<()> {
    let end = End { outcome: outcome.into(), reason: shorten(reason), at: stx.now.wall, ..End::default() };
    change(stx, id, task, TaskEvent::Finished(end))
}

/// Clears the keys under which a dependent waits for these periods.
pub(super) fn stop_waiting_for(
    stx: &SchedulerTx,
    id: RunId,
    task: u32,
    spec: &workflow::Task,
    periods: &[Period],
) {
    let keys = |period| storage::dependents::waiter_keys(id, task, spec.body.upstreams(), period);
    periods.iter().flat_map(keys).for_each(|key| stx.tx.clear(key));
}
