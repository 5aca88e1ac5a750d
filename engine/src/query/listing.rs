//! The order in which a run's tasks are listed: that of the file, each followed by its items, and then the
//! handlers whose events have come.

use std::collections::BTreeMap;

use porpoise_schema::{RunId, TaskState, keys, record};
use porpoise_store::{Direction, Transaction};
use serde_json::value::RawValue;

use crate::{error::Result, plan::Plan, storage::tasks::read_tasks};

/// How much of an item's value is shown.
const VALUE_CHARACTERS: usize = 200;

/// The numbers of up to `limit` tasks and items from `first` on, and the records of the tasks with
/// `for_each` that they may belong to.
pub(super) async fn read(
    tx: &Transaction,
    id: RunId,
    plan: &Plan,
    (first, has_items): (u32, bool),
    limit: usize,
) -> Result<(Vec<u32>, BTreeMap<u32, record::Task>)> {
    let (start, skipped) = plan.item(first).map_or((first, 0), |(task, index)| (task, index as usize + 1));
    // One more, since the first may give nothing but items that are skipped.
    let tasks = (start..plan.workflow.tasks.len() as u32).take(limit + 1);
    let loops: Vec<_> =
        tasks.clone().filter(|&task| has_items && plan.task(task).for_each.is_some()).collect();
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

/// The values of the items among `listed`, as text. A page that holds a secret is stored empty, and gives none.
pub(super) async fn read_values(
    tx: &Transaction,
    id: RunId,
    plan: &Plan,
    listed: &[u32],
) -> Result<BTreeMap<u32, String>> {
    let (items, mut values) =
        (Vec::from_iter(listed.iter().filter_map(|&task| plan.item(task))), BTreeMap::new());
    for of_one in items.chunk_by(|one, next| one.0 == next.0) {
        let ((owner, mut next), (_, wanted)) = (of_one[0], of_one[of_one.len() - 1]);
        while next <= wanted {
            let pages = keys::items(id, owner, next)..keys::items(id, owner, u32::MAX);
            let Some((key, page)) = tx.snapshot_range(pages, 1, Direction::Forward).await?.pop() else {
                break;
            };
            let Some((_, last)) = keys::parse_numbered(&key) else { break };
            let page = serde_json::from_slice::<Vec<&RawValue>>(&page).unwrap_or_default();
            for (index, value) in
                (next..=last).rev().zip(page.iter().rev()).filter(|(index, _)| *index <= wanted)
            {
                let text = serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
                values.insert(plan.item_id(owner, index), text.chars().take(VALUE_CHARACTERS).collect());
            }
            next = last + 1;
        }
    }
    Ok(values)
}
