//! The one writer. It puts all the transactions that are waiting into one synced commit.

use std::{
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    sync::{
        Arc, PoisonError,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use tokio::sync::oneshot;

use super::{Shared, Synced, convert};
use crate::{Commit, Error, Write, Writes, history::Point};

const TABLE: TableDefinition<&[u8], &[u8]> = TableDefinition::new("porpoise");
/// redb's own default is 1 GiB. The operating system caches the file as well.
const CACHE_BYTES: usize = 16 << 20;
/// Bounds how long the first of a group waits for the last.
const MAX_GROUP: usize = 256;
const REOPEN_EVERY: Duration = Duration::from_millis(500);

pub(super) struct Request {
    pub(super) point: Point,
    pub(super) commit: Commit,
    pub(super) reply: oneshot::Sender<Result<(), Error>>,
}

pub(super) struct Committer {
    path: PathBuf,
    shared: Arc<Shared>,
    /// After an I/O error redb refuses everything until it is reopened; this then holds the error.
    database: Result<Database, Error>,
    newest: Point,
}

impl Committer {
    pub(super) fn open(path: PathBuf, shared: Arc<Shared>) -> Result<Self, redb::Error> {
        File::options().create(true).append(true).mode(0o600).open(&path)?;
        let database = Err(Error::Unavailable("not open yet".into()));
        let mut committer = Self { path, shared, database, newest: Point::default() };
        committer.reopen()?;
        Ok(committer)
    }

    /// Serves requests until it receives `None`.
    pub(super) fn run(mut self, inbox: &Receiver<Option<Request>>) {
        loop {
            let patience = if self.database.is_ok() { Duration::MAX } else { REOPEN_EVERY };
            let first = match inbox.recv_timeout(patience) {
                Ok(first) => first,
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    self.recover();
                    continue;
                }
            };
            let group: Option<Vec<_>> =
                std::iter::once(first).chain(inbox.try_iter()).take(MAX_GROUP).collect();
            let Some(group) = group else { break };
            self.commit_group(group);
        }
        self.close(Error::Unavailable("it has closed".into()));
    }

    fn commit_group(&mut self, group: Vec<Request>) {
        let (mut accepted, mut replies) = (Vec::new(), Vec::new());
        for Request { point, commit, reply } in group {
            let verdict = if point.conflicts_with(&commit) {
                Err(Error::Conflict)
            } else {
                let writes = Arc::new(commit.writes);
                self.newest.advance(writes.clone());
                accepted.push(writes);
                Ok(())
            };
            replies.push((reply, verdict));
        }
        let stored = if accepted.is_empty() { Ok(()) } else { self.store(&accepted) };
        // A refusal waits for the commit too: a retry any sooner would read the old state and conflict again.
        for (reply, verdict) in replies {
            let _ = reply.send(verdict.and(stored.clone()));
        }
        for writes in &accepted {
            self.shared.watches.wake(writes);
        }
    }

    fn store(&mut self, group: &[Arc<Writes>]) -> Result<(), Error> {
        let database = self.database.as_ref().map_err(Error::clone)?;
        let stored = write(database, group).and_then(|()| self.publish(database)).map_err(convert);
        if let Err(error) = &stored {
            tracing::error!(%error, "a commit failed; reopening the store");
            self.close(error.clone());
            self.recover();
        }
        stored
    }

    fn publish(&self, database: &Database) -> Result<(), redb::Error> {
        let table = Arc::new(database.begin_read()?.open_table(TABLE)?);
        self.show(Ok(Synced { table, point: self.newest.clone() }));
        Ok(())
    }

    fn show(&self, synced: Result<Synced, Error>) {
        let mut shown = self.shared.synced.write().unwrap_or_else(PoisonError::into_inner);
        let earlier = std::mem::replace(&mut *shown, synced);
        drop((shown, earlier));
    }

    fn close(&mut self, why: Error) {
        self.show(Err(why.clone()));
        self.database = Err(why);
    }

    fn recover(&mut self) {
        if let Err(error) = self.reopen() {
            tracing::debug!(%error, "the store cannot be reopened yet");
        }
    }

    fn reopen(&mut self) -> Result<(), redb::Error> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(&self.path)?;
        if database.begin_read()?.list_tables()?.next().is_none() {
            write(&database, &[])?;
        }
        self.publish(&database)?;
        self.database = Ok(database);
        Ok(())
    }
}

/// One commit, synced before it returns: that is redb's default durability.
fn write(database: &Database, group: &[Arc<Writes>]) -> Result<(), redb::Error> {
    let transaction = database.begin_write()?;
    let mut table = transaction.open_table(TABLE)?;
    for writes in group {
        for range in &writes.cleared {
            table.retain_in(range.start.as_slice()..range.end.as_slice(), |_, _| false)?;
        }
        for (key, write) in &writes.keys {
            let key = key.as_slice();
            match write {
                Write::Set(value) => drop(table.insert(key, value.as_slice())?),
                Write::Clear => drop(table.remove(key)?),
                Write::Add(_) => {
                    let sum =
                        write.apply(table.get(key)?.as_ref().map(|old| old.value())).unwrap_or_default();
                    table.insert(key, sum.as_slice())?;
                }
            }
        }
    }
    drop(table);
    Ok(transaction.commit()?)
}
