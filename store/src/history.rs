//! Conflict detection for the backends that live in this process.

use std::sync::{Arc, OnceLock};

use crate::{Commit, Writes};

/// A point in the order of commits. Each links to the one after it, so a snapshot keeps alive just
/// the commits that it may yet conflict with, and nothing needs pruning.
#[derive(Clone, Default)]
pub(crate) struct Point(Arc<Link>);

#[derive(Default)]
struct Link(OnceLock<(Arc<Writes>, Point)>);

impl Point {
    /// Whether anything that `commit` read has been written since this point.
    pub(crate) fn conflicts_with(&self, commit: &Commit) -> bool {
        std::iter::successors(self.0.0.get(), |(_, next)| next.0.0.get()).any(|(writes, _)| {
            commit.read_keys.iter().any(|key| writes.touches_key(key))
                || commit.read_ranges.iter().any(|range| writes.touches(range))
        })
    }

    /// Moves the newest point past `writes`.
    pub(crate) fn advance(&mut self, writes: Arc<Writes>) {
        let next = Self::default();
        assert!(self.0.0.set((writes, next.clone())).is_ok(), "only the newest point advances");
        *self = next;
    }
}

impl Drop for Link {
    // A slow reader can hold thousands of links, which the derived drop would recurse through.
    fn drop(&mut self) {
        let mut next = self.0.take();
        while let Some(mut link) = next.and_then(|(_, point)| Arc::into_inner(point.0)) {
            next = link.0.take();
        }
    }
}
