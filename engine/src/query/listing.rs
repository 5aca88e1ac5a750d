//! The order in which a run's tasks are listed: that of the file, each followed by its items, and then the
//! handlers whose events have come.

use std::collections::BTreeMap;

use porpoise_schema::{RunId, TaskState, record};
use porpoise_store::Transaction;

use crate::{error::Result, plan::Plan, storage::tasks::read_tasks};

/// The numbers of up to `limit` tasks and items from `first` on, and the records of the tasks with
/// `for_each` that they may belong to.
pub(super) async fn read(
    tx: &Transaction,
    id: RunId,
    plan: &Plan,
    first: u32,
    limit: usize,
) -> Result<(Vec<u32>, BTreeMap<u32, record::Task>)> {
    let (start, skipped) = plan.item(first).map_or((first, 0), |(task, index)| (task, index as usize + 1));
    // One more, since the first may give nothing but items that are skipped.
    let tasks = (start..plan.workflow.tasks.len() as u32).take(limit + 1);
    let loops: Vec<_> = tasks.clone().filter(|&task| plan.task(task).for_each.is_some()).collect();
    let loops: BTreeMap<_, _> = read_tasks(tx, id, &loops).await?.into_iter().collect();
    let with_items = tasks.flat_map(|task| {
        let count = loops.get(&task).and_then(|record| record.items.as_ref()).map_or(0, |items| items.count);
        let items = plan.item_id(task, 0)..plan.item_id(task, count);
        std::iter::once(task).chain(items).skip(if task == start { skipped } else { 0 })
    });
    let mut listed = Vec::from_iter(with_items.take(limit));
    let handlers =
        Vec::from_iter(plan.handlers().filter(|&handler| listed.len() < limit && handler >= start));
    for (handler, record) in read_tasks(tx, id, &handlers).await? {
        if handler == first || record.state() != TaskState::Pending {
            listed.push(handler);
        }
    }
    listed.truncate(limit);
    Ok((listed, loops))
}
