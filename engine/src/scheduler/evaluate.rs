//! Evaluating expressions inside a transaction, which must read all that they name.

use std::collections::BTreeSet;

use porpoise_schema::expr::{self, Scope};
use porpoise_schema::{RunId, TaskState, record::Join, units::format_size};

use super::transaction::SchedulerTx;
use crate::error::{Error, Result};
use crate::rules::{self, join::Decision, reason::shorten};
use crate::{encryption::Masker, inputs::Reader, plan::Plan};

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
    stx.records.fetch_tasks(id, reads).await?;
    let (plan, run) = stx.records.plan_and_run(id);
    let named: Vec<_> = reads.iter().map(|&task| (task, stx.records.of(id).task(task).clone())).collect();
    let (inputs, tx) = (&*stx.scheduler.inputs, stx.tx);
    let reader = Reader { inputs, tx, id, run: &run, plan: &plan, limit: MAX_READ_BYTES };
    let read = Box::pin(async {
        let own = reader.own(task);
        if plan.item(task).is_none() {
            return tokio::try_join!(own, reader.whole(&named));
        }
        let own = own.await?;
        reader.for_item(&named, task, &own).await.map(|ancestors| (own, ancestors))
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
