//! The tree and the log together: a commit is one synced append, and a thread moves many at a time into the tree.

#[cfg(test)]
mod tests;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread::{self, JoinHandle},
};

use super::{
    layers::Stack,
    log::{self, Log, Place},
    tree::{Table, Tree},
};
use crate::Writes;

/// The tree is given the layers once they reach any of these. More would make reads slower; fewer would write keys into
/// the tree that are about to change again.
const LAYERS: usize = 64;
const KEYS: usize = 8192;
const BYTES: u64 = 2 << 20;
/// At this many times as much, commits wait for the tree.
const SLACK: usize = 4;

/// After an error it must be dropped and opened again.
pub(super) struct Files {
    folder: PathBuf,
    tree: Arc<Tree>,
    stack: Stack,
    /// Opening writes nothing, so that a store on a full disk can be read. The first commit begins the log.
    log: Option<Log>,
    absorbing: Option<Absorbing>,
}

struct Absorbing {
    /// From the bottom of the stack.
    layers: usize,
    thread: JoinHandle<Result<Arc<Table>, redb::Error>>,
}

impl Files {
    pub(super) fn open(folder: &Path) -> Result<Self, redb::Error> {
        let tree = Arc::new(Tree::open(folder)?);
        let mut stack = Stack { tree: tree.table()?, layers: Vec::new() };
        if let Some(first) = tree.place()? {
            stack.push(log::replay(folder, first)?)?;
        }
        Ok(Self { folder: folder.into(), tree, stack, log: None, absorbing: None })
    }

    /// Everything in it is on disk, unless a commit has failed.
    pub(super) fn stack(&self) -> &Stack {
        &self.stack
    }

    /// Adds a transaction to the next [`Self::sync`], and returns what it writes.
    pub(super) fn stage(&mut self, writes: Writes) -> Result<Arc<Writes>, redb::Error> {
        if self.log.is_none() {
            let first = self.settle()?;
            self.log = Some(Log::begin(&self.folder, first)?);
        }
        Ok(self.stack.push(writes)?.writes.clone())
    }

    pub(super) fn sync(&mut self, staged: &[Arc<Writes>]) -> Result<(), redb::Error> {
        let log = self.log.as_mut().expect("staging begins the log");
        Ok(log.append(staged.iter().map(Arc::as_ref))?)
    }

    /// Keeps the tree up with the log. Call it between commits.
    pub(super) fn tend(&mut self, is_quiet: bool) -> Result<(), redb::Error> {
        if self.absorbing.as_ref().is_some_and(|it| it.thread.is_finished()) || self.backlog() >= SLACK {
            self.finish_absorbing()?;
        }
        let is_due = self.backlog() >= 1 || is_quiet && !self.stack.layers.is_empty();
        if let Some(log) = self.log.as_mut().filter(|_| is_due && self.absorbing.is_none()) {
            let (tree, layers, next) = (self.tree.clone(), self.stack.layers.clone(), log.turn()?);
            let thread =
                thread::Builder::new().name("absorber".into()).spawn(move || tree.absorb(&layers, next))?;
            self.absorbing = Some(Absorbing { layers: self.stack.layers.len(), thread });
        }
        Ok(())
    }

    /// Whether [`Self::tend`] has nothing left to do, however long it waits.
    pub(super) fn is_at_rest(&self) -> bool {
        self.log.is_none() || self.stack.layers.is_empty()
    }

    /// Leaves everything in the tree, and returns where a new log can begin.
    pub(super) fn settle(&mut self) -> Result<Place, redb::Error> {
        self.finish_absorbing()?;
        let first = Place::fresh();
        self.stack = Stack { tree: self.tree.absorb(&self.stack.layers, first)?, layers: Vec::new() };
        self.log = None;
        Ok(first)
    }

    /// How many times over the layers that the tree has not been given are due.
    fn backlog(&self) -> usize {
        let layers = &self.stack.layers[self.absorbing.as_ref().map_or(0, |it| it.layers)..];
        let keys: usize = layers.iter().map(|layer| layer.writes.keys.len()).sum();
        let bytes = self.log.as_ref().map_or(0, Log::bytes);
        (layers.len() / LAYERS).max(keys / KEYS).max((bytes / BYTES) as usize)
    }

    fn finish_absorbing(&mut self) -> Result<(), redb::Error> {
        if let Some(Absorbing { layers, thread }) = self.absorbing.take() {
            self.stack.tree = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            self.stack.layers.drain(..layers);
        }
        Ok(())
    }
}

impl Drop for Files {
    /// The thread holds the tree open.
    fn drop(&mut self) {
        self.absorbing.take().map(|absorbing| absorbing.thread.join());
    }
}
