//! Conflict detection for the backends that live in this process.

use std::sync::{Arc, OnceLock};

use crate::{backend::Commit, data::Writes};

/// A position in the order of commits. Each links to the one after it, so a snapshot keeps alive just
/// the commits that it may yet conflict with, and nothing needs pruning.
#[derive(Clone, Default)]
pub(crate) struct ReadVersion(Arc<Node>);

#[derive(Default)]
struct Node(OnceLock<(Arc<Writes>, ReadVersion)>);

impl ReadVersion {
    /// Whether anything that `commit` read has been written since this version.
    pub(crate) fn conflicts_with(&self, commit: &Commit) -> bool {
        std::iter::successors(self.0.0.get(), |(_, next)| next.0.0.get()).any(|(writes, _)| {
            commit.read_keys.iter().any(|key| writes.touches_key(key))
                || commit.read_ranges.iter().any(|range| writes.touches(range))
        })
    }

    /// Moves the newest version past `writes`.
    pub(crate) fn advance(&mut self, writes: Arc<Writes>) {
        let next = Self::default();
        assert!(self.0.0.set((writes, next.clone())).is_ok(), "only the newest version advances");
        *self = next;
    }
}

impl Drop for Node {
    // A slow reader can hold thousands of nodes, which the derived drop would recurse through.
    fn drop(&mut self) {
        let mut next = self.0.take();
        while let Some(mut node) = next.and_then(|(_, next)| Arc::into_inner(next.0)) {
            next = node.0.take();
        }
    }
}
