//! All that the store asks of a file system, so that tests can give it one that fails and loses power.

#[cfg(test)]
pub(crate) mod simulated;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::{path::PathBuf, sync::Arc};

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// The redb file. The other files mean nothing without it.
pub(super) const TREE: &str = "store.redb";

/// One folder. A name that is new or changed survives a crash only after [`Self::sync`].
pub(crate) trait Disk: Send + Sync {
    fn open(&self, name: &str) -> io::Result<Option<Handle>>;
    /// Opens a file as it is, or else makes it.
    fn create(&self, name: &str) -> io::Result<Handle>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// The most that a file could hold if the disk held nothing else.
    fn capacity(&self) -> io::Result<u64>;
}

pub(crate) type Handle = Arc<dyn DiskFile>;

/// Until [`Self::sync`] returns, a crash may keep any of the changes and lose the rest, in sectors of 512 bytes.
pub(crate) trait DiskFile: Send + Sync + std::fmt::Debug {
    fn len(&self) -> io::Result<u64>;
    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn set_len(&self, len: u64) -> io::Result<()>;
    /// Grows it to `len`, and takes the space on the disk now.
    fn allocate(&self, len: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// `None` if the file ends too soon.
pub(super) fn read_array<const N: usize>(file: &dyn DiskFile, offset: u64) -> io::Result<Option<[u8; N]>> {
    let mut bytes = [0; N];
    match file.read(offset, &mut bytes) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        read => read.map(|()| Some(bytes)),
    }
}

/// Writes a small record at the start of a file, where it is within one sector and so cannot tear.
pub(super) fn write_header(file: &dyn DiskFile, header: &[u8]) -> io::Result<()> {
    file.write(0, &[header, &header_checksum(header)].concat())
}

/// `None` unless it can be read, and is as [`write_header`] left it.
pub(super) fn read_header<const N: usize>(file: &dyn DiskFile) -> Option<[u8; N]> {
    let checksum = read_array(file, N as u64).ok()??;
    read_array(file, 0).ok()?.filter(|header| checksum == header_checksum(header))
}

fn header_checksum(header: &[u8]) -> [u8; 4] {
    crc32fast::hash(header).to_le_bytes()
}

pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    fn file(&self, name: &str, creates: bool) -> io::Result<Handle> {
        let opened =
            File::options().read(true).write(true).create(creates).mode(0o600).open(self.0.join(name));
        Ok(Arc::new(opened.map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))?))
    }
}

impl Disk for Folder {
    fn open(&self, name: &str) -> io::Result<Option<Handle>> {
        match self.file(name, false) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    fn create(&self, name: &str) -> io::Result<Handle> {
        self.file(name, true)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.0)?.sync_all()
    }

    fn capacity(&self) -> io::Result<u64> {
        let (system, limit) = (statvfs(&self.0)?, getrlimit(Resource::Fsize).current);
        // A file system without a fixed size reports none.
        let size = Some(system.f_blocks.saturating_mul(system.f_frsize)).filter(|&size| size > 0);
        Ok(size.unwrap_or(u64::MAX).min(limit.unwrap_or(u64::MAX)))
    }
}

impl DiskFile for File {
    fn len(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(bytes, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        File::set_len(self, len)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        let old = DiskFile::len(self)?;
        if len <= old {
            return Ok(());
        }
        match fallocate(self, FallocateFlags::empty(), old, len - old) {
            Err(Errno::OPNOTSUPP | Errno::INTR) => File::set_len(self, len),
            allocated => Ok(allocated?),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
