//! Attempts that wait in the store and hold no worker: approvals, child runs and dependents.

use porpoise_schema::record::{End, Halt, Outcome};
use porpoise_schema::workflow::{Body, Wait};
use porpoise_schema::{AttemptId, RunId, units::format_duration};

use super::transaction::{AT_ONCE, SchedulerTx};
use super::{children, dependents, evaluate, resume, run_state, tasks};
use crate::error::{Error, Result, damaged};
use crate::rules::approval::{Answer, Effect};
use crate::rules::{self, job::Job, reason::shorten, restrictions, task::TaskEvent};
use crate::{encryption::Masker, storage};

pub(super) async fn begin(stx: &mut SchedulerTx<'_>, id: RunId, task: u32) -> Result<()> {
    let (plan, run) = stx.records.plan_and_run(id);
    let number = stx.records.of(id).task(task).attempt_number() + 1;
    if let Some(event) = rules::task::interruption(&run, plan.task(task)) {
        return tasks::change(stx, id, task, event);
    }
    let body = &plan.task(task).body;
    let mut earlier = None;
    let began = match body.as_wait() {
        Some(Wait::Dependent(dependent)) => return dependents::begin(stx, id, task, dependent).await,
        Some(Wait::Approval(approval)) => {
            if approval.is_restricted() {
                children::record_restrictions(stx, id, task, Vec::new());
            }
            let message =
                evaluate::expressions(stx, id, task, body.reads(), |scope| approval.message(scope)).await?;
            message.map(|(message, secrets)| {
                let colon = if message.is_empty() { "" } else { ": " };
                (format!("waiting for approval{colon}{}", Masker::new(&secrets).text(message.trim())), None)
            })
        }
        Some(Wait::Workflow(_) | Wait::Group(_)) => {
            let (attempt, part) = (AttemptId { run: id, task, number }, resume::earlier_part(stx, id, task)?);
            // What this transaction has done to it must be written before a retry goes through its tasks.
            if part.is_some_and(|part| stx.records.has(part) && !stx.broken.contains_key(&part)) {
                stx.set_timer(AT_ONCE, id, &Job::BeginWait { task });
                return Ok(());
            }
            if restrictions::asked(&run.restrictions, &run.definition)
                .contains(&restrictions::owner(&plan, task))
            {
                let last = stx.records.of(id).task(task).attempt.as_ref().and_then(|it| it.child.as_deref());
                earlier = last.map(RunId::try_from).transpose().map_err(damaged)?.map(|child| (child, 1));
            }
            let waiting = |child: RunId, of: &str| format!("waiting for run {child} of {of}");
            if let Some(part) = part
                && let Some(generation) = Box::pin(resume::resume(stx, attempt, part)).await?
            {
                Ok((waiting(part, &stx.records.of(part).run().workflow), Some((part, generation))))
            } else {
                children::prepare(stx, attempt, body).await?.map(|start| {
                    run_state::start(stx, &start);
                    (waiting(start.id, &start.run.workflow), Some((start.id, 1)))
                })
            }
        }
        None => return Err(damaged("a wait for a task that needs a worker")),
    };
    // An attempt that starts no child names the last one, so that the task can be marked once that has been approved.
    let (reason, child) = began.clone().unwrap_or((String::new(), earlier));
    tasks::change(stx, id, task, TaskEvent::Began { reason: shorten(reason), child })?;
    began.map(drop).or_else(|cause| tasks::end_wait(stx, id, task, Outcome::Unrunnable, cause))
}

pub(super) fn time_out(stx: &mut SchedulerTx, id: RunId, task: u32) -> Result<()> {
    let loaded = stx.records.of(id);
    let limit = format_duration(loaded.plan.task(task).timeout.unwrap_or_default());
    let record = loaded.task(task);
    let missing = if record.periods.is_empty() { String::new() } else { format!(", {}", record.reason) };
    stop(stx, id, task, Halt::Timeout, format!("timed out after {limit}{missing}"))
}

/// Ends a wait for a child run by halting that, and any other at once.
pub(super) fn stop(stx: &mut SchedulerTx, id: RunId, task: u32, halt: Halt, why: String) -> Result<()> {
    let attempt = stx.records.of(id).task(task).attempt.as_ref();
    let Some((attempt, child)) = attempt.and_then(|attempt| Some((attempt, attempt.child.as_deref()?)))
    else {
        let outcome = if halt == Halt::Timeout { Outcome::Failed } else { Outcome::Cancelled };
        return tasks::end_wait(stx, id, task, outcome, why);
    };
    let child = RunId::try_from(child).map_err(damaged)?;
    let halt = Job::halt_child(attempt, halt, format!("stopped by its parent: {why}"));
    stx.push(child, halt);
    Ok(())
}

pub(crate) async fn answer(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    task: u32,
    answer: &Answer<'_>,
) -> Result<()> {
    stx.records.fetch(vec![id], vec![(id, task)]).await?;
    let (plan, run) = stx.records.plan_and_run(id);
    let (spec, name, record) = (plan.task(task), plan.name(task), stx.records.of(id).task(task));
    let Body::Approval(approval) = &spec.body else {
        return Err(Error::Conflict(format!("task {name:?} is not an approval")));
    };
    rules::approval::authorize(approval, &run, &name, answer.by)?;
    if let Some(why) = rules::task::unanswerable(&run, spec, &name, record) {
        return Err(Error::Conflict(why));
    }
    match rules::approval::count(approval, &record.ballot.clone().unwrap_or_default(), answer)? {
        Effect::Rejected { reason } => tasks::end_wait(stx, id, task, Outcome::Unrunnable, reason),
        Effect::Counted(ballot) => {
            stx.records.of(id).task_mut(task).ballot = Some(ballot.into());
            Ok(())
        }
        Effect::Approved { ballot, outputs, reason } => {
            stx.records.of(id).task_mut(task).ballot = ballot.map(Box::new);
            let outputs_bytes = storage::tasks::write_outputs(stx.tx, id, task, &outputs);
            let end = End { reason, at: stx.now.wall, outputs_bytes, ..End::default() };
            tasks::change(stx, id, task, TaskEvent::Finished(end))
        }
    }
}
