//! The folder of environments, which outlives a worker and which several may use at once. All of this blocks.
//!
//! Each environment has a folder `KEY-RANDOM` that holds `venv/` and, once that is whole, the file `ready`. None is
//! built twice in one place, so a process never finds another environment under a path that it knows. The folder is
//! locked exclusively while it is built or removed, and shared while it is used. Those locks are taken only under the
//! lock of the cache as a whole.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, Metadata, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use rustix::fs::{FlockOperation, flock};
use rustix::process::geteuid;

use crate::machine::Account;

/// What the cache keeps. Environments that are in use stay even past this.
pub(super) const CAPACITY: Size = Size { count: 32, bytes: 16 << 30 };

const VENV: &str = "venv";
const PYTHON: &str = "bin/python";
/// It holds the [`Size`] of `venv/`, and was modified when the environment was last used.
const READY: &str = "ready";

/// Of some environments, or of the files in one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Size {
    pub count: usize,
    pub bytes: u64,
}

pub(super) struct Cache {
    shared: PathBuf,
    /// Used if another user has made a folder of that name.
    private: PathBuf,
    account: Option<Account>,
}

pub(crate) enum Claim {
    Ready(Environment),
    /// It is being built by someone else.
    Busy,
    Unbuilt(Unbuilt),
}

/// An empty folder that is the caller's to fill.
pub(crate) struct Unbuilt {
    folder: PathBuf,
    lock: File,
}

/// A whole environment, which no worker removes while this exists.
pub(crate) struct Environment {
    folder: PathBuf,
    _lock: File,
    /// Those of the folder and of the Python that it leads to.
    inodes: [(u64, u64); 2],
    used: Mutex<SystemTime>,
}

impl Cache {
    /// `workspace` is the worker's own folder, beside which the cache lies.
    pub fn new(workspace: &Path, account: Option<Account>) -> Self {
        let tasks = account.as_ref().map_or_else(String::new, |account| format!("-for-{}", account.uid));
        let name = format!("porpoise-environments-{}{tasks}", geteuid().as_raw());
        Self { shared: workspace.with_file_name(&name), private: workspace.join(name), account }
    }

    pub fn claim(&self, key: &str) -> io::Result<Claim> {
        loop {
            let (root, root_lock) = self.lock()?;
            let (mut ready, mut is_busy) = (None, false);
            for folder in folders(root, key)? {
                let Ok(lock) = File::open(&folder) else { continue };
                match lock.try_lock_shared() {
                    Ok(()) if folder.join(READY).exists() => ready = Some((folder, lock)),
                    Ok(()) => {}
                    Err(TryLockError::WouldBlock) => is_busy = true,
                    Err(TryLockError::Error(error)) => return Err(error),
                }
            }
            let (folder, lock) = match ready {
                Some(ready) => ready,
                None if is_busy => return Ok(Claim::Busy),
                None => return self.create(root, key).map(Claim::Unbuilt),
            };
            drop(root_lock);
            if is_whole(&folder) {
                close_to_others(&folder)?;
                return Environment::new(folder, lock).map(Claim::Ready);
            }
            unmark(&folder)?;
        }
    }

    fn create(&self, root: &Path, key: &str) -> io::Result<Unbuilt> {
        let folder = root.join(format!("{key}-{:08x}", rand::random::<u32>()));
        self.make_folder(&folder)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        fs::create_dir(folder.join(VENV))?;
        close_to_others(&folder)?;
        self.account.iter().try_for_each(|it| chown(folder.join(VENV), Some(it.uid), Some(it.gid)))?;
        Ok(Unbuilt { folder, lock })
    }

    /// Marks a folder that has been filled as ready.
    pub fn complete(&self, Unbuilt { folder, lock }: Unbuilt) -> io::Result<Environment> {
        let Size { count, bytes } = measure(&folder)?;
        fs::write(folder.join(READY), format!("{count} {bytes}"))?;
        // A lock is given up for a moment as it changes.
        let _root_lock = self.lock()?;
        flock(&lock, FlockOperation::LockShared)?;
        Environment::new(folder, lock)
    }

    /// Removes what builds have left unfinished, and the environments past `capacity` that were used longest ago.
    pub fn prune(&self, capacity: Size) -> io::Result<()> {
        if !self.shared.exists() {
            return Ok(());
        }
        let (root, root_lock) = self.lock()?;
        let describe = |folder: PathBuf| {
            let used = fs::metadata(folder.join(READY)).and_then(|file| file.modified());
            (used.ok().zip(recorded(&folder).map(|size| size.bytes)), folder)
        };
        let unused = surplus(folders(root, "")?.into_iter().map(describe).collect(), capacity);
        let unused = Vec::from_iter(unused.into_iter().filter_map(|folder| {
            let lock = File::open(&folder).ok().filter(|lock| lock.try_lock().is_ok())?;
            Some((folder, lock))
        }));
        drop(root_lock);
        // One that cannot be removed does not keep the others.
        let removed =
            unused.iter().map(|(folder, _)| unmark(folder).and_then(|()| fs::remove_dir_all(folder)));
        Vec::from_iter(removed).into_iter().collect()
    }

    /// Makes the cache's folder if it is not there, and locks it.
    fn lock(&self) -> io::Result<(&Path, File)> {
        let is_own = |it: Metadata| it.is_dir() && it.uid() == geteuid().as_raw() && it.mode() & 0o022 == 0;
        for root in [&self.shared, &self.private] {
            match self.make_folder(root) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ if is_own(root.symlink_metadata()?) => {
                    let lock = File::open(root)?;
                    return lock.lock().map(|()| (root.as_path(), lock));
                }
                _ => tracing::warn!("no environment is kept in {}, which others can change", root.display()),
            }
        }
        Err(io::ErrorKind::PermissionDenied.into())
    }

    /// The task's user may pass through it, but not list, lock or change it.
    fn make_folder(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(path)?;
        self.account.iter().try_for_each(|_| fs::set_permissions(path, Permissions::from_mode(0o711)))
    }
}

impl Unbuilt {
    pub fn venv(&self) -> PathBuf {
        self.folder.join(VENV)
    }
}

impl Environment {
    fn new(folder: PathBuf, lock: File) -> io::Result<Self> {
        let environment =
            Self { inodes: inodes(&folder)?, folder, _lock: lock, used: SystemTime::now().into() };
        environment.record_use();
        Ok(environment)
    }

    pub fn venv(&self) -> PathBuf {
        self.folder.join(VENV)
    }

    pub fn python(&self) -> PathBuf {
        self.venv().join(PYTHON)
    }

    /// Notes a use, unless it has been deleted or its Python replaced.
    pub(super) fn try_use(&self) -> bool {
        *self.used.lock() = SystemTime::now();
        inodes(&self.folder).is_ok_and(|found| found == self.inodes)
    }

    fn record_use(&self) {
        // It only decides which environment is removed first.
        let _ = File::open(self.folder.join(READY)).and_then(|file| file.set_modified(*self.used.lock()));
    }
}

impl Drop for Environment {
    fn drop(&mut self) {
        self.record_use();
    }
}

/// Any user can pass through the folders above an environment, and sees its path in the arguments of its processes.
fn close_to_others(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder.join(VENV), Permissions::from_mode(0o700))
}

fn inodes(folder: &Path) -> io::Result<[(u64, u64); 2]> {
    Ok([folder.symlink_metadata()?, folder.join(VENV).join(PYTHON).metadata()?]
        .map(|it| (it.dev(), it.ino())))
}

fn folders(root: &Path, prefix: &str) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(root)?.collect::<io::Result<Vec<_>>>()?.into_iter();
    let named = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
    Ok(named.map(|entry| entry.path()).collect())
}

fn unmark(folder: &Path) -> io::Result<()> {
    fs::remove_file(folder.join(READY))
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn recorded(folder: &Path) -> Option<Size> {
    let text = fs::read_to_string(folder.join(READY)).ok()?;
    let (count, bytes) = text.split_once(' ')?;
    Some(Size { count: count.parse().ok()?, bytes: bytes.parse().ok()? })
}

/// A cleaner of temporary folders removes single files, and a power cut leaves empty ones.
fn is_whole(folder: &Path) -> bool {
    let sizes = recorded(folder).zip(measure(folder).ok());
    sizes.is_some_and(|(built, found)| found.count >= built.count && found.bytes >= built.bytes)
        && inodes(folder).is_ok()
}

fn measure(folder: &Path) -> io::Result<Size> {
    let (mut size, mut pending) = (Size::default(), vec![folder.join(VENV)]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            match entry.metadata()? {
                found if found.is_dir() => pending.push(entry.path()),
                found => size = Size { count: size.count + 1, bytes: size.bytes + found.len() },
            }
        }
    }
    Ok(size)
}

/// Those to remove, given when each was used and its bytes, or nothing if it is not ready.
fn surplus<T>(mut all: Vec<(Option<(SystemTime, u64)>, T)>, capacity: Size) -> Vec<T> {
    all.sort_by_key(|(ready, _)| Reverse(*ready));
    let mut total = Size::default();
    all.retain(|(ready, _)| {
        let Some((_, bytes)) = ready else { return true };
        total = Size { count: total.count + 1, bytes: total.bytes + bytes };
        total.count > capacity.count || total.bytes > capacity.bytes
    });
    all.into_iter().map(|(_, it)| it).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tempfile::TempDir;

    use super::*;

    fn cache() -> (TempDir, Cache) {
        let parent = tempfile::tempdir().unwrap();
        fs::create_dir(parent.path().join("worker")).unwrap();
        let cache = Cache::new(&parent.path().join("worker"), None);
        (parent, cache)
    }

    #[track_caller]
    fn begin(cache: &Cache, key: &str) -> Unbuilt {
        let Claim::Unbuilt(unbuilt) = cache.claim(key).unwrap() else { panic!("{key} is not to be built") };
        fs::create_dir(unbuilt.venv().join("bin")).unwrap();
        for file in [PYTHON, "module.py"] {
            fs::write(unbuilt.venv().join(file), "text").unwrap();
        }
        unbuilt
    }

    #[track_caller]
    fn build(cache: &Cache, key: &str) -> Environment {
        cache.complete(begin(cache, key)).unwrap()
    }

    #[test]
    fn an_environment_is_given_out_only_once_it_is_complete() {
        let (_parent, cache) = cache();
        let abandoned = begin(&cache, "a").venv();
        let unbuilt = begin(&cache, "a");
        assert!(matches!(cache.claim("a").unwrap(), Claim::Busy));
        cache.prune(CAPACITY).unwrap();
        assert!(!abandoned.exists());
        let built = cache.complete(unbuilt).unwrap();
        assert!(matches!(cache.claim("a").unwrap(), Claim::Ready(found) if found.venv() == built.venv()));
    }

    #[test]
    fn a_damaged_environment_is_built_again_elsewhere() {
        let (_parent, cache) = cache();
        let emptied = build(&cache, "a");
        fs::write(emptied.venv().join("module.py"), "").unwrap();
        let deleted = build(&cache, "a");
        assert!(deleted.try_use() && deleted.venv() != emptied.venv());
        fs::remove_dir_all(&cache.shared).unwrap();
        assert!(build(&cache, "a").try_use() && !deleted.try_use());
    }

    #[test]
    fn one_that_is_in_use_is_not_removed() {
        let (_parent, cache) = cache();
        let (used, idle) = (build(&cache, "a"), build(&cache, "b").venv());
        cache.prune(Size::default()).unwrap();
        assert!(used.try_use() && !idle.exists());
    }

    #[test]
    fn those_used_longest_ago_go_first() {
        let at = |seconds| Some((SystemTime::UNIX_EPOCH + Duration::from_secs(seconds), 10));
        let all = || vec![(at(1), "old"), (None, "unfinished"), (at(3), "new"), (at(2), "middle")];
        assert_eq!(surplus(all(), Size { count: 2, bytes: 100 }), ["old", "unfinished"]);
        assert_eq!(surplus(all(), Size { count: 3, bytes: 19 }), ["middle", "old", "unfinished"]);
    }

    #[test]
    fn a_folder_that_others_can_change_is_not_used() {
        let (parent, cache) = cache();
        drop(build(&cache, "a"));
        fs::set_permissions(&cache.shared, Permissions::from_mode(0o777)).unwrap();
        assert!(build(&cache, "a").venv().starts_with(&cache.private));

        fs::remove_dir_all(&cache.shared).unwrap();
        std::os::unix::fs::symlink(parent.path(), &cache.shared).unwrap();
        assert!(build(&cache, "b").venv().starts_with(&cache.private));
    }
}
