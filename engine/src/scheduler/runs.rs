//! Taking a run from its arrival to its end, as [`rules::run`] decides.

use porpoise_schema::record::{Halt, Join, Run, Stage};
use porpoise_schema::{AlertEvent, RunId, RunState, workflow::Occasion};

use super::{
    alerts, backfills, children, evaluate, exports, run_state, semaphores, tasks, transaction::SchedulerTx,
    upstreams,
};
use crate::rules::job::{GlobalJob, Job};
use crate::rules::{self, reason::shorten, run::Arrival, semaphore::Request, task::TaskEvent};
use crate::{error::Result, storage, telemetry::Event, time::timestamp};

pub(super) async fn arrive(stx: &mut SchedulerTx<'_>, id: RunId) -> Result<()> {
    let run = stx.records.of(id).run();
    if run.verdict.is_some() {
        return Ok(());
    }
    if let Some(due) = rules::run::deadline_due(&run, stx.now) {
        stx.records.of(id).run_mut().deadline_due = Some(due);
        stx.set_timer(due, id, &Job::Deadline { retries: rules::run::retries(&run) });
    }
    upstreams::publish_run(stx, id).await?;
    let arrival = rules::run::arrival(&run);
    if arrival != Arrival::Begin {
        stx.records.of(id).run_mut().set_stage(Stage::InLine);
    }
    match arrival {
        Arrival::Begin => begin(stx, id),
        Arrival::RequestSlot => semaphores::request_for_run(stx, id, rules::semaphore::run_request),
        Arrival::Conclude => conclude(stx, id, rules::run::final_state(&run)).await?,
    }
    Ok(())
}

/// Begins a run that has got its slot. It sees the state of the runs that it has waited for.
pub(super) async fn admit(stx: &mut SchedulerTx<'_>, id: RunId) -> Result<()> {
    let (plan, run) = stx.records.plan_and_run(id);
    if !plan.workflow.state.is_empty() && run.generation == 1 {
        let (state, run) = (storage::state::read(stx.tx, &run.workflow).await?, stx.records.of(id).run_mut());
        (run.saved, run.edition) = (state.json, state.edition);
    }
    begin(stx, id);
    Ok(())
}

fn begin(stx: &mut SchedulerTx, id: RunId) {
    let loaded = stx.records.of(id);
    let timeout = loaded.plan.workflow.timeout;
    let run = loaded.run_mut();
    let (first, retries) = (rules::run::begin(run, timeout, stx.now), rules::run::retries(run));
    if let Some(due) = run.timeout_due {
        stx.set_timer(due, id, &Job::Timeout { retries });
    }
    run_state::update_state(stx, id);
    stx.push(id, first);
}

/// Ends a run that has been taken out of its wait queue.
pub(super) async fn dismiss(stx: &mut SchedulerTx<'_>, id: RunId, reason: Option<String>) -> Result<()> {
    let run = stx.records.of(id).run();
    if run.halt() != Halt::None {
        return conclude(stx, id, rules::run::final_state(&run)).await;
    }
    stx.records.of(id).run_mut().reason = reason;
    conclude(stx, id, RunState::Skipped).await
}

pub(super) async fn become_late(stx: &mut SchedulerTx<'_>, id: RunId) -> Result<()> {
    if !rules::run::can_become_late(&stx.records.of(id).run()) {
        return Ok(());
    }
    stx.records.of(id).run_mut().late = true;
    let deadline = timestamp(stx.records.of(id).run().deadline());
    alerts::of_run(stx, id, AlertEvent::Late, format!("it had not ended by its deadline, {deadline:.0}"));
    stx.notify(id, Event::RunLate);
    start_handler(stx, id, Occasion::Late).await
}

/// Fixes how the run ends, unless that is fixed already.
pub(super) async fn conclude(stx: &mut SchedulerTx<'_>, id: RunId, mut verdict: RunState) -> Result<()> {
    let (plan, run) = stx.records.plan_and_run(id);
    if run.verdict.is_some() {
        return Ok(());
    }
    let has_exports = !plan.workflow.outputs.is_empty() || !plan.workflow.state.is_empty();
    if verdict == RunState::Succeeded
        && has_exports
        && let Err(why) = Box::pin(exports::take(stx, id)).await?
    {
        (verdict, stx.records.of(id).run_mut().reason) = (RunState::Failed, Some(shorten(why)));
    }
    // The timer may be due and not have been fired yet.
    if run.deadline_due.is_some_and(|due| due <= stx.now.steady) && verdict != RunState::Skipped {
        become_late(stx, id).await?;
    }
    for (due, job) in rules::run::conclude(stx.records.of(id).run_mut(), verdict) {
        stx.clear_timer(due, id, &job);
    }
    match verdict {
        RunState::Succeeded | RunState::Failed => stx.verdicts.push(id),
        RunState::Skipped if run.trigger == "schedule" => {
            let reason = format!("its run for {:.0} was skipped: {}", timestamp(run.time), run.reason());
            alerts::of_run(stx, id, AlertEvent::SkippedSchedule, reason);
        }
        _ => {}
    }
    if run.stage() == Stage::InLine {
        release_slot(stx, id);
    }
    if let Some(occasion) = rules::run::occasion(verdict) {
        start_handler(stx, id, occasion).await?;
    }
    end_once_handled(stx, id).await?;
    let (plan, run) = stx.records.plan_and_run(id);
    if rules::dependent::published_state(&plan, &run) != run.state() {
        upstreams::publish_run(stx, id).await?;
    }
    Ok(())
}

async fn start_handler(stx: &mut SchedulerTx<'_>, id: RunId, occasion: Occasion) -> Result<()> {
    let plan = stx.records.of(id).plan.clone();
    let Some(handler) = plan.handler(occasion) else { return Ok(()) };
    stx.records.fetch_tasks(id, &[handler]).await?;
    let decision = Box::pin(evaluate::decide(stx, id, &plan, handler, Join::default())).await?;
    tasks::change(stx, id, handler, TaskEvent::Decided(decision))
}

pub(super) async fn end_once_handled(stx: &mut SchedulerTx<'_>, id: RunId) -> Result<()> {
    let (plan, run) = stx.records.plan_and_run(id);
    if run.verdict.is_none() {
        return Ok(());
    }
    stx.records.fetch_tasks(id, &Vec::from_iter(plan.handlers())).await?;
    let loaded = stx.records.of(id);
    if plan.handlers().any(|handler| rules::run::is_under_way(loaded.task(handler))) {
        return Ok(());
    }
    let handlers = Vec::from_iter(plan.handlers().map(|handler| (handler, loaded.task(handler).clone())));
    rules::run::end(loaded.run_mut(), &plan, &handlers, stx.now);
    run_state::set_state(stx, id, run.verdict());
    stx.notify(id, Event::RunEnded);
    release_slot(stx, id);
    upstreams::publish_run(stx, id).await?;
    let ended = stx.records.of(id).run();
    if ended.state() == RunState::Succeeded
        && !plan.workflow.state.is_empty()
        && rules::state::is_saved_by(&ended)
    {
        Box::pin(storage::state::save(stx.tx, id, &ended, stx.now)).await?;
    }
    notify_starter(stx, id, &ended).await
}

/// Passes the end of a run on to its parent, its backfill, or the updates that have come meanwhile.
pub(super) async fn notify_starter(stx: &mut SchedulerTx<'_>, id: RunId, run: &Run) -> Result<()> {
    if run.trigger == "asset" {
        stx.push_global(GlobalJob::Trigger(run.workflow.clone()));
    } else if run.is_awaited() {
        backfills::count_end(stx, id, run)?;
        children::notify_parent(stx, id, run).await?;
    }
    Ok(())
}

fn release_slot(stx: &mut SchedulerTx, id: RunId) {
    semaphores::request_for_run(stx, id, |_, _| Request::Release);
}
