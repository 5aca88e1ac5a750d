//! The redb file, which holds every commit up to some record of the log.

use std::{fs::File, ops::Bound, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc};

use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition, TableError};

use super::{
    layers::{Layer, merged},
    log::Place,
};
use crate::Direction;

const DATA: TableDefinition<&[u8], &[u8]> = TableDefinition::new("porpoise");
/// Where the log goes on: its salt, and the number of the first record that is not in the tree.
const LOG: TableDefinition<(), (u32, u64)> = TableDefinition::new("log");
/// redb's own default is 1 GiB. The operating system caches the file as well.
const CACHE_BYTES: usize = 16 << 20;

pub(super) type Table = ReadOnlyTable<&'static [u8], &'static [u8]>;

/// After an I/O error it refuses everything, and must be opened again.
pub(super) struct Tree(Database);

impl Tree {
    pub(super) fn open(folder: &Path) -> Result<Self, redb::Error> {
        let path = folder.join("store.redb");
        File::options().create(true).append(true).mode(0o600).open(&path)?;
        let tree = Self(Database::builder().set_cache_size(CACHE_BYTES).create(path)?);
        if tree.0.begin_read()?.list_tables()?.next().is_none() {
            tree.absorb(&[], Place::fresh())?;
        }
        Ok(tree)
    }

    pub(super) fn table(&self) -> Result<Arc<Table>, redb::Error> {
        Ok(Arc::new(self.0.begin_read()?.open_table(DATA)?))
    }

    /// `None` for a tree that has never had a log.
    pub(super) fn place(&self) -> Result<Option<Place>, redb::Error> {
        match self.0.begin_read()?.open_table(LOG) {
            Err(TableError::TableDoesNotExist(_)) => Ok(None),
            table => Ok(table?.get(())?.map(|it| it.value()).map(|(salt, number)| Place { salt, number })),
        }
    }

    /// Takes in the layers, which are all that the log holds before `next`, in one synced commit.
    pub(super) fn absorb(&self, layers: &[Arc<Layer>], next: Place) -> Result<Arc<Table>, redb::Error> {
        let mut transaction = self.0.begin_write()?;
        // Otherwise opening after a crash would read the whole file.
        transaction.set_quick_repair(true);
        transaction.open_table(LOG)?.insert((), (next.salt, next.number))?;
        let mut table = transaction.open_table(DATA)?;
        for range in layers.iter().flat_map(|layer| &layer.writes.cleared) {
            table.retain_in(range.start.as_slice()..range.end.as_slice(), |_, _| false)?;
        }
        for (key, value) in merged(layers, (Bound::Unbounded, Bound::Unbounded), Direction::Forward) {
            match value {
                Some(value) => drop(table.insert(key.as_slice(), value.as_slice())?),
                None => drop(table.remove(key.as_slice())?),
            }
        }
        drop(table);
        transaction.commit()?;
        self.table()
    }
}
