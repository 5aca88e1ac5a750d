//! The environments that this worker has at hand, and the builds that its attempts are waiting for.

use std::collections::HashMap;
use std::{fs::File, io, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::cache::{CAPACITY, Cache, Claim, Environment, Size, Unbuilt};
use super::recipe::RequirementsFile;
use crate::fitness::{AttemptError, Fault};
use crate::{machine::Account, workspace::Workspace};

/// How many requirements files are remembered, so that an attempt need not read them.
const REMEMBERED_FILES: usize = 32;

type Key = [u8; 32];
pub(crate) type Outcome = Result<Arc<Environment>, AttemptError>;

pub(crate) struct Environments {
    cache: Cache,
    slots: Mutex<HashMap<Key, Slot>>,
    /// By the hash of their bytes.
    files: Mutex<HashMap<Vec<u8>, Arc<RequirementsFile>>>,
    builds: TaskTracker,
}

enum Slot {
    Ready(Arc<Environment>),
    Pending(Build),
}

/// The work of getting one environment, from the cache or from an installer. Its waiters are the receivers.
#[derive(Clone)]
pub(crate) struct Build {
    key: Key,
    pub log: Arc<File>,
    outcome: watch::Sender<Option<Outcome>>,
}

pub(crate) enum Found {
    Ready(Arc<Environment>),
    /// The build's log, and where its outcome will be. The build stops once all of these are dropped.
    Pending(Arc<File>, watch::Receiver<Option<Outcome>>),
}

impl Environments {
    pub fn new(workspace: &Workspace, account: Option<Account>) -> Self {
        let cache = Cache::new(workspace.root(), account);
        Self { cache, slots: Mutex::default(), files: Mutex::default(), builds: TaskTracker::new() }
    }

    /// Spawns `build` unless the environment is at hand or on its way. That must end by calling
    /// [`finish`](Self::finish), unless [`abandoned`](Self::abandoned) has returned.
    pub fn find<F>(
        &self,
        key: Key,
        workspace: &Workspace,
        build: impl FnOnce(Build) -> F,
    ) -> Result<Found, Fault>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut slots = self.slots.lock();
        match slots.get(&key) {
            Some(Slot::Ready(environment)) if environment.try_use() => Ok(Found::Ready(environment.clone())),
            Some(Slot::Pending(build)) => Ok(Found::Pending(build.log.clone(), build.outcome.subscribe())),
            Some(Slot::Ready(_)) | None => {
                if slots.len() > CAPACITY.count {
                    release_unused(&mut slots);
                }
                let (log, (outcome, waiter)) = (Arc::new(workspace.spool()?), watch::channel(None));
                let new = Build { key, log: log.clone(), outcome };
                slots.insert(key, Slot::Pending(new.clone()));
                self.builds.spawn(build(new));
                Ok(Found::Pending(log, waiter))
            }
        }
    }

    /// Returns once nobody waits for the build, and nobody can join it any more.
    pub async fn abandoned(&self, build: &Build) {
        loop {
            build.outcome.closed().await;
            let mut slots = self.slots.lock();
            if build.outcome.is_closed() {
                slots.remove(&build.key);
                return;
            }
        }
    }

    /// A failure is not remembered: the next attempt tries again.
    pub fn finish(&self, build: Build, outcome: Outcome) {
        let mut slots = self.slots.lock();
        match &outcome {
            Ok(environment) => slots.insert(build.key, Slot::Ready(environment.clone())),
            Err(_) => slots.remove(&build.key),
        };
        build.outcome.send_replace(Some(outcome));
    }

    /// Looks in the cache. It blocks.
    pub fn claim(&self, key: &str) -> io::Result<Claim> {
        self.cache.claim(key)
    }

    /// It blocks.
    pub fn complete(&self, built: Unbuilt) -> io::Result<Environment> {
        self.cache.complete(built)
    }

    /// Brings the cache within its limits. It blocks.
    pub fn prune(&self) {
        self.prune_to(CAPACITY);
    }

    /// Removes every environment that is not in use. It blocks.
    pub fn evict_unused(&self) {
        self.prune_to(Size::default());
    }

    fn prune_to(&self, capacity: Size) {
        release_unused(&mut self.slots.lock());
        if let Err(error) = self.cache.prune(capacity) {
            tracing::warn!("cannot remove an environment: {error}");
        }
    }

    pub fn remembered(&self, sha256: &[u8]) -> Option<Arc<RequirementsFile>> {
        self.files.lock().get(sha256).cloned()
    }

    pub fn remember(&self, sha256: Vec<u8>, file: Arc<RequirementsFile>) {
        let mut files = self.files.lock();
        if files.len() >= REMEMBERED_FILES {
            files.clear();
        }
        files.insert(sha256, file);
    }

    /// For a worker that has no attempt left. Returns once its builds have stopped.
    pub async fn close(&self) {
        self.builds.close();
        self.builds.wait().await;
    }
}

fn release_unused(slots: &mut HashMap<Key, Slot>) {
    slots.retain(|_, slot| !matches!(slot, Slot::Ready(environment) if Arc::strong_count(environment) == 1));
}
