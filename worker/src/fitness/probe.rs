//! Tries what any attempt needs of the machine, with the rights and limits of the calling process.

use std::io::{self, Write};
use std::{path::Path, thread};

use parking_lot::Mutex;
use rustix::fs::{StatVfsMountFlags, statvfs};

use super::fault::{Fault, Need};

/// More than a file system may have left after it has refused a write.
const SPARE_BYTES: usize = 256 << 10;
const SPARE_INODES: u64 = 8;
const AMPLE_BYTES: u64 = 256 << 20;
const AMPLE_INODES: u64 = 1000;
const SPARE_DESCRIPTORS: usize = 8;
/// Enough for a short pipeline.
const SPARE_PROCESSES: usize = 4;

/// Writes, since quotas and reserved blocks make the figures of a file system differ from user to user.
pub(crate) fn disk(folder: &Path) -> Result<(), Fault> {
    let written = tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&vec![1; SPARE_BYTES]));
    written.map_err(|error| Fault::unwritable(folder, &error))
}

/// Whether the file system's own figures call for a try with [`disk`].
pub(crate) fn disk_is_doubtful(folder: &Path) -> bool {
    let is_writable = statvfs(folder).is_ok_and(|disk| !disk.f_flag.contains(StatVfsMountFlags::RDONLY));
    !is_writable || has_less(folder, SPARE_BYTES as u64, SPARE_INODES)
}

fn has_less(folder: &Path, bytes: u64, inodes: u64) -> bool {
    statvfs(folder).is_ok_and(|disk| {
        // One that makes inodes on demand counts none.
        disk.f_bavail.saturating_mul(disk.f_frsize) < bytes || disk.f_files > 0 && disk.f_favail < inodes
    })
}

/// For a task that says that the disk is full. What it or another task has removed since may be all that is free.
pub(crate) fn ample_space(folder: &Path) -> Result<(), Fault> {
    if has_less(folder, AMPLE_BYTES, AMPLE_INODES) {
        return Err(Fault::new(Need::Disk, format!("a task ran out of room in {}", folder.display())));
    }
    Ok(())
}

pub(crate) fn exec(folder: &Path) -> Result<(), Fault> {
    if statvfs(folder).is_ok_and(|disk| disk.f_flag.contains(StatVfsMountFlags::NOEXEC)) {
        return Err(Fault::new(Need::Exec, format!("{} is mounted noexec", folder.display())));
    }
    Ok(())
}

pub(crate) fn descriptors() -> Result<(), Fault> {
    let pipes: io::Result<Vec<_>> = (0..SPARE_DESCRIPTORS / 2).map(|_| io::pipe()).collect();
    pipes.map(drop).map_err(|error| Fault::new(Need::Processes, format!("cannot open files: {error}")))
}

/// Threads count against the same limits as processes, and cost less.
pub(crate) fn processes() -> Result<(), Fault> {
    let all_started = Mutex::new(());
    let started = thread::scope(|scope| {
        let _until_then = all_started.lock();
        (0..SPARE_PROCESSES).try_for_each(|_| {
            thread::Builder::new().spawn_scoped(scope, || drop(all_started.lock())).map(drop)
        })
    });
    started.map_err(|error| Fault::process(&error))
}
