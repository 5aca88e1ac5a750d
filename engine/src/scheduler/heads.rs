//! Reading the heads of queues, and of the backlog.
//!
//! A scan skips from one queue to the next, so neither an empty queue nor a long one costs a read. These are snapshot
//! reads: a claim conflicts only on what it takes.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use porpoise_schema::Project;
use porpoise_schema::keys::{self, Backlog, Key, Ready};
use porpoise_store::{Direction, KeyRange, Transaction, key_after};

use crate::error::{Result, damaged};

pub(super) struct Heads<T> {
    /// In the order of their keys.
    pub entries: Vec<T>,
    /// The last entry that was read of each queue that may have more.
    pub cut: Vec<T>,
}

impl<T> Default for Heads<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), cut: Vec::new() }
    }
}

impl<T> FromIterator<Self> for Heads<T> {
    fn from_iter<I: IntoIterator<Item = Self>>(all: I) -> Self {
        all.into_iter().fold(Self::default(), |mut all, Self { entries, cut }| {
            all.entries.extend(entries);
            all.cut.extend(cut);
            all
        })
    }
}

/// At least the first `count` tasks of each queue of a group, which is given by its stored name.
pub(super) async fn of_group(tx: &Transaction, group: &str, count: usize) -> Result<Heads<Ready>> {
    scan(tx, keys::ready(group), count, Ready::parse, |last| last.queue.range().end).await
}

/// The same for several groups of a project. Unless that is `default`, they lie together, and one scan does for all.
pub(super) async fn of_project(
    tx: &Transaction,
    project: &Project,
    groups: &BTreeSet<&str>,
    count: usize,
) -> Result<Heads<Ready>> {
    let range = |group: &str| keys::ready(&project.qualify(group));
    let Some((first, last)) = groups.first().zip(groups.last()).filter(|_| !project.is_default()) else {
        let heads = try_join_all(groups.iter().map(|group| of_group(tx, group, count))).await?;
        return Ok(heads.into_iter().collect());
    };
    let is_wanted = |ready: &Ready| groups.contains(Project::plain(&ready.queue.group));
    let all = range(first).start..range(last).end;
    let next = |last: &Ready| match groups.iter().find(|&&group| group >= Project::plain(&last.queue.group)) {
        Some(group) if !is_wanted(last) => range(group).start,
        _ => last.queue.range().end,
    };
    let mut heads = scan(tx, all, count, Ready::parse, next).await?;
    heads.entries.retain(is_wanted);
    heads.cut.retain(is_wanted);
    Ok(heads)
}

/// At least the first `count` entries for each type of task.
pub(super) async fn of_backlog(
    tx: &Transaction,
    class: &str,
    group: &str,
    count: usize,
) -> Result<Heads<Backlog>> {
    scan(tx, keys::backlog(class, group), count, Backlog::parse, Backlog::after_its_type).await
}

/// `next` gives the key from which to go on after the queue of an entry.
async fn scan<T: Clone>(
    tx: &Transaction,
    mut unread: KeyRange,
    count: usize,
    parse: impl Fn(&[u8]) -> Option<T>,
    next: impl Fn(&T) -> Key,
) -> Result<Heads<T>> {
    let Heads { mut entries, mut cut } = Heads::default();
    loop {
        let page = tx.snapshot_range(unread.clone(), count, Direction::Forward).await?;
        for (key, _) in &page {
            entries.push(parse(key).ok_or_else(|| damaged("a key in the queue"))?);
        }
        let (Some((key, _)), Some(last)) = (page.get(count - 1), entries.last()) else {
            return Ok(Heads { entries, cut });
        };
        unread.start = next(last);
        if next(&entries[entries.len() - count]) == unread.start {
            cut.push(last.clone());
        } else {
            unread.start = key_after(key);
        }
    }
}
