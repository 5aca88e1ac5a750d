//! The one writer. It puts all the transactions that are waiting into one synced commit.

mod recovery;

use std::{
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use tokio::sync::oneshot;

use self::recovery::Outage;
use super::{Shared, Synced, disk::Disk, failure::convert, files::Files, pages, reserve, tree::Table};
use crate::{Commit, Error, Writes, history::Point};

/// Bounds how long the first of a group waits for the last.
const MAX_GROUP: usize = 256;
/// After so long without a request, what is in the log is moved into the tree.
const QUIET: Duration = Duration::from_millis(500);

pub(super) enum Message {
    Commit(Request),
    /// A reader has met an I/O error, after which redb refuses everything.
    ReadFailed(Error),
    Stop,
}

pub(super) struct Request {
    pub(super) point: Point,
    pub(super) commit: Commit,
    pub(super) reply: oneshot::Sender<Result<(), Error>>,
}

pub(super) struct Committer {
    disk: Arc<dyn Disk>,
    shared: Arc<Shared>,
    /// From an I/O error until they have been opened again, this holds the error.
    files: Result<Files, Error>,
    checkpoint: Option<JoinHandle<Result<Arc<Table>, Error>>>,
    /// From a failure until a write succeeds.
    outage: Option<Outage>,
    newest: Point,
}

impl Committer {
    /// A disk that is full or fails to write is no error here, but shows in the store's health.
    pub(super) fn open(disk: Arc<dyn Disk>, shared: Arc<Shared>) -> Result<Self, Error> {
        let begin = || Files::open(&disk).map(|mut files| (files.begin().map(drop).map_err(convert), files));
        let (mut begun, mut files) = begin()?;
        if let Err(Error::Damaged(_)) = begun {
            // A large tree has not been checked whole, and it may be only the sums that are wrong.
            drop(files);
            pages::distrust(&*disk).map_err(convert)?;
            (begun, files) = begin()?;
        }
        let begun = begun.and_then(|()| reserve::hold(&*disk, 0).map_err(convert));
        let mut committer =
            Self { disk, shared, files: Ok(files), checkpoint: None, outage: None, newest: Point::default() };
        if let Err(error) = begun {
            committer.fail(&error);
        }
        committer.publish();
        committer.shared.failure().map_or(Ok(committer), Err)
    }

    /// Serves requests until it is told to stop, or damage is found.
    pub(super) fn run(mut self, inbox: &Receiver<Message>) {
        let mut is_stopping = false;
        while !is_stopping && self.shared.failure().is_none() {
            let is_at_rest = self.outage.is_none() && self.files.as_ref().is_ok_and(Files::is_at_rest);
            match inbox.recv_timeout(if is_at_rest { Duration::MAX } else { QUIET }) {
                Ok(first) => {
                    let mut group = Vec::new();
                    for message in std::iter::once(first).chain(inbox.try_iter()).take(MAX_GROUP) {
                        match message {
                            Message::Commit(request) => group.push(request),
                            Message::ReadFailed(error) => self.fail(&error),
                            Message::Stop => is_stopping = true,
                        }
                    }
                    self.commit_group(group);
                    self.tend(false);
                }
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    self.tend(true);
                    self.publish();
                }
            }
            self.recover();
        }
        self.end_checkpoint();
        match (self.shared.failure(), self.files.as_mut()) {
            (Some(_), _) => drop(pages::distrust(&*self.disk)),
            (None, Ok(files)) => {
                if let Err(error) = files.settle() {
                    tracing::warn!(%error, "the store's last commits stay in its log");
                }
            }
            (None, Err(_)) => {}
        }
        self.close(Error::Unavailable("it has closed".into()));
    }

    fn commit_group(&mut self, group: Vec<Request>) {
        let (mut staged, mut replies, mut stored) = (Vec::<Arc<Writes>>::new(), Vec::new(), Ok(()));
        for Request { point, commit, reply } in group {
            let verdict =
                if point.conflicts_with(&commit) { Err(Error::Conflict) } else { self.admit(&commit) };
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

    /// Keeps the tree up with the log.
    fn tend(&mut self, is_quiet: bool) {
        if self.checkpoint.as_ref().is_some_and(JoinHandle::is_finished)
            || self.files.as_ref().is_ok_and(Files::is_behind)
        {
            self.end_checkpoint();
        }
        let begun = self.with_files(|files| {
            let Some(checkpoint) = files.begin_checkpoint(is_quiet)? else { return Ok(None) };
            Ok(Some(thread::Builder::new().name("checkpoint".into()).spawn(|| checkpoint.run())?))
        });
        if let Ok(Some(thread)) = begun {
            self.checkpoint = Some(thread);
        }
    }

    fn end_checkpoint(&mut self) {
        match (self.join_checkpoint(), self.files.as_mut()) {
            (Some(Ok(table)), Ok(files)) => files.end_checkpoint(table),
            (Some(Err(error)), _) => self.fail(&error),
            _ => {}
        }
    }

    fn join_checkpoint(&mut self) -> Option<Result<Arc<Table>, Error>> {
        Some(self.checkpoint.take()?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    fn with_files<T>(&mut self, work: impl FnOnce(&mut Files) -> Result<T, redb::Error>) -> Result<T, Error> {
        let error = match work(self.files.as_mut().map_err(|error| error.clone())?) {
            Ok(done) => return Ok(done),
            // redb refuses everything once a checkpoint has failed, and then that has the cause.
            Err(error) => self.join_checkpoint().and_then(Result::err).unwrap_or_else(|| convert(error)),
        };
        self.fail(&error);
        Err(error)
    }

    fn publish(&self) {
        let files = self.files.as_ref().map_err(Error::clone);
        self.shared.show(
            files.map(|files| Synced { stack: Arc::new(files.stack().clone()), point: self.newest.clone() }),
        );
    }

    fn close(&mut self, why: Error) {
        self.shared.show(Err(why.clone()));
        // The thread holds the tree open.
        self.join_checkpoint();
        self.files = Err(why);
    }
}
