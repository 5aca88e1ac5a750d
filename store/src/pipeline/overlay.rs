//! A snapshot under the writes of commits that it does not hold yet.

use std::sync::Arc;

use async_trait::async_trait;

use crate::backend::{Commit, Receipt, Snapshot};
use crate::data::{Direction, KeyRange, Pair, Value, Writes};
use crate::{error::Error, transaction::split};

#[derive(Clone)]
pub(super) struct Sent {
    pub writes: Arc<Writes>,
    pub receipt: Arc<Receipt>,
}

pub(super) struct Overlaid {
    pub snapshot: Box<dyn Snapshot>,
    /// The oldest first.
    pub earlier: Vec<Sent>,
    pub receipt: Arc<Receipt>,
    /// The backend is told of the earlier commits.
    pub is_ordered: bool,
}

#[async_trait]
impl Snapshot for Overlaid {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        let mut values = self.snapshot.get(keys).await?;
        for Sent { writes, .. } in &self.earlier {
            keys.iter().zip(&mut values).for_each(|(key, value)| *value = writes.overlay(key, value.take()));
        }
        Ok(values)
    }

    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error> {
        // What they have taken from the head of a queue would otherwise cost another round trip.
        let hidden: usize = self.earlier.iter().map(|it| it.writes.count_cleared(range)).sum();
        let (mut unread, mut pairs, size) = (range.clone(), Vec::new(), limit.saturating_add(hidden));
        while pairs.len() < limit && !unread.is_empty() {
            let page = self.snapshot.range(&unread, size, direction).await?;
            let covered;
            (covered, unread) = split(unread, &page, size, direction);
            pairs.extend(
                self.earlier.iter().fold(page, |page, it| it.writes.overlay_page(page, &covered, direction)),
            );
        }
        pairs.truncate(limit);
        Ok(pairs)
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), Error> {
        let after = self.earlier.into_iter().filter(|_| self.is_ordered).map(|it| it.receipt).collect();
        self.snapshot.commit_after(commit, after, self.receipt).await
    }
}
