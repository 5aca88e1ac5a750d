//! The embedded backend: a redb file and a log, read through shared snapshots and written by one committer.

mod committer;
mod files;
mod layers;
mod log;
mod tree;

use std::{
    fs::{DirBuilder, File, TryLockError},
    io::ErrorKind,
    os::unix::fs::DirBuilderExt,
    path::Path,
    sync::{Arc, PoisonError, RwLock, mpsc},
    thread::JoinHandle,
};

use async_trait::async_trait;
use tokio::sync::oneshot;

use self::{
    committer::{Committer, Request},
    layers::Stack,
};
use crate::{
    Backend, Commit, Direction, Error, KeyRange, Pair, Snapshot, Value, history::Point, watches::Watches,
};

pub(crate) struct Embedded {
    shared: Arc<Shared>,
    requests: mpsc::Sender<Option<Request>>,
    committer: Option<JoinHandle<()>>,
    /// Our own lock, since redb gives up its one whenever the file is reopened after an error.
    _lock: File,
}

struct Shared {
    /// The last synced state, or why there is none to read.
    synced: RwLock<Result<Synced, Error>>,
    watches: Watches,
}

#[derive(Clone)]
struct Synced {
    stack: Arc<Stack>,
    point: Point,
}

impl Embedded {
    pub(crate) fn open(folder: &Path) -> Result<Self, Error> {
        let failed = |cause: &dyn ToString| Error::Open { place: folder.into(), cause: cause.to_string() };
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|error| failed(&error))?;
        let lock = File::create(folder.join("lock")).map_err(|error| failed(&error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::InUse(folder.into()),
            TryLockError::Error(error) => failed(&error),
        })?;

        let unopened = Err(Error::Unavailable("not open yet".into()));
        let shared = Arc::new(Shared { synced: RwLock::new(unopened), watches: Watches::default() });
        let committer = Committer::open(folder.into(), shared.clone()).map_err(|error| failed(&error))?;
        // A new file is durable only once the folders that name it are.
        let absolute = std::path::absolute(folder).map_err(|error| failed(&error))?;
        for named_in in absolute.ancestors().take(2).filter_map(|path| File::open(path).ok()) {
            named_in.sync_all().map_err(|error| failed(&error))?;
        }

        let (requests, inbox) = mpsc::channel();
        let thread = std::thread::Builder::new().name("committer".into());
        let committer = thread.spawn(move || committer.run(&inbox)).map_err(|error| failed(&error))?;
        Ok(Self { shared, requests, committer: Some(committer), _lock: lock })
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        // Waits for the file to close, so that the folder can be opened again at once.
        let _ = self.requests.send(None);
        self.committer.take().map(JoinHandle::join);
    }
}

#[async_trait]
impl Backend for Embedded {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>, Error> {
        let synced = self.shared.synced.read().unwrap_or_else(PoisonError::into_inner).clone()?;
        Ok(Box::new(View { synced, requests: self.requests.clone() }))
    }

    async fn watch(&self, key: &[u8], seen: Option<&[u8]>) -> Result<(), Error> {
        self.shared.watches.wait(self, key, seen).await
    }
}

/// Reads run on the caller's thread: they are nearly always served from memory, and a hop to another
/// thread would cost more than they do.
struct View {
    synced: Synced,
    requests: mpsc::Sender<Option<Request>>,
}

#[async_trait]
impl Snapshot for View {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        keys.iter().map(|key| self.synced.stack.get(key).map_err(convert)).collect()
    }

    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error> {
        self.synced.stack.range(range, limit, direction).map_err(convert)
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), Error> {
        let Self { synced: Synced { point, stack }, requests } = *self;
        // An open reader keeps redb from reusing pages.
        drop(stack);
        let (reply, replied) = oneshot::channel();
        let _ = requests.send(Some(Request { point, commit, reply }));
        replied.await.unwrap_or_else(|_| Err(Error::Unavailable("it has closed".into())))
    }
}

fn convert(error: impl Into<redb::Error>) -> Error {
    match error.into() {
        redb::Error::Io(error)
            if matches!(
                error.kind(),
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
            ) =>
        {
            Error::Full(error.to_string())
        }
        error => Error::Unavailable(error.to_string()),
    }
}
