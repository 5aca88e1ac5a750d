//! Reading runs, tasks and workers for people. Nothing here writes.

mod listing;
mod overviews;
mod queues;
mod reasons;
mod runs;
mod schedules;
mod short_ids;
mod tasks;
mod workers;

use porpoise_schema::api::Page;

/// Makes a page of `items`, which were read with one more than `limit` to learn whether any follow.
pub(crate) fn page_of<T>(mut items: Vec<T>, limit: usize, cursor: impl Fn(&T) -> String) -> Page<T> {
    let has_more = items.len() > limit;
    items.truncate(limit);
    Page { next: items.last().filter(|_| has_more).map(cursor), items }
}
