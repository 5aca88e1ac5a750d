//! The tree and the log together: a commit is one synced append, and a checkpoint moves many at a time into the tree.

use std::sync::Arc;

use super::disk::{Disk, Handle, TREE};
use super::failure::{convert, damage};
use super::layers::{Layer, Stack, Table};
use super::log::{COUNT, LOGS, Log, LogPosition, Replay, State};
use super::pages::{self, SUMS};
use super::{reserve, tree::Tree};
use crate::{data::Writes, error::Error};

/// All the files that say anything about the data.
pub(super) const NAMES: [&str; 5] = [TREE, SUMS, LOGS[0], LOGS[1], COUNT];

/// A checkpoint is due once the layers reach any of these. More would make reads slower; fewer would write keys into
/// the tree that are about to change again.
const LAYERS: usize = 64;
const KEYS: usize = 8192;
/// The log's bytes, as a share of the reserve. That must take all that the log can hold, which may be twice as large in the tree.
const SHARE_OF_RESERVE: u64 = 16;
/// At this many times as much, commits wait for the tree.
const SLACK: usize = 4;

/// After an error it must be dropped, with its checkpoint, and opened again.
pub(super) struct Files {
    disk: Arc<dyn Disk>,
    tree: Arc<Tree>,
    stack: Stack,
    log: LogWriter,
    /// How many layers, from the bottom of the stack, a checkpoint has been given.
    in_checkpoint: Option<usize>,
    due_bytes: u64,
}

enum LogWriter {
    /// Opening writes nothing, so that a store on a full disk can be read.
    Unopened {
        next: u64,
        is_tree_closed: bool,
    },
    Open(Log),
}

/// Work that may go on beside commits. Its result goes to [`Files::end_checkpoint`].
pub(super) struct Checkpoint {
    tree: Arc<Tree>,
    layers: Vec<Arc<Layer>>,
    next: LogPosition,
}

impl Checkpoint {
    pub(super) fn run(self) -> Result<Arc<Table>, Error> {
        self.tree.checkpoint(&self.layers, self.next).map_err(convert)
    }
}

/// `None` if the folder has no store at all.
fn tree_file(disk: &dyn Disk) -> Result<Option<Handle>, redb::Error> {
    let file = disk.open(TREE)?;
    for name in NAMES {
        if file.is_none() && disk.open(name)?.is_some() {
            return Err(damage(format!("{TREE} is missing")).into());
        }
    }
    Ok(file)
}

/// Reads every byte that is in use, and writes none. Says whether there is a store.
pub(super) fn verify(disk: &dyn Disk) -> Result<bool, redb::Error> {
    let Some(file) = tree_file(disk)? else { return Ok(false) };
    Replay::complete(disk, Tree::verify(&file)?.position()?)?;
    Ok(true)
}

impl Files {
    /// It has every acknowledged commit, or else this fails with [`Error::Damaged`] and changes nothing.
    pub(super) fn open(disk: &Arc<dyn Disk>) -> Result<Self, Error> {
        let create = || Tree::create(&**disk, |tree| tree.checkpoint(&[], LogPosition::closed(0)).map(drop));
        let file = tree_file(&**disk).and_then(|file| file.map_or_else(create, Ok)).map_err(convert)?;
        match Self::open_by_sums(disk, &file).map_err(convert) {
            Err(Error::Damaged(_)) => Self::open_verified(disk).map_err(convert),
            opened => opened,
        }
    }

    /// For after damage is met: it may be only the sums that are wrong, or the store may not have any yet.
    pub(super) fn open_verified(disk: &Arc<dyn Disk>) -> Result<Self, redb::Error> {
        verify(&**disk)?;
        let file = disk.create(TREE)?;
        pages::rebuild(&**disk, &*file)?;
        Self::open_by_sums(disk, &file)
    }

    fn open_by_sums(disk: &Arc<dyn Disk>, file: &Handle) -> Result<Self, redb::Error> {
        let tree = Arc::new(Tree::open(&**disk, file)?);
        let (mut stack, first) = (Stack::new(tree.table()?), tree.position()?);
        let (writes, next) = Replay::complete(&**disk, first)?;
        if first.state != State::Closed {
            stack.push(writes)?;
        }
        // The header that says so may be in memory alone, after a kill or a failed sync.
        let log = LogWriter::Unopened { next, is_tree_closed: false };
        let due_bytes = (reserve::size(&**disk)? / SHARE_OF_RESERVE).max(1);
        Ok(Self { disk: disk.clone(), tree, stack, log, in_checkpoint: None, due_bytes })
    }

    /// Everything in it is on disk, unless a commit has failed.
    pub(super) fn stack(&self) -> &Stack {
        &self.stack
    }

    /// Makes it ready for commits, if it is not, for which it writes to each of its files.
    pub(super) fn begin(&mut self) -> Result<&mut Log, redb::Error> {
        if matches!(self.log, LogWriter::Unopened { .. }) {
            let log = Log::begin(&*self.disk.clone(), self.flush()?)?;
            self.stack.tree = self.tree.checkpoint(&[], log.position())?;
            self.log = LogWriter::Open(log);
        }
        let LogWriter::Open(log) = &mut self.log else { unreachable!("it has just begun") };
        Ok(log)
    }

    /// Adds a transaction to the next [`Self::sync`], and returns what it writes.
    pub(super) fn stage(&mut self, writes: Writes) -> Result<Arc<Writes>, redb::Error> {
        self.begin()?;
        Ok(self.stack.push(writes)?.writes.clone())
    }

    pub(super) fn sync(&mut self, staged: &[Arc<Writes>]) -> Result<(), redb::Error> {
        Ok(self.begin()?.append(staged.iter().map(Arc::as_ref))?)
    }

    /// A checkpoint, if one is due and none is under way. Call it between commits.
    pub(super) fn begin_checkpoint(&mut self, is_quiet: bool) -> Result<Option<Checkpoint>, redb::Error> {
        let is_due = self.backlog() >= 1 || is_quiet && !self.stack.layers.is_empty();
        let LogWriter::Open(log) = &mut self.log else { return Ok(None) };
        if !is_due || self.in_checkpoint.is_some() {
            return Ok(None);
        }
        self.in_checkpoint = Some(self.stack.layers.len());
        Ok(Some(Checkpoint {
            tree: self.tree.clone(),
            layers: self.stack.layers.clone(),
            next: log.switch_file()?,
        }))
    }

    pub(super) fn end_checkpoint(&mut self, table: Arc<Table>) {
        self.stack.settle(table, self.in_checkpoint.take().expect("a checkpoint is under way"));
    }

    /// Whether commits should wait for the checkpoint.
    pub(super) fn is_behind(&self) -> bool {
        self.backlog() >= SLACK
    }

    /// Whether no checkpoint will be due, however long it waits.
    pub(super) fn is_idle(&self) -> bool {
        matches!(self.log, LogWriter::Unopened { .. }) || self.stack.layers.is_empty()
    }

    /// Leaves everything in the tree, and returns the number of the next record. No checkpoint may be under way.
    pub(super) fn flush(&mut self) -> Result<u64, redb::Error> {
        let next = match &self.log {
            LogWriter::Unopened { next, is_tree_closed: true } => return Ok(*next),
            LogWriter::Unopened { next, .. } => *next,
            LogWriter::Open(log) => log.position().number,
        };
        let table = self.tree.checkpoint(&self.stack.layers, LogPosition::closed(next))?;
        self.stack.settle(table, self.stack.layers.len());
        self.log = LogWriter::Unopened { next, is_tree_closed: true };
        Ok(next)
    }

    /// Gives all the space that it does not use back to the file system. No snapshot of it may be left.
    pub(super) fn compact(mut self) -> Result<(), redb::Error> {
        self.flush()?;
        for name in LOGS {
            self.disk.create(name)?.set_len(0)?;
        }
        drop(self.stack);
        Arc::into_inner(self.tree).expect("no checkpoint is under way").compact()
    }

    /// How many times over the layers that no checkpoint has been given are due.
    fn backlog(&self) -> usize {
        let layers = &self.stack.layers[self.in_checkpoint.unwrap_or(0)..];
        let keys: usize = layers.iter().map(|layer| layer.writes.keys.len()).sum();
        let bytes = if let LogWriter::Open(log) = &self.log { log.bytes() } else { 0 };
        (layers.len() / LAYERS).max(keys / KEYS).max((bytes / self.due_bytes) as usize)
    }
}
