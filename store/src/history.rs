//! Conflict detection for the backends that live in this process.

use std::sync::{Arc, OnceLock};

use crate::backend::{Commit, Receipt};
use crate::data::Writes;

/// A position in the order of commits. Each links to the one after it, so a snapshot keeps alive just
/// the commits that it may yet conflict with, and nothing needs pruning.
#[derive(Clone, Default)]
pub(crate) struct ReadVersion {
    node: Arc<Node>,
    /// How many commits there have been.
    pub number: u64,
}

#[derive(Default)]
struct Node(OnceLock<(Arc<Writes>, ReadVersion)>);

impl ReadVersion {
    /// Whether one of `after` has not landed, or any other commit since this version has written what `commit` read.
    pub(crate) fn conflicts_with(&self, commit: &Commit, after: &[Arc<Receipt>]) -> bool {
        let Some(own) = after.iter().map(|it| it.version()).collect::<Option<Vec<_>>>() else { return true };
        std::iter::successors(self.node.0.get(), |(_, next)| next.node.0.get())
            .any(|(writes, next)| !own.contains(&next.number) && commit.conflicts_with(writes))
    }

    /// Moves the newest version past `writes`.
    pub(crate) fn advance(&mut self, writes: Arc<Writes>) {
        let next = Self { node: Arc::default(), number: self.number + 1 };
        assert!(self.node.0.set((writes, next.clone())).is_ok(), "only the newest version advances");
        *self = next;
    }
}

impl Drop for Node {
    // A slow reader can hold thousands of nodes, which the derived drop would recurse through.
    fn drop(&mut self) {
        let mut next = self.0.take();
        while let Some(mut node) = next.and_then(|(_, next)| Arc::into_inner(next.node)) {
            next = node.0.take();
        }
    }
}
