//! Taking a run's `outputs` and `state` once its tasks have succeeded, and handing a child's outputs and artifacts to its parent.

use porpoise_schema::record::File;
use porpoise_schema::{AttemptId, RunId, keys};
use porpoise_store::Direction;
use serde_json::Value;

use super::{evaluate, transaction::SchedulerTx};
use crate::error::{Error, Result, damaged};
use crate::inputs::lineage::{self, Above};
use crate::inputs::outputs::{self, Outputs, Sizes};
use crate::rules::gather::MAX_GATHERED;
use crate::rules::{self, restrictions::owner};
use crate::storage::{self, decode, parse_object};
use crate::{encryption::Masker, plan::RUN};

/// Stores both with the run. The inner error is why the run fails after all.
pub(super) async fn take(stx: &mut SchedulerTx<'_>, id: RunId) -> Result<Result<(), String>> {
    let (plan, run) = stx.records.plan_and_run(id);
    let mut next_state = None;
    if !plan.workflow.state.is_empty() && rules::state::is_saved_by(&run) {
        let earlier = parse_object(&run.saved)?;
        let encode = |Outputs { values, secrets }| {
            let mut masker = Masker::new(&secrets);
            if let Some((key, _)) = values.iter().find(|(_, value)| masker.value(value) != **value) {
                return Err(format!("`{key}` holds a secret, and any viewer can read the state"));
            }
            rules::state::encode(&rules::state::after_run(&earlier, values.clone()))?;
            Ok(Value::Object(values).to_string())
        };
        match evaluate::exports(stx, id, &plan.workflow.state).await?.and_then(encode) {
            Ok(json) => next_state = Some(json),
            Err(why) => return Ok(Err(format!("its `state` cannot be saved: {why}"))),
        }
    }
    if !plan.workflow.outputs.is_empty() {
        if run.generation > 1 {
            stx.tx.clear_range(keys::outputs(id, RUN, 0)..keys::outputs(id, RUN, u64::MAX));
            stx.tx.clear_range(keys::Sealed::outputs(id, RUN).chunks());
        }
        let written = match evaluate::exports(stx, id, &plan.workflow.outputs).await? {
            Ok(taken) => outputs::write(&stx.scheduler.inputs.keyring, stx.tx, id, RUN, &taken)?,
            // They may name tasks that were left out.
            Err(_) if !run.only.is_empty() => Ok((0, 0)),
            Err(why) => Err(why),
        };
        let run = stx.records.of(id).run_mut();
        match written {
            Ok(sizes) => (run.outputs_bytes, run.sealed_bytes) = sizes,
            Err(why) => return Ok(Err(format!("its `outputs` cannot be given: {why}"))),
        }
    }
    next_state.into_iter().for_each(|json| stx.tx.set(keys::next_state(id), json.into()));
    Ok(Ok(()))
}

/// Makes those of a run that has succeeded the outputs and the artifacts of the attempt that waits for it. The inner
/// error is why that fails, and then nothing is written.
pub(super) async fn hand_over(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    parent: AttemptId,
) -> Result<Result<Sizes, String>> {
    let (run, keyring) = (stx.records.of(id).run(), &stx.scheduler.inputs.keyring);
    let files = match gather(stx, id).await? {
        Ok(files) => files,
        Err(why) => return Ok(Err(why)),
    };
    let mut given = match outputs::read(keyring, stx.tx, id, RUN, (run.outputs_bytes, run.sealed_bytes)).await
    {
        Err(Error::Conflict(missing_key)) => return Ok(Err(missing_key)),
        read => read?,
    };
    if !run.is_group() {
        given.values.insert("run_id".into(), id.to_string().into());
    }
    let written = outputs::write(keyring, stx.tx, parent.run, parent.task, &given)?;
    if written.is_ok() {
        storage::artifacts::write(stx.tx, parent, None, &files);
        stx.budget.spend(files.len());
    }
    Ok(written.map_err(|why| format!("its outputs cannot be given: {why}")))
}

/// A group always hands its artifacts on, and any other child only if a task asks for them.
async fn gather(stx: &mut SchedulerTx<'_>, id: RunId) -> Result<Result<Vec<File>, String>> {
    let (plan, run) = stx.records.plan_and_run(id);
    let stored =
        stx.tx.snapshot_range(keys::artifacts_of(id, 0..RUN), MAX_GATHERED + 1, Direction::Forward).await?;
    if stored.is_empty() {
        return Ok(Ok(Vec::new()));
    }
    let Above { run: above, plan: above_plan, task, .. } =
        match lineage::parent(&stx.scheduler.plans, stx.tx, &stx.records, &run).await {
            Err(Error::Conflict(why)) => return Ok(Err(why)),
            found => found?,
        };
    let is_asked_for = above_plan.is_an_input(owner(&above_plan, task));
    let is_too_many = stored.len() > MAX_GATHERED;
    if !is_asked_for && (!run.is_part() || is_too_many && above.parent.is_none()) {
        return Ok(Ok(Vec::new()));
    } else if above.project() != run.project() {
        return Ok(Err("a task has it among its `inputs`, and artifacts do not leave their project".into()));
    } else if is_too_many {
        return Ok(Err(format!("it has more artifacts than the {MAX_GATHERED} that a child can hand on")));
    }
    let each = stored.iter().map(|(key, file)| {
        Ok((keys::parse_numbered(key).ok_or_else(|| damaged("an artifact's key"))?.0, decode(file)?))
    });
    let prefix = above_plan.item(task).map(|_| rules::gather::folder(&above_plan, task)).unwrap_or_default();
    Ok(rules::gather::place(&plan, each.collect::<Result<_>>()?, &prefix))
}
