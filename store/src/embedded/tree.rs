//! The redb file, which holds every commit up to some record of the log.

use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use redb::{
    CompactionMode, Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition, TableError,
};

use super::disk::{Disk, Handle, TREE};
use super::layers::{Layer, Table, merged};
use super::log::{LogPosition, State};
use super::scratch::{Scratch, Unsynced};
use super::{layout::Header, pages::Pages};
use crate::data::Direction;

const UNFINISHED: &str = "store.new";

pub(super) const DATA_NAME: &str = "porpoise";
pub(super) const POSITION_NAME: &str = "log";
const DATA: TableDefinition<&[u8], &[u8]> = TableDefinition::new(DATA_NAME);
/// Where the log goes on: its salt, the number of the first record that is not in the tree, and whether it is open.
const POSITION: TableDefinition<(), (u32, u64, bool)> = TableDefinition::new(POSITION_NAME);
/// The same, of a log without headers. A build that knows only this one fails on the other's type, before it writes.
const HEADERLESS_POSITION: TableDefinition<(), (u32, u64)> = TableDefinition::new(POSITION_NAME);

/// redb's own default is 1 GiB. The operating system caches the file as well.
const CACHE_BYTES: usize = 16 << 20;
/// A file up to this size is checked whole as it is opened, which takes too long for a larger one.
const CHECKED_WHOLE_BYTES: u64 = 64 << 20;

/// After an I/O error it refuses everything, and must be opened again.
pub(super) struct Tree {
    database: Database,
    was_closed: bool,
    is_changed: AtomicBool,
    is_read_only: Arc<AtomicBool>,
}

impl Tree {
    /// Has `fill` write a new tree, which a crash leaves whole or absent.
    pub(super) fn create(
        disk: &dyn Disk,
        fill: impl FnOnce(&Self) -> Result<(), redb::Error>,
    ) -> Result<Handle, redb::Error> {
        let file = disk.create(UNFINISHED)?;
        file.set_len(0)?;
        let database =
            Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(Unsynced(file.clone()))?;
        fill(&Self { database, was_closed: true, is_changed: true.into(), is_read_only: Arc::default() })?;
        file.sync()?;
        disk.rename(UNFINISHED, TREE)?;
        disk.sync()?;
        Ok(file)
    }

    /// Through the sums of its pages. It writes nothing until it is given something to.
    pub(super) fn open(disk: &dyn Disk, file: &Handle) -> Result<Self, redb::Error> {
        let is_read_only = Arc::<AtomicBool>::default();
        let pages = || Pages::open(disk, file.clone(), is_read_only.clone());
        let first = pages()?;
        if first.is_header_foreign || file.len()? <= CHECKED_WHOLE_BYTES {
            Self::on(Scratch::over(first), file, true, Arc::default())?;
        }
        Self::on(pages()?, file, false, is_read_only)
    }

    /// By redb's own checksums alone, for which it reads all of the file.
    pub(super) fn verify(file: &Handle) -> Result<Self, redb::Error> {
        Header::read(&**file)?.check_length(file.len()?)?;
        Self::on(Scratch::over(Unsynced(file.clone())), file, true, Arc::default())
    }

    fn on(
        backend: impl StorageBackend,
        file: &Handle,
        checks: bool,
        is_read_only: Arc<AtomicBool>,
    ) -> Result<Self, redb::Error> {
        let was_closed = Header::read(&**file)?.was_closed();
        let mut builder = Database::builder();
        builder.set_cache_size(if checks { 0 } else { CACHE_BYTES }).set_check_integrity_on_open(checks);
        Ok(Self {
            database: builder.create_with_backend(backend)?,
            was_closed,
            is_changed: false.into(),
            is_read_only,
        })
    }

    pub(super) fn table(&self) -> Result<Arc<Table>, redb::Error> {
        Ok(Arc::new(self.database.begin_read()?.open_table(DATA)?))
    }

    pub(super) fn position(&self) -> Result<LogPosition, redb::Error> {
        let read = self.database.begin_read()?;
        let position = match read.open_table(POSITION) {
            Err(TableError::TableDoesNotExist(_)) => None,
            Err(TableError::TableTypeMismatch(_)) => {
                read.open_table(HEADERLESS_POSITION)?.get(())?.map(|row| {
                    let (salt, number) = row.value();
                    LogPosition { salt, number, state: State::Headerless { was_closed: self.was_closed } }
                })
            }
            table => table?.get(())?.map(|row| {
                let (salt, number, is_open) = row.value();
                LogPosition { salt, number, state: if is_open { State::Open } else { State::Closed } }
            }),
        };
        Ok(position.unwrap_or(LogPosition::closed(0)))
    }

    /// Writes the layers, which are all that the log holds before `next`, in one synced commit.
    pub(super) fn checkpoint(
        &self,
        layers: &[Arc<Layer>],
        next: LogPosition,
    ) -> Result<Arc<Table>, redb::Error> {
        let mut transaction = self.database.begin_write()?;
        // Otherwise opening after a crash would read the whole file. It also makes the commit one of two phases.
        transaction.set_quick_repair(true);
        if !self.is_changed.swap(true, Ordering::Relaxed) {
            // It may be of the other type.
            transaction.delete_table(POSITION)?;
        }
        transaction.open_table(POSITION)?.insert((), (next.salt, next.number, next.state == State::Open))?;
        let mut table = transaction.open_table(DATA)?;
        for range in layers.iter().flat_map(|layer| &layer.writes.cleared) {
            table.retain_in(range.start.as_slice()..range.end.as_slice(), |_, _| false)?;
        }
        let layers = Vec::from_iter(layers.iter().map(Arc::as_ref));
        for (key, value) in merged(&layers, (Bound::Unbounded, Bound::Unbounded), Direction::Forward) {
            match value {
                Some(value) => drop(table.insert(key.as_slice(), value.as_slice())?),
                None => drop(table.remove(key.as_slice())?),
            }
        }
        drop(table);
        transaction.commit()?;
        self.table()
    }

    /// Gives its free pages back to the file system. Nothing may be reading it.
    pub(super) fn compact(&mut self) -> Result<(), redb::Error> {
        *self.is_changed.get_mut() = true;
        self.database.compact(CompactionMode::Balanced)?;
        Ok(())
    }
}

impl Drop for Tree {
    /// redb commits as it closes. A store that was only read, and perhaps refused, stays as it was.
    fn drop(&mut self) {
        self.is_read_only.store(!*self.is_changed.get_mut(), Ordering::Relaxed);
    }
}
