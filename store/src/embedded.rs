//! The embedded backend: a redb file and a log, read through shared snapshots and written by one committer.

mod committer;
pub(crate) mod disk;
mod failure;
mod files;
mod filter;
mod layers;
mod layout;
mod lock;
mod log;
mod pages;
mod repair;
mod reserve;
mod salvage;
mod scratch;
#[cfg(test)]
mod tests;
mod tree;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::{path::Path, thread::JoinHandle};

use async_trait::async_trait;
use parking_lot::RwLock;
use tokio::sync::{oneshot, watch};

use self::committer::{Committer, Message, Request};
use self::disk::{Disk, Folder};
use self::lock::{Lock, cannot_open};
use self::{failure::convert, layers::Stack};
pub use self::{repair::Repair, salvage::Loss};
use crate::backend::{Backend, Commit, Pipelining, Receipt, Snapshot};
use crate::data::{Direction, KeyRange, Pair, Value};
use crate::{error::Error, history::ReadVersion, watches::Watches};

pub(crate) struct Embedded {
    shared: Arc<Shared>,
    messages: mpsc::Sender<Message>,
    committer: Option<JoinHandle<()>>,
    _lock: Option<Lock>,
}

struct Shared {
    /// The last synced state, or why there is none to read.
    synced: RwLock<Result<Synced, Error>>,
    health: watch::Sender<Health>,
    watches: Watches,
    /// Each snapshot holds it.
    readers: Arc<()>,
}

#[derive(Default)]
struct Health {
    /// Why commits are refused.
    error: Option<Error>,
    is_final: bool,
}

#[derive(Clone)]
struct Synced {
    stack: Arc<Stack>,
    read_version: ReadVersion,
}

impl Shared {
    fn set_synced(&self, synced: Result<Synced, Error>) {
        // Bound to a name, so that it is freed after the lock is released.
        let _earlier = std::mem::replace(&mut *self.synced.write(), synced);
    }

    /// Damage is final.
    fn report(&self, error: Option<Error>) {
        self.set_health(Health { is_final: matches!(error, Some(Error::Damaged(_))), error });
    }

    fn set_health(&self, new: Health) {
        self.health.send_modify(|health| {
            if !health.is_final {
                *health = new;
            }
        });
    }

    /// Why it can never be written again.
    fn failure(&self) -> Option<Error> {
        let health = self.health.borrow();
        health.error.clone().filter(|_| health.is_final)
    }
}

impl Embedded {
    pub(crate) fn open(folder: &Path) -> Result<Self, Error> {
        let lock = Lock::take(folder)?;
        Self::on(Arc::new(Folder(folder.into())), Some(lock)).map_err(|error| match error {
            Error::Unavailable(cause) => cannot_open(folder, cause),
            error => error,
        })
    }

    pub(crate) fn on(disk: Arc<dyn Disk>, lock: Option<Lock>) -> Result<Self, Error> {
        let shared = Arc::new(Shared {
            synced: RwLock::new(Err(Error::Unavailable("not open yet".into()))),
            health: watch::Sender::default(),
            watches: Watches::default(),
            readers: Arc::default(),
        });
        let (committer, for_thread) = (Committer::open(disk, shared.clone())?, shared.clone());
        let (messages, inbox) = mpsc::channel();
        let run = move || {
            if catch_unwind(AssertUnwindSafe(|| committer.run(&inbox))).is_err() {
                let error = Error::Unavailable("its writer has crashed".into());
                for_thread.set_synced(Err(error.clone()));
                for_thread.set_health(Health { error: Some(error), is_final: true });
            }
        };
        let committer = std::thread::Builder::new().name("committer".into()).spawn(run).map_err(convert)?;
        Ok(Self { shared, messages, committer: Some(committer), _lock: lock })
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        // Waits for the files to close, so that the folder can be opened again at once.
        let _ = self.messages.send(Message::Stop);
        self.committer.take().map(JoinHandle::join);
    }
}

#[async_trait]
impl Backend for Embedded {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>, Error> {
        let synced = self.shared.synced.read().clone();
        Ok(Box::new(View {
            synced: synced.map_err(|error| self.shared.failure().unwrap_or(error))?,
            shared: self.shared.clone(),
            messages: self.messages.clone(),
            _reading: self.shared.readers.clone(),
        }))
    }

    async fn watch(&self, key: &[u8], seen: Option<&[u8]>) -> Result<(), Error> {
        self.shared.watches.wait(self, key, seen).await
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn pipelining(&self) -> Pipelining {
        Pipelining::Ordered
    }

    fn health(&self) -> Result<(), Error> {
        self.shared.health.borrow().error.clone().map_or(Ok(()), Err)
    }

    async fn failed(&self) -> Error {
        let _ = self.shared.health.subscribe().wait_for(|health| health.is_final).await;
        self.shared.failure().expect("a final state has its error")
    }
}

/// Reads run on the caller's thread: they are nearly always served from memory, and a hop to another
/// thread would cost more than they do.
struct View {
    synced: Synced,
    shared: Arc<Shared>,
    messages: mpsc::Sender<Message>,
    _reading: Arc<()>,
}

impl View {
    fn read_failed(&self, error: redb::Error) -> Error {
        let error = convert(error);
        if let Error::Damaged(_) = error {
            self.shared.report(Some(error.clone()));
        }
        if !error.is_retryable() {
            let _ = self.messages.send(Message::ReadFailed(error.clone()));
        }
        error
    }
}

#[async_trait]
impl Snapshot for View {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        keys.iter().map(|key| self.synced.stack.get(key).map_err(|error| self.read_failed(error))).collect()
    }

    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error> {
        self.synced.stack.range(range, limit, direction).map_err(|error| self.read_failed(error))
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), Error> {
        self.commit_after(commit, Vec::new(), Arc::default()).await
    }

    fn version(&self) -> u64 {
        self.synced.read_version.number
    }

    async fn commit_after(
        self: Box<Self>,
        commit: Commit,
        after: Vec<Arc<Receipt>>,
        receipt: Arc<Receipt>,
    ) -> Result<(), Error> {
        let Self { synced: Synced { read_version, stack }, shared, messages, _reading: reading } = *self;
        // An open reader keeps redb from reusing pages.
        drop((stack, reading));
        let (reply, replied) = oneshot::channel();
        let _ = messages.send(Message::Commit(Request { read_version, commit, after, receipt, reply }));
        let closed = |_| Err(shared.failure().unwrap_or_else(|| Error::Unavailable("it has closed".into())));
        replied.await.unwrap_or_else(closed)
    }
}
