//! Tasks that succeed with given outputs in place of running.

use porpoise_schema::{RunId, keys};

use super::{tasks, transaction::SchedulerTx};
use crate::error::{Result, damaged};
use crate::rules::{restrictions::owner, task::TaskEvent};

/// Each item writes its own copy of the outputs, and a commit is limited in size.
pub(super) const ITEMS_AT_ONCE: u32 = 4;

/// For a task or an item that would run now. Each item gets the outputs of its task's mock.
pub(super) async fn succeed(stx: &mut SchedulerTx<'_>, id: RunId, task: u32) -> Result<()> {
    let key = keys::mock(id, owner(&stx.records.of(id).plan, task));
    let outputs = stx.tx.snapshot_get(&key).await?.ok_or_else(|| damaged("a task's mock is missing"))?;
    let outputs_bytes = outputs.len() as u64;
    stx.tx.set(keys::outputs(id, task, 0), outputs);
    tasks::change(stx, id, task, TaskEvent::Marked { reason: "mocked".into(), outputs_bytes })
}
