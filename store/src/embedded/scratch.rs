//! Ways for redb to use a file without our checksums, and without changing it.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::{disk::Handle, layout::PAGE};

/// Whoever writes through it syncs the file afterwards, and trusts nothing in it until then.
#[derive(Debug)]
pub(super) struct Unsynced(pub(super) Handle);

impl StorageBackend for Unsynced {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.len()?)
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.0.read(offset, bytes)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(self.0.set_len(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        Ok(self.0.write(offset, bytes)?)
    }
}

/// Keeps what is written in memory. redb commits even as it checks a file, and one that is refused must stay as it was.
#[derive(Debug)]
pub(super) struct Scratch<B> {
    base: B,
    changes: Mutex<Changes>,
}

#[derive(Debug, Default)]
struct Changes {
    len: Option<u64>,
    /// By offset. redb reads and writes whole pages, and the start of the first.
    pages: BTreeMap<u64, Vec<u8>>,
}

impl<B> Scratch<B> {
    pub(super) fn over(base: B) -> Self {
        Self { base, changes: Mutex::default() }
    }
}

impl<B: StorageBackend> StorageBackend for Scratch<B> {
    fn len(&self) -> Result<u64, BackendError> {
        self.changes.lock().len.map_or_else(|| self.base.len(), Ok)
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), BackendError> {
        let changes = self.changes.lock();
        for (page, offset) in bytes.chunks_mut(PAGE).zip((offset..).step_by(PAGE)) {
            match changes.pages.get(&offset).and_then(|written| written.get(..page.len())) {
                Some(written) => page.copy_from_slice(written),
                None => self.base.read(offset, page)?,
            }
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.changes.lock().len = Some(len);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        self.changes
            .lock()
            .pages
            .extend((offset..).step_by(PAGE).zip(bytes.chunks(PAGE).map(<[u8]>::to_vec)));
        Ok(())
    }
}
