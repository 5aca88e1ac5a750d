//! Reading the heads of queues, and of the backlog.
//!
//! A scan skips from one queue to the next, so neither an empty queue nor a long one costs a read. These are snapshot
//! reads: a claim conflicts only on what it takes.

use std::{collections::BTreeSet, mem::replace};

use futures::future::try_join_all;
use porpoise_schema::Project;
use porpoise_schema::keys::{self, Backlog, Key, Queue, Ready};
use porpoise_store::{Direction, KeyRange, Transaction, key_after};

use crate::error::{Result, damaged};
use crate::rules::shards::Shards;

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

impl Heads<Backlog> {
    /// These are of one class and group.
    fn by_type(&self) -> impl Iterator<Item = &[Backlog]> {
        self.entries.chunk_by(|one, next| one.task_type == next.task_type)
    }

    /// The most entries that any type of task has.
    pub fn longest(&self) -> usize {
        self.by_type().map(<[_]>::len).max().unwrap_or(0)
    }

    /// As if no more than `count` of each type had been read.
    pub fn shorten(&mut self, count: usize) {
        let (mut entries, mut cut) = (Vec::new(), Vec::new());
        for same in self.by_type() {
            let kept = &same[..count.min(same.len())];
            let has_more = same.len() > count || self.cut.iter().any(|it| it.task_type == same[0].task_type);
            entries.extend_from_slice(kept);
            cut.extend(kept.last().filter(|_| has_more).cloned());
        }
        *self = Self { entries, cut };
    }
}

/// The queues that had tasks at a gateway's last claim. Knowing them, the next reads all of them at once.
#[derive(Default)]
pub(super) struct Queues {
    pub known: BTreeSet<Queue>,
    /// Its own tasks filled its slots. Then only the first task of another gateway's queue matters, for its priority.
    pub is_self_sufficient: bool,
}

/// A known queue, or what lies between two.
pub(super) struct Part {
    pub range: KeyRange,
    pub count: usize,
}

impl Queues {
    /// What to read of a group's queues in order to fill `free` slots.
    pub fn parts(&self, group: &str, free: usize, shards: &Shards) -> Vec<Part> {
        let (all, full) =
            (keys::ready(group), free + if self.is_self_sufficient { 0 } else { shards.reach() });
        let (mut parts, mut from) = (Vec::new(), all.start);
        for queue in self.known.iter().filter(|queue| queue.group == group) {
            let count = match shards.reserve(queue) {
                0 => free,
                _ if self.is_self_sufficient => 1,
                reserve => free + reserve,
            };
            let range = queue.range();
            parts.push(Part {
                range: replace(&mut from, range.end.clone())..range.start.clone(),
                count: full,
            });
            parts.push(Part { range, count });
        }
        parts.push(Part { range: from..all.end, count: full });
        parts
    }
}

/// The first tasks of each queue in a part, in key order.
pub(super) async fn of_part(tx: &Transaction, Part { range, count }: Part) -> Result<Heads<Ready>> {
    scan(tx, range, count, Ready::parse, |last| last.queue.range().end).await
}

/// At least the first `count` tasks of each queue of a group, which is given by its stored name.
async fn of_group(tx: &Transaction, group: &str, count: usize) -> Result<Heads<Ready>> {
    of_part(tx, Part { range: keys::ready(group), count }).await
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
