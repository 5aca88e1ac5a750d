//! The one writer. It puts all the transactions that are waiting into one synced commit.

use std::{
    path::PathBuf,
    sync::{
        Arc, PoisonError,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use super::{Shared, Synced, convert, files::Files};
use crate::{Commit, Error, Writes, history::Point};

/// Bounds how long the first of a group waits for the last.
const MAX_GROUP: usize = 256;
/// After so long without a request, the files are tended, or opened again if they have failed.
const QUIET: Duration = Duration::from_millis(500);

pub(super) struct Request {
    pub(super) point: Point,
    pub(super) commit: Commit,
    pub(super) reply: oneshot::Sender<Result<(), Error>>,
}

pub(super) struct Committer {
    folder: PathBuf,
    shared: Arc<Shared>,
    /// From an I/O error until they have been opened again, this holds the error.
    files: Result<Files, Error>,
    /// The last failure. Every one interrupts readers, so on a full disk commits are refused untried for a while after it.
    failure: Option<(Instant, Error)>,
    newest: Point,
}

impl Committer {
    pub(super) fn open(folder: PathBuf, shared: Arc<Shared>) -> Result<Self, redb::Error> {
        let committer = Self {
            files: Ok(Files::open(&folder)?),
            folder,
            shared,
            failure: None,
            newest: Point::default(),
        };
        committer.publish();
        Ok(committer)
    }

    /// Serves requests until it receives `None`.
    pub(super) fn run(mut self, inbox: &Receiver<Option<Request>>) {
        loop {
            let patience =
                if self.files.as_ref().is_ok_and(Files::is_at_rest) { Duration::MAX } else { QUIET };
            match inbox.recv_timeout(patience) {
                Ok(first) => {
                    let group = std::iter::once(first).chain(inbox.try_iter()).take(MAX_GROUP);
                    let Some(group) = group.collect() else { break };
                    self.commit_group(group);
                    let _ = self.with_files(|files| files.tend(false));
                }
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) if self.files.is_err() => self.reopen(),
                Err(RecvTimeoutError::Timeout) => {
                    let _ = self.with_files(|files| files.tend(true));
                    self.publish();
                }
            }
        }
        if let Ok(Err(error)) = self.files.as_mut().map(Files::settle) {
            tracing::warn!(%error, "the store's last commits stay in its log");
        }
        self.close(Error::Unavailable("it has closed".into()));
    }

    fn commit_group(&mut self, group: Vec<Request>) {
        let (mut staged, mut replies) = (Vec::<Arc<Writes>>::new(), Vec::new());
        let mut stored = match &self.failure {
            Some((at, error @ Error::Full(_))) if at.elapsed() < QUIET => Err(error.clone()),
            _ => Ok(()),
        };
        for Request { point, commit, reply } in group {
            let verdict = if point.conflicts_with(&commit) { Err(Error::Conflict) } else { Ok(()) };
            if verdict.is_ok() && stored.is_ok() {
                stored = self.with_files(|files| files.stage(commit.writes)).map(|writes| {
                    self.newest.advance(writes.clone());
                    staged.push(writes);
                });
            }
            replies.push((reply, verdict));
        }
        if stored.is_ok() && !staged.is_empty() {
            stored = self.with_files(|files| files.sync(&staged));
            self.publish();
        }
        // A refusal waits for the commit too: a retry any sooner would read the old state and conflict again.
        for (reply, verdict) in replies {
            let _ = reply.send(verdict.and(stored.clone()));
        }
        for writes in &staged {
            self.shared.watches.wake(writes);
        }
    }

    fn with_files<T>(&mut self, work: impl FnOnce(&mut Files) -> Result<T, redb::Error>) -> Result<T, Error> {
        let done = work(self.files.as_mut().map_err(|error| error.clone())?).map_err(convert);
        if let Err(error) = &done {
            tracing::error!(%error, "a write failed; reopening the store");
            self.close(error.clone());
            self.reopen();
            self.failure = Some((Instant::now(), error.clone()));
        }
        done
    }

    fn publish(&self) {
        let files = self.files.as_ref().map_err(Error::clone);
        self.show(
            files.map(|files| Synced { stack: Arc::new(files.stack().clone()), point: self.newest.clone() }),
        );
    }

    fn show(&self, synced: Result<Synced, Error>) {
        let mut shown = self.shared.synced.write().unwrap_or_else(PoisonError::into_inner);
        let earlier = std::mem::replace(&mut *shown, synced);
        drop((shown, earlier));
    }

    fn close(&mut self, why: Error) {
        self.show(Err(why.clone()));
        self.files = Err(why);
    }

    fn reopen(&mut self) {
        match Files::open(&self.folder) {
            Ok(files) => self.files = Ok(files),
            Err(error) => tracing::debug!(%error, "the store cannot be reopened yet"),
        }
        self.publish();
    }
}
