//! Keeping a data folder to one process.

use std::fs::{DirBuilder, File, TryLockError};
use std::time::{Duration, Instant};
use std::{io, os::unix::fs::DirBuilderExt, path::Path, thread::sleep};

use crate::error::Error;

/// A process that has been killed holds its locks until it has left its last sync, and has been torn down.
const TIMEOUT: Duration = Duration::from_secs(3);

/// The folder itself is locked too where its file system allows that, since people delete lock files.
pub(crate) struct Lock {
    _files: [File; 2],
}

pub(super) fn cannot_open(folder: &Path, cause: impl ToString) -> Error {
    Error::Open { place: folder.into(), cause: cause.to_string() }
}

impl Lock {
    /// Makes the folder if need be.
    pub(super) fn take(folder: &Path) -> Result<Self, Error> {
        let files = open(folder).map_err(|error| cannot_open(folder, error))?;
        let give_up_at = Instant::now() + TIMEOUT;
        loop {
            match (files[0].try_lock(), files[1].try_lock()) {
                (Err(TryLockError::Error(error)), _) => return Err(cannot_open(folder, error)),
                (Ok(()), Ok(()) | Err(TryLockError::Error(_))) => return Ok(Self { _files: files }),
                _ if Instant::now() > give_up_at => return Err(Error::InUse(folder.into())),
                _ => sleep(Duration::from_millis(20)),
            }
        }
    }
}

fn open(folder: &Path) -> io::Result<[File; 2]> {
    if !folder.exists() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    // A new folder is durable only once the one that names it is.
    if let Some(Ok(parent)) = std::path::absolute(folder)?.parent().map(File::open) {
        parent.sync_all()?;
    }
    Ok([File::create(folder.join("lock"))?, File::open(folder)?])
}
