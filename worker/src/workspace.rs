//! The worker's own folder: `attempts/` for tasks, `blobs/` for their cached files, and log spools.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use rustix::{
    fs::{Mode, OFlags},
    process::geteuid,
};

use crate::account::Account;

const PREFIX: &str = "porpoise-attempts-";

/// Removed when dropped. If the worker is killed, the next one to start beside it removes it.
pub(crate) struct Workspace {
    root: PathBuf,
    attempts: AtomicU64,
    /// Shows other workers that the folder is in use.
    _lock: File,
}

impl Workspace {
    pub fn create(parent: &Path, account: Option<&Account>) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let parent = parent.canonicalize()?;
        // Whatever cannot be removed now is tried again at the next start.
        for entry in fs::read_dir(&parent)?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()) {
                let _ = remove_if_abandoned(&entry.path());
            }
        }
        // It gets its name only once it is locked, or another worker could take it for abandoned.
        let unnamed = tempfile::tempdir_in(&parent)?;
        let lock = File::open(unnamed.path())?;
        lock.lock()?;
        let root = parent.join(format!("{PREFIX}{:016x}", rand::random::<u64>()));
        fs::rename(unnamed.keep(), &root)?;
        let workspace = Self { root, attempts: AtomicU64::new(0), _lock: lock };

        // The task's user may pass through the worker's folders, but not list or change them.
        let passable = if account.is_some() { 0o711 } else { 0o700 };
        let attempts = workspace.root.join("attempts");
        for (folder, mode) in
            [(&workspace.root, passable), (&workspace.blobs(), passable), (&attempts, 0o700)]
        {
            fs::create_dir_all(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(mode))?;
        }
        if let Some(account) = account {
            chown(attempts, Some(account.uid), Some(account.gid))?;
        }
        Ok(workspace)
    }

    pub fn blobs(&self) -> PathBuf {
        self.root.join("blobs")
    }

    /// A path that no attempt has had. The attempt's keeper makes the folder.
    pub fn next_attempt(&self) -> PathBuf {
        self.root.join(format!("attempts/{}", self.attempts.fetch_add(1, Ordering::Relaxed)))
    }

    /// A file with no name, which goes with the last process that has it open.
    pub fn spool(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.root)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.root) {
            tracing::warn!("cannot remove {}: {error}", self.root.display());
        }
    }
}

fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if folder.metadata()?.uid() == geteuid().as_raw() && folder.try_lock().is_ok() {
        fs::remove_dir_all(path)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_workspace_removes_only_abandoned_ones() {
        let parent = tempfile::tempdir().unwrap();
        let live = Workspace::create(parent.path(), None).unwrap();
        let (abandoned, unrelated) = (parent.path().join(format!("{PREFIX}0")), parent.path().join("data"));
        fs::create_dir_all(abandoned.join("attempts/7")).unwrap();
        fs::create_dir(&unrelated).unwrap();
        std::os::unix::fs::symlink(&unrelated, parent.path().join(format!("{PREFIX}1"))).unwrap();

        let root = Workspace::create(parent.path(), None).unwrap().root.clone();
        assert!(live.blobs().exists() && unrelated.exists());
        assert!(!abandoned.exists() && !root.exists());
    }
}
