//! Tells whether anything in a folder has changed, with one `stat` for each entry.
//!
//! A file system's clock moves in ticks of some milliseconds, so a change just after a file was made could leave its
//! times as they were. They are therefore set back. A new or removed entry changes the time of its folder.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rustix::fs::{AtFlags, Stat, Timespec, Timestamps, fstat, futimens, statat, utimensat};

/// The coarsest file systems count in seconds, and FAT in twos.
const SET_BACK_SECONDS: i64 = 2;

pub(super) struct Stamps {
    folder: File,
    time: i64,
    own: Stat,
    entries: Vec<(PathBuf, Stat)>,
}

impl Stamps {
    /// `entries` are relative to `folder`.
    pub fn set(folder: &Path, entries: impl IntoIterator<Item = PathBuf>) -> io::Result<Self> {
        let folder = File::open(folder)?;
        let time = UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64) - SET_BACK_SECONDS;
        let past = Timespec { tv_sec: time, tv_nsec: 0 };
        let times = Timestamps { last_access: past, last_modification: past };
        let stamp = |path: PathBuf| {
            utimensat(&folder, &path, &times, AtFlags::SYMLINK_NOFOLLOW)?;
            statat(&folder, &path, AtFlags::SYMLINK_NOFOLLOW).map(|stat| (path, stat))
        };
        let entries = entries.into_iter().map(stamp).collect::<Result<_, _>>()?;
        futimens(&folder, &times)?;
        Ok(Self { own: fstat(&folder)?, folder, time, entries })
    }

    pub fn are_unchanged(&self) -> bool {
        let content =
            |it: &Stat| (it.st_ino, it.st_mode, it.st_nlink, it.st_size, it.st_mtime, it.st_mtime_nsec);
        let whole = |it: &Stat| (content(it), it.st_ctime, it.st_ctime_nsec);
        // Moving the folder changes its own ctime.
        fstat(&self.folder).is_ok_and(|now| content(&now) == content(&self.own))
            && self.entries.iter().all(|(path, then)| {
                statat(&self.folder, path, AtFlags::SYMLINK_NOFOLLOW)
                    .is_ok_and(|now| whole(&now) == whole(then))
            })
    }

    /// Under `relatime`, Linux's default, the first read after a change is recorded.
    pub fn was_read(&self, path: &Path) -> bool {
        statat(&self.folder, path, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|now| now.st_atime > self.time)
    }
}

/// Whether the file has one name and this length, and its owner may read it.
pub(super) fn is_sole_and_readable(file: &File, length: usize) -> bool {
    file.metadata().is_ok_and(|it| it.nlink() == 1 && it.len() == length as u64 && it.mode() & 0o400 != 0)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn survives(act: impl FnOnce(&Path) -> io::Result<()>) -> bool {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("in")).unwrap();
        fs::write(folder.path().join("in/a"), "1").unwrap();
        let stamps = Stamps::set(folder.path(), ["in", "in/a"].map(PathBuf::from)).unwrap();
        act(folder.path()).unwrap();
        stamps.are_unchanged()
    }

    #[test]
    fn only_reading_leaves_a_folder_untouched() {
        assert!(survives(|root| fs::read(root.join("in/a")).map(drop)));
        assert!(survives(|root| fs::read_dir(root.join("in")).map(|entries| _ = entries.count())));
        assert!(!survives(|root| fs::write(root.join("in/a"), "2")));
        assert!(!survives(|root| fs::write(root.join("in/b"), "")));
        assert!(!survives(|root| fs::write(root.join("b"), "")));
        assert!(!survives(|root| fs::remove_file(root.join("in/a"))));
        assert!(!survives(|root| fs::set_permissions(root.join("in/a"), Permissions::from_mode(0o700))));
        assert!(!survives(|root| fs::remove_dir_all(root)));
    }
}
