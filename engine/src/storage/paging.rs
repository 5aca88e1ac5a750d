//! Paging. A position is always the range that is still unread.

use std::time::Duration;

use porpoise_schema::{api::Page, keys::Key};
use porpoise_store::{Direction, KeyRange, Pair, Transaction, key_after};

use crate::error::Result;

/// The most entries of an index that one transaction of a scan deals with.
pub(crate) const PAGE: usize = 128;

/// The part of `all` that follows a key.
pub(crate) fn after_key(all: KeyRange, last: Option<Key>) -> KeyRange {
    last.map_or(all.start, |key| key_after(&key))..all.end
}

pub(crate) fn before_key(all: KeyRange, first: Option<Key>) -> KeyRange {
    all.start..first.unwrap_or(all.end)
}

/// Moves `unread` past a page that was read from it. A page shorter than `size` is the last, and leaves it empty.
pub(crate) fn advance(unread: &mut KeyRange, page: &[Pair], size: usize, direction: Direction) {
    match (page.get(size - 1), direction) {
        (None, _) => unread.start = unread.end.clone(),
        (Some((last, _)), Direction::Forward) => unread.start = key_after(last),
        (Some((last, _)), Direction::Backward) => unread.end = last.clone(),
    }
}

/// The next page of a scan inside one transaction, by a snapshot read.
pub(crate) async fn take_page(tx: &Transaction, unread: &mut KeyRange) -> Result<Vec<Pair>> {
    let page = tx.snapshot_range(unread.clone(), PAGE, Direction::Forward).await?;
    advance(unread, &page, PAGE, Direction::Forward);
    Ok(page)
}

/// Makes a page of `items`, which were read with one more than `limit` to learn whether any follow.
pub(crate) fn page_of<T>(mut items: Vec<T>, limit: usize, cursor: impl Fn(&T) -> String) -> Page<T> {
    let has_more = items.len() > limit;
    items.truncate(limit);
    Page { next: items.last().filter(|_| has_more).map(cursor), items }
}

/// Whether a transaction that works through a list should leave the rest to the next.
pub(crate) fn is_spent(tx: &Transaction) -> bool {
    tx.age() > Duration::from_millis(500) || tx.is_large()
}

/// If it is, the transaction conflicts on all of it.
pub(crate) async fn is_empty(tx: &Transaction, range: KeyRange) -> Result<bool> {
    Ok(tx.range(range, 1, Direction::Forward).await?.is_empty())
}
