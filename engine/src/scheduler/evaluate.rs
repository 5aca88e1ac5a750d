//! Evaluating expressions inside a transaction, which must read all that they name.

use std::collections::BTreeSet;

use porpoise_schema::expr::{self, Expressions, Scope};
use porpoise_schema::workflow::Exports;
use porpoise_schema::{RunId, TaskState, record::Join, units::format_size};

use super::transaction::SchedulerTx;
use crate::encryption::Masker;
use crate::error::{Error, Result};
use crate::inputs::{Reader, SMALL_BYTES, lineage, outputs::Outputs};
use crate::plan::{Plan, RUN};
use crate::rules::{self, join::Decision, reason::shorten};

const MAX_READ_BYTES: u64 = 8 << 20;

/// Gives `evaluate` the scope of `task`. Its value comes with the secrets that it may hold, which must
/// be neither stored in clear nor shown. The inner error is the task's own fault.
pub(super) async fn expressions<T>(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    task: u32,
    reads: &[u32],
    evaluate: impl FnOnce(&Scope) -> Result<T, expr::Error>,
) -> Result<Result<(T, BTreeSet<String>), String>> {
    let plan = stx.records.of(id).plan.clone();
    in_scope(
        stx,
        (id, task),
        (reads, plan.task(task).outer_reads()),
        || plan.task(task).expressions(),
        evaluate,
    )
    .await
}

/// The same for a run's `outputs` or `state`.
pub(super) async fn exports(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    exports: &Exports,
) -> Result<Result<Outputs, String>> {
    let named = (&exports.reads[..], &exports.outer[..]);
    let evaluated =
        in_scope(stx, (id, RUN), named, || exports.expressions(), |scope| exports.evaluate(scope));
    Ok(evaluated.await?.map(|(values, secrets)| Outputs { values, secrets }))
}

async fn in_scope<T>(
    stx: &mut SchedulerTx<'_>,
    (id, task): (RunId, u32),
    (reads, outer): (&[u32], &[String]),
    expressions: impl FnOnce() -> Expressions,
    evaluate: impl FnOnce(&Scope) -> Result<T, expr::Error>,
) -> Result<Result<(T, BTreeSet<String>), String>> {
    stx.records.fetch_tasks(id, reads).await?;
    let (plan, run) = stx.records.plan_and_run(id);
    let named: Vec<_> = reads.iter().map(|&task| (task, stx.records.of(id).task(task).clone())).collect();
    let (inputs, tx) = (&*stx.scheduler.inputs, stx.tx);
    let read = Box::pin(async {
        let above = &lineage::read(&stx.scheduler.plans, tx, &stx.records, &run, outer).await?;
        let reader = Reader { inputs, tx, id, run: &run, plan: &plan, above, limit: MAX_READ_BYTES };
        let (whole, rest) = named.split_at(if plan.item(task).is_none() { named.len() } else { 0 });
        let (own, read) = tokio::try_join!(reader.own(task), reader.whole(whole))?;
        match read {
            Some(read) if !rest.is_empty() || !outer.is_empty() => {
                reader.as_needed((read, rest), SMALL_BYTES, expressions, &own).await.map(|read| (own, read))
            }
            read => Ok((own, read)),
        }
    });
    let (own, ancestors) = match read.await {
        Ok((own, Some(ancestors))) => (own, ancestors),
        Ok((_, None)) => {
            let limit = format_size(MAX_READ_BYTES);
            return Ok(Err(format!("the outputs of the tasks that it names are over the limit of {limit}")));
        }
        Err(Error::Conflict(missing_key)) => return Ok(Err(missing_key)),
        Err(error) => return Err(error),
    };
    // An expression costs about as much as a few visits, and each kilobyte given to it as one.
    stx.budget.spend(4 + ancestors.bytes as usize / 1024);
    let secrets = &own.inherited | &ancestors.secrets;
    Ok(match evaluate(&own.scope(&plan, &ancestors)) {
        Ok(value) => Ok((value, secrets)),
        Err(error) => Err(Masker::new(&secrets).text(&error.to_string())),
    })
}

/// What becomes of a task whose needs have all ended.
pub(super) async fn decide(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    plan: &Plan,
    task: u32,
    join: Join,
) -> Result<Decision> {
    let run = stx.records.of(id).run();
    let decision = rules::join::decide(plan, &run, task, join);
    let condition = plan.task(task).condition.as_ref().filter(|_| !rules::join::only_feeds(&run, task));
    let (Decision::Run, Some(condition)) = (&decision, condition) else {
        return Ok(decision);
    };

    Ok(match expressions(stx, id, task, condition.reads(), |scope| condition.evaluate(scope)).await? {
        Ok((true, _)) => Decision::Run,
        Ok((false, _)) => {
            Decision::End(TaskState::Skipped, shorten(format!("its `if` is false: {}", condition.source())))
        }
        Err(error) => {
            Decision::End(TaskState::Failed, shorten(format!("its `if` cannot be evaluated: {error}")))
        }
    })
}
