//! Space on the disk that is held back, since deleting runs from a full store is a write too.

use std::io;

use super::disk::Disk;

const RESERVE: &str = "store.reserve";
const RESERVE_BYTES: u64 = 32 << 20;

pub(super) fn size(disk: &dyn Disk) -> io::Result<u64> {
    Ok(RESERVE_BYTES.min(disk.capacity()? / 4))
}

/// Takes the reserve, if the disk has space for it and for `spare` bytes more. Otherwise it keeps what it had.
pub(super) fn hold(disk: &dyn Disk, spare: u64) -> io::Result<()> {
    let (file, wanted) = (disk.create(RESERVE)?, size(disk)?);
    let held = file.len()?;
    let taken = file.allocate(wanted + spare);
    file.set_len(if taken.is_ok() { wanted } else { held })?;
    taken
}

pub(super) fn release(disk: &dyn Disk) -> io::Result<()> {
    disk.open(RESERVE)?.map_or(Ok(()), |file| file.set_len(0))
}
