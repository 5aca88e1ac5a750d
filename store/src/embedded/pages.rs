//! A checksum for each page of the tree's file, checked as the page is read.
//!
//! redb has checksums of its own, but looks at them only when it reads a whole file. Ours are in a second file, which can
//! always be made again from a tree that has passed redb's check. Its first block holds a copy of redb's header, the one
//! part of the tree's file that is written over while it is in use. Four bytes for each page follow.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::disk::{Disk, DiskFile, Handle, TREE, read_array, read_header, write_header};
use super::failure::damage;
use super::layout::{HEADER_BYTES, Header, PAGE};

pub(super) const SUMS: &str = "store.sums";
const SUM_BYTES: u64 = 4;
/// A byte that is set once some page has failed its checksum, so that the next start looks at them all.
const SUSPECT_AT: u64 = 512;
const REBUILT_AT_ONCE: u64 = 256 * PAGE as u64;

/// redb's header as it was last saved, and the checksum of the one before, which the tree's file may still hold.
struct Saved {
    header: Header,
    previous: u32,
}

impl Saved {
    fn read(sums: &dyn DiskFile) -> Option<Self> {
        let bytes = read_header::<{ HEADER_BYTES + 4 }>(sums)?;
        Some(Self {
            header: Header(*bytes.first_chunk()?),
            previous: u32::from_le_bytes(*bytes.last_chunk()?),
        })
    }

    fn write(&self, sums: &dyn DiskFile) -> io::Result<()> {
        write_header(sums, &[&self.header.0[..], &self.previous.to_le_bytes()].concat())
    }
}

/// What redb reads and writes in place of its file. Nothing reaches the disk until it writes a page, so a store on a full or
/// failing disk can be opened and read.
#[derive(Debug)]
pub(super) struct Pages {
    tree: Handle,
    sums: Handle,
    state: Mutex<State>,
    is_read_only: Arc<AtomicBool>,
    /// The tree's own header is neither of the two that were saved last.
    pub(super) is_header_foreign: bool,
}

#[derive(Debug)]
struct State {
    header: Header,
    /// The checksum of the header in the tree's file.
    on_disk: u32,
    is_written: bool,
}

impl Pages {
    /// Once `is_read_only` is set, every write fails.
    pub(super) fn open(disk: &dyn Disk, tree: Handle, is_read_only: Arc<AtomicBool>) -> io::Result<Self> {
        let unusable = || damage(format!("{SUMS} does not vouch for {TREE}"));
        let sums = disk.open(SUMS)?.ok_or_else(unusable)?;
        let is_trusted = matches!(read_array(&*sums, SUSPECT_AT), Ok(Some([0])));
        let Saved { header, previous } = Saved::read(&*sums).filter(|_| is_trusted).ok_or_else(unusable)?;
        header.check_length(tree.len()?)?;
        let on_disk = crc32fast::hash(&Header::read(&*tree)?.0);
        let is_header_foreign = ![crc32fast::hash(&header.0), previous].contains(&on_disk);
        let state = Mutex::new(State { header, on_disk, is_written: false });
        Ok(Self { tree, sums, state, is_read_only, is_header_foreign })
    }

    fn begin_write(&self) -> io::Result<()> {
        if self.is_read_only.load(Ordering::Relaxed) {
            return Err(io::ErrorKind::ReadOnlyFilesystem.into());
        }
        let mut state = self.state.lock();
        if !state.is_written {
            // After a kill it may be in the system's cache alone, and the pages that it frees are about to be used.
            self.save(&mut state)?;
            state.is_written = true;
        }
        Ok(())
    }

    /// The header that makes a commit count is written only once its pages and their sums are on disk.
    fn save(&self, state: &mut State) -> io::Result<()> {
        // A compaction commits in one phase. After a failed sync, its pages would pass their check from the system's cache.
        if !state.header.is_two_phase() {
            self.sums.sync()?;
            self.tree.sync()?;
        }
        Saved { header: state.header.clone(), previous: state.on_disk }.write(&*self.sums)?;
        self.sums.sync()?;
        self.tree.write(0, &state.header.0)?;
        self.tree.sync()?;
        state.on_disk = crc32fast::hash(&state.header.0);
        Ok(())
    }
}

impl StorageBackend for Pages {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.tree.len()?)
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), BackendError> {
        if offset == 0 && bytes.len() <= HEADER_BYTES {
            bytes.copy_from_slice(&self.state.lock().header.0[..bytes.len()]);
            return Ok(());
        }
        self.tree.read(offset, bytes)?;
        let found = sums_of(offset, bytes);
        let mut expected = vec![0; found.len()];
        self.sums.read(sum_at(offset), &mut expected).map_err(|error| damage(format!("{SUMS}: {error}")))?;
        match found.iter().zip(expected).position(|(found, expected)| *found != expected) {
            None => Ok(()),
            Some(at) => {
                let page = offset / PAGE as u64 + at as u64 / SUM_BYTES;
                Err(damage(format!("page {page} of {TREE} does not match its checksum in {SUMS}")).into())
            }
        }
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.begin_write()?;
        Ok(self.tree.set_len(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let mut state = self.state.lock();
        if state.is_written {
            self.save(&mut state)?;
        }
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        if offset == 0 {
            self.state.lock().header.0.copy_from_slice(bytes);
            return Ok(());
        }
        self.begin_write()?;
        self.tree.write(offset, bytes)?;
        Ok(self.sums.write(sum_at(offset), &sums_of(offset, bytes))?)
    }
}

fn sum_at(offset: u64) -> u64 {
    PAGE as u64 + offset / PAGE as u64 * SUM_BYTES
}

/// Each is seeded by its page's number, so that a page in the wrong place fails too.
fn sums_of(offset: u64, pages: &[u8]) -> Vec<u8> {
    let sum = |(page, number): (&[u8], u64)| {
        let mut hasher = crc32fast::Hasher::new_with_initial(number as u32);
        hasher.update(page);
        hasher.finalize().to_le_bytes()
    };
    pages.chunks(PAGE).zip(offset / PAGE as u64..).flat_map(sum).collect()
}

/// Makes the sums of a tree that has passed redb's own check.
pub(super) fn rebuild(disk: &dyn Disk, tree: &dyn DiskFile) -> io::Result<()> {
    // Sums without a tree are a store that has lost its tree, so the tree's name must be on disk first.
    disk.sync()?;
    let (sums, len) = (disk.create(SUMS)?, tree.len()?);
    for offset in (0..len).step_by(REBUILT_AT_ONCE as usize) {
        let mut pages = vec![0; REBUILT_AT_ONCE.min(len - offset) as usize];
        tree.read(offset, &mut pages)?;
        sums.write(sum_at(offset), &sums_of(offset, &pages))?;
    }
    tree.sync()?;
    sums.sync()?;
    let header = Header::read(tree)?;
    Saved { previous: crc32fast::hash(&header.0), header }.write(&*sums)?;
    sums.write(SUSPECT_AT, &[0])?;
    sums.sync()?;
    disk.sync()
}

pub(super) fn mark_suspect(disk: &dyn Disk) -> io::Result<()> {
    disk.open(SUMS)?.map_or(Ok(()), |sums| sums.write(SUSPECT_AT, &[1]))
}

pub(super) fn saved_header(sums: &dyn DiskFile) -> Option<Header> {
    Saved::read(sums).map(|saved| saved.header)
}

/// In each of these pages that differs from its sum as one flipped bit would make it, flips that bit back.
pub(super) fn correct(sums: &dyn DiskFile, offset: u64, pages: &mut [u8]) -> io::Result<()> {
    const POLYNOMIAL: u32 = 0xedb8_8320;
    for (page, offset) in pages.chunks_mut(PAGE).zip((offset..).step_by(PAGE)) {
        let Some(expected) = read_array(sums, sum_at(offset))? else { break };
        let found = *sums_of(offset, page).first_chunk().expect("a page has a sum");
        // A CRC is linear: what a bit does to it depends only on how far that bit is from the end.
        let (difference, mut effect) = (u32::from_le_bytes(expected) ^ u32::from_le_bytes(found), 1);
        for bit in (0..8 * page.len()).rev() {
            effect = (effect >> 1) ^ (POLYNOMIAL * (effect & 1));
            if effect == difference {
                page[bit / 8] ^= 1 << (bit % 8);
            }
        }
    }
    Ok(())
}
