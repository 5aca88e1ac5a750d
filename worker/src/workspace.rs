//! The worker's own folder: `attempts/` for tasks, `blobs/` for their cached files, and log spools. A project's own user
//! has `attempts-UID/` and `blobs-UID/`.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::process::geteuid;

use crate::machine::{Account, tag};
use crate::{containers, fitness::Fault};

const PREFIX: &str = "porpoise-attempts-";

/// Removed when dropped. If the worker is killed, its sweeper removes it, or else another worker beside it.
pub(crate) struct Workspace {
    parent: PathBuf,
    root: PathBuf,
    users: Vec<Arc<UserFolders>>,
    /// Shows other workers that the folder is in use.
    lock: Mutex<Option<File>>,
    /// Held while abandoned folders are cleared, so that no caller goes on before that is done.
    clearing: Mutex<()>,
}

/// The part of the worker's folder that is for the tasks of one user.
pub(crate) struct UserFolders {
    /// `None` for the worker's own.
    pub account: Option<Account>,
    pub attempts: PathBuf,
    pub blobs: PathBuf,
    count: AtomicU64,
}

impl UserFolders {
    fn new(root: &Path, account: Option<Account>, is_first: bool) -> Self {
        let suffix =
            account.as_ref().filter(|_| !is_first).map_or_else(String::new, |it| format!("-{}", it.uid));
        let [attempts, blobs] = ["attempts", "blobs"].map(|name| root.join(format!("{name}{suffix}")));
        Self { account, attempts, blobs, count: AtomicU64::new(0) }
    }

    /// A path that no attempt has had. The attempt's supervisor makes the folder.
    pub fn next_attempt(&self) -> PathBuf {
        self.attempts.join(self.count.fetch_add(1, Ordering::Relaxed).to_string())
    }
}

impl Workspace {
    /// `accounts` are those that tasks run as, each once.
    pub fn create(parent: &Path, accounts: &[Option<Account>]) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let parent = parent.canonicalize()?;
        let root = parent.join(format!("{PREFIX}{:016x}", rand::random::<u64>()));
        let users =
            accounts.iter().zip(0..).map(|(it, at)| UserFolders::new(&root, it.clone(), at == 0).into());
        let workspace =
            Self { users: users.collect(), root, parent, lock: Mutex::default(), clearing: Mutex::default() };
        workspace.clear_abandoned();
        workspace.make()?;
        Ok(workspace)
    }

    /// Makes again whatever has been deleted.
    pub fn repair(&self) -> Result<(), Fault> {
        self.make().map_err(|error| self.unwritable(&error))
    }

    pub fn unwritable(&self, error: &io::Error) -> Fault {
        Fault::unwritable(&self.parent, error)
    }

    fn make(&self) -> io::Result<()> {
        let mut lock = self.lock.lock();
        let identity = |folder: io::Result<fs::Metadata>| folder.ok().map(|it| (it.dev(), it.ino()));
        let own = lock.as_ref().and_then(|lock| identity(lock.metadata()));
        if own.is_none() || own != identity(self.root.symlink_metadata()) {
            // Anyone may have made a folder of the same name since.
            let _ = fs::remove_dir_all(&self.root);
            fs::create_dir_all(&self.parent)?;
            // It gets its name only once it is locked, or another worker could take it for abandoned.
            let mut unnamed = tempfile::tempdir_in(&self.parent).map_err(without_path)?;
            let folder = File::open(unnamed.path())?;
            folder.lock()?;
            fs::rename(unnamed.path(), &self.root)?;
            unnamed.disable_cleanup(true);
            *lock = Some(folder);
        }
        for UserFolders { account, attempts, blobs, .. } in self.users.iter().map(|it| &**it) {
            // A task's user may pass through the worker's folders, but not list or change them.
            let passable = if account.is_some() { 0o711 } else { 0o700 };
            for (folder, mode) in [(&self.root, passable), (blobs, passable), (attempts, 0o700)] {
                fs::create_dir_all(folder)?;
                fs::set_permissions(folder, Permissions::from_mode(mode))?;
            }
            account.iter().try_for_each(|account| chown(attempts, Some(account.uid), Some(account.gid)))?;
        }
        Ok(())
    }

    /// Clears the folders beside it whose workers have died. What fails now is tried again at the next call.
    pub fn clear_abandoned(&self) {
        let _guard = self.clearing.lock();
        for entry in fs::read_dir(&self.parent).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
                && entry.path() != self.root
            {
                let _ = clear_if_abandoned(&entry.path());
            }
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The [`tag`](mod@tag) of this worker's tasks.
    pub fn tag(&self) -> u64 {
        tag_of(&self.root).expect("its name ends in a number")
    }

    /// In the order of their accounts.
    pub fn users(&self) -> &[Arc<UserFolders>] {
        &self.users
    }

    /// A file with no name, which goes with the last process that has it open.
    pub fn spool(&self) -> Result<File, Fault> {
        tempfile::tempfile_in(&self.root).map_err(|error| self.unwritable(&error))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // A container that cannot be removed keeps the folder, so that the next worker here tries again.
        if let Err(error) =
            containers::stored::remove_all(&self.root).and_then(|()| fs::remove_dir_all(&self.root))
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!("cannot remove {}: {error}", self.root.display());
        }
    }
}

/// The random name in such an error would make each repeat of a fault look new.
fn without_path(error: io::Error) -> io::Error {
    error.kind().into()
}

/// From 2^62 up to 2^63, where no limit that was meant as one lies.
fn tag_of(root: &Path) -> Option<u64> {
    let number = u64::from_str_radix(root.file_name()?.to_str()?.strip_prefix(PREFIX)?, 16).ok()?;
    Some((1 << 62) | (number >> 2))
}

/// Ends the tasks of a worker that has died, and only then removes the folder whose name has their tag.
pub(crate) fn clear(root: &Path) -> io::Result<()> {
    tag::kill_all(tag_of(root).ok_or(io::ErrorKind::InvalidInput)?)?;
    containers::stored::remove_all(root)?;
    fs::remove_dir_all(root)
}

fn clear_if_abandoned(path: &Path) -> io::Result<()> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if folder.metadata()?.uid() == geteuid().as_raw() && folder.try_lock().is_ok() {
        clear(path)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_workspace_removes_only_abandoned_ones() {
        let parent = tempfile::tempdir().unwrap();
        let live = Workspace::create(parent.path(), &[None]).unwrap();
        let (abandoned, unrelated) = (parent.path().join(format!("{PREFIX}0")), parent.path().join("data"));
        fs::create_dir_all(abandoned.join("attempts/7")).unwrap();
        fs::create_dir(&unrelated).unwrap();
        std::os::unix::fs::symlink(&unrelated, parent.path().join(format!("{PREFIX}1"))).unwrap();

        let root = Workspace::create(parent.path(), &[None]).unwrap().root.clone();
        assert!(live.users[0].blobs.exists() && unrelated.exists());
        assert!(!abandoned.exists() && !root.exists());
    }

    #[test]
    fn a_deleted_workspace_is_made_again_and_is_not_taken_for_abandoned() {
        let above = tempfile::tempdir().unwrap();
        let parent = above.path().join("work");
        let workspace = Workspace::create(&parent, &[None]).unwrap();
        fs::remove_dir_all(&parent).unwrap();
        fs::create_dir_all(workspace.root.join("planted")).unwrap();
        workspace.repair().unwrap();
        Workspace::create(&parent, &[None]).unwrap();
        assert!(workspace.users[0].attempts.exists() && !workspace.root.join("planted").exists());
    }
}
