//! Replacing a damaged store by what can be saved of it, while keeping the damaged files.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{Disk, Folder, TREE};
use super::failure::convert;
use super::files::{self, Files, NAMES};
use super::lock::{Lock, cannot_open};
use super::salvage::{Loss, salvage};
use crate::error::Error;

const DRAFT: &str = "repairing";

/// A copy of what could be read, which its owner can put in order before it takes the store's place. Until
/// [`Self::finish`] the damaged files are as they were, so a repair that is cut short can begin again.
pub struct Repair {
    /// It names the file.
    pub damage: String,
    pub loss: Loss,
    folder: PathBuf,
    _lock: Lock,
}

impl Repair {
    /// Reads the whole store. Returns `None` if it is sound.
    pub fn begin(folder: &Path) -> Result<Option<Self>, Error> {
        let no_store = || cannot_open(folder, "there is no store there");
        let lock = Lock::take(Some(folder).filter(|it| it.is_dir()).ok_or_else(no_store)?)?;
        let (damaged, draft) = (Folder(folder.into()), Folder(folder.join(DRAFT)));
        let damage = match files::verify(&damaged).map_err(convert) {
            Ok(true) => return Ok(None),
            Ok(false) => return Err(no_store()),
            Err(Error::Damaged(damage)) => damage,
            // A bad sector is damage too.
            Err(error) => error.to_string(),
        };
        ignore_not_found(fs::remove_dir_all(&draft.0))
            .and_then(|()| create_private(&draft.0))
            .map_err(convert)?;
        let mut repair = Self { damage, loss: Loss::default(), folder: folder.into(), _lock: lock };
        repair.loss = salvage(&damaged, &draft).map_err(convert)?;
        Ok(Some(repair))
    }

    /// The folder of the copy. A store that is opened there must be dropped before [`Self::finish`].
    pub fn draft(&self) -> PathBuf {
        self.folder.join(DRAFT)
    }

    /// Puts the draft in the store's place, and the damaged files and `report` into a new folder of this name there.
    pub fn finish(self, name: &str, report: &str) -> Result<PathBuf, Error> {
        let (kept, draft) = (self.folder.join(name), self.draft());
        // Only the tree is moved, so it must hold everything.
        Files::open(&(Arc::new(Folder(draft.clone())) as _))?.flush().map_err(convert)?;
        self.swap(&kept, &draft, report).map_err(convert)?;
        Ok(kept)
    }

    fn swap(&self, kept: &Path, draft: &Path, report: &str) -> io::Result<()> {
        create_private(kept)?;
        let written = Folder(kept.into()).create("report.txt")?;
        written.write(0, report.as_bytes())?;
        written.sync()?;
        ignore_not_found(fs::hard_link(self.folder.join(TREE), kept.join(TREE)))?;
        let others = NAMES.into_iter().filter(|name| *name != TREE);
        for name in others.clone() {
            // A store writes over these, so a link is only for one that cannot be read.
            let (from, to) = (self.folder.join(name), kept.join(name));
            if fs::copy(&from, &to).and_then(|_| fs::File::open(&to)?.sync_all()).is_err() {
                ignore_not_found(fs::remove_file(&to))?;
                ignore_not_found(fs::hard_link(from, to))?;
            }
        }
        Folder(kept.into()).sync()?;
        let (folder, owner) = (Folder(self.folder.clone()), fs::metadata(&self.folder)?);
        folder.sync()?;
        // Root may be repairing a service's store.
        if rustix::process::geteuid().is_root() {
            for made in [draft.join(TREE), self.folder.join("lock")] {
                chown(made, Some(owner.uid()), Some(owner.gid()))?;
            }
        }
        // From here on it opens as the repaired store, which reads none of the other files.
        fs::rename(draft.join(TREE), self.folder.join(TREE))?;
        folder.sync()?;
        for name in others {
            ignore_not_found(fs::remove_file(self.folder.join(name)))?;
        }
        folder.sync()
    }
}

impl Drop for Repair {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.draft());
    }
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(folder)
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
