//! How the items of a `for_each` start, and how their results end their task.

use std::ops::Range;

use porpoise_schema::TaskState;
use porpoise_schema::record::{self, Items};

/// A page of items is closed at this size. Starting one item reads its whole page.
const PAGE_BYTES: usize = 2 << 10;

/// JSON lists of `items`, which are JSON, each with the index of its last.
pub(crate) fn pages(items: &[String]) -> Vec<(u32, String)> {
    let (mut pages, mut first, mut bytes) = (Vec::new(), 0, 0);
    for (index, item) in items.iter().enumerate() {
        bytes += item.len() + 1;
        if bytes >= PAGE_BYTES || index + 1 == items.len() {
            pages.push((index as u32, format!("[{}]", items[first..=index].join(","))));
            (first, bytes) = (index + 1, 0);
        }
    }
    pages
}

pub(crate) fn count_ended(items: &mut Items, index: u32, item: &record::Task) {
    items.ended += 1;
    items.outputs_bytes += item.outputs_bytes + item.sealed_bytes;
    match item.state() {
        TaskState::Succeeded => items.succeeded += 1,
        TaskState::Skipped => items.skipped += 1,
        TaskState::Failed => {
            items.failed += 1;
            items.first_failed = Some(items.first_failed.map_or(index, |first| first.min(index)));
        }
        _ => {}
    }
}

/// Those that may start now for the first time.
pub(crate) fn due(items: &Items, limit: u32, stop: Option<&str>) -> Range<u32> {
    let end = if stop.is_some() { 0 } else { items.count.min(items.ended + limit) };
    items.started..end.max(items.started)
}

/// How many of the `waiting` items that have been retried may start now. They count as started and not ended.
pub(crate) fn due_again(items: &Items, waiting: usize, limit: u32, stop: Option<&str>) -> usize {
    let under_way = ((items.started - items.ended) as usize).saturating_sub(waiting);
    if stop.is_some() { waiting } else { waiting.min((limit as usize).saturating_sub(under_way)) }
}

/// How the task ends, once no item is under way and no other will start.
pub(crate) fn final_state(items: &Items, name: &str, stop: Option<&str>) -> Option<(TaskState, String)> {
    let Items { count, started, ended, succeeded, skipped, failed, first_failed, .. } = *items;
    if ended < started || started < count && stop.is_none() {
        return None;
    }
    Some(match first_failed {
        Some(first) => {
            (TaskState::Failed, format!("{failed} of {count} items failed, the first being {name}[{first}]"))
        }
        None if count == 0 => (TaskState::Succeeded, "it has no items".into()),
        None if skipped == count => (TaskState::Skipped, "each of its items was skipped".into()),
        None if succeeded + skipped == count => {
            (TaskState::Succeeded, format!("{succeeded} of {count} items succeeded"))
        }
        None => (TaskState::Cancelled, stop.unwrap_or("an item was cancelled").into()),
    })
}
