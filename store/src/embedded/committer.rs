//! The one writer. It puts all the transactions that are waiting into one synced commit.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::{Shared, Synced, disk::Disk, failure::convert, files::Files, layers::Table, pages, reserve};
use crate::backend::{Commit, Receipt};
use crate::{data::Writes, error::Error, history::ReadVersion};

/// Bounds how long the first of a group waits for the last.
const MAX_GROUP: usize = 256;
/// After so long without a request, what is in the log is moved into the tree.
const QUIET: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_millis(500);
/// The space, besides the reserve and what the log holds, at which a full disk is tried again.
const SPARE_BYTES: u64 = 1 << 20;
/// Reads wait for a compaction, so this many times as long passes before the next.
const COMPACTION_BACKOFF: u32 = 10;

pub(super) enum Message {
    Commit(Request),
    /// A reader has met an I/O error, after which redb refuses everything.
    ReadFailed(Error),
    Stop,
}

pub(super) struct Request {
    pub(super) read_version: ReadVersion,
    pub(super) commit: Commit,
    pub(super) after: Vec<Arc<Receipt>>,
    pub(super) receipt: Arc<Receipt>,
    pub(super) reply: oneshot::Sender<Result<(), Error>>,
}

/// The time from a failure until a write succeeds.
///
/// Commits are refused untried, since every failure interrupts readers. On a full disk, those that free space are let in, and
/// have the reserve. Once they pause the tree is compacted, and the outage ends when the reserve has been taken again.
struct Outage {
    error: Error,
    next_try: Instant,
    next_compaction: Instant,
    has_freed_space: bool,
}

pub(super) struct Committer {
    disk: Arc<dyn Disk>,
    shared: Arc<Shared>,
    /// From an I/O error until they have been opened again, this holds the error.
    files: Result<Files, Error>,
    checkpoint: Option<JoinHandle<Result<Arc<Table>, Error>>>,
    outage: Option<Outage>,
    newest: ReadVersion,
}

impl Committer {
    /// A disk that is full or fails to write is no error here, but shows in the store's health.
    pub(super) fn open(disk: Arc<dyn Disk>, shared: Arc<Shared>) -> Result<Self, Error> {
        let mut files = Files::open(&disk)?;
        let mut begun = files.begin().map(drop).map_err(convert);
        if let Err(Error::Damaged(_)) = begun {
            // A large tree has not been checked whole.
            drop(files);
            files = Files::open_verified(&disk).map_err(convert)?;
            begun = files.begin().map(drop).map_err(convert);
        }
        let begun = begun.and_then(|()| reserve::hold(&*disk, 0).map_err(convert));
        let mut committer = Self {
            disk,
            shared,
            files: Ok(files),
            checkpoint: None,
            outage: None,
            newest: ReadVersion::default(),
        };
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
            let is_idle = self.outage.is_none() && self.files.as_ref().is_ok_and(Files::is_idle);
            match inbox.recv_timeout(if is_idle { Duration::MAX } else { QUIET }) {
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
                    self.advance_checkpoint(false);
                }
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    self.advance_checkpoint(true);
                    self.publish();
                }
            }
            self.recover();
        }
        self.end_checkpoint();
        match (self.shared.failure(), self.files.as_mut()) {
            (Some(_), _) => drop(pages::mark_suspect(&*self.disk)),
            (None, Ok(files)) => {
                if let Err(error) = files.flush() {
                    tracing::warn!(%error, "the store's last commits stay in its log");
                }
            }
            (None, Err(_)) => {}
        }
        self.close(Error::Unavailable("it has closed".into()));
    }

    fn commit_group(&mut self, group: Vec<Request>) {
        let (mut staged, mut replies, mut stored) = (Vec::<Arc<Writes>>::new(), Vec::new(), Ok(()));
        for Request { read_version, commit, after, receipt, reply } in group {
            let admitted = if read_version.conflicts_with(&commit, &after) {
                Err(Error::Conflict)
            } else {
                self.admit(&commit)
            };
            if admitted.is_ok() && stored.is_ok() {
                stored = self.with_files(|files| files.stage(commit.writes)).map(|writes| {
                    self.newest.advance(writes.clone());
                    receipt.land(self.newest.number);
                    staged.push(writes);
                });
            }
            replies.push((reply, receipt, admitted));
        }
        // The last to let go of a checkpoint's layers frees them, which should not hold up the replies.
        let _earlier = self.shared.synced.read().clone();
        if stored.is_ok() && !staged.is_empty() {
            stored = self.with_files(|files| files.sync(&staged));
            self.publish();
        }
        // A refusal waits for the commit too: a retry any sooner would read the old state and conflict again.
        for (reply, receipt, admitted) in replies {
            if stored.is_err() {
                receipt.fail();
            }
            let _ = reply.send(admitted.and(stored.clone()));
        }
        for writes in &staged {
            self.shared.watches.wake(writes);
        }
    }

    /// Keeps the tree up with the log.
    fn advance_checkpoint(&mut self, is_quiet: bool) {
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
        self.shared.set_synced(files.map(|files| Synced {
            stack: Arc::new(files.stack().clone()),
            read_version: self.newest.clone(),
        }));
    }

    fn close(&mut self, why: Error) {
        self.shared.set_synced(Err(why.clone()));
        // The thread holds the tree open.
        self.join_checkpoint();
        self.files = Err(why);
    }

    fn fail(&mut self, error: &Error) {
        if self.outage.is_none() {
            tracing::error!(%error, "the store cannot be written");
        }
        let now = Instant::now();
        let is_prompt = self.outage.is_none() && !matches!(error, Error::Full(_));
        let next_try = if is_prompt { now } else { now + RETRY };
        let (next_compaction, has_freed_space) = self
            .outage
            .as_ref()
            .map_or((now, false), |outage| (outage.next_compaction, outage.has_freed_space));
        self.outage = Some(Outage { error: error.clone(), next_try, next_compaction, has_freed_space });
        self.shared.report(Some(error.clone()));
        self.close(Error::Busy("its files are being opened again"));
        self.reopen();
    }

    fn reopen(&mut self) {
        self.files = self.shared.failure().map_or_else(|| Files::open(&self.disk), Err);
        if let Err(error @ Error::Damaged(_)) = &self.files {
            self.shared.report(Some(error.clone()));
        }
        self.publish();
    }

    fn admit(&mut self, commit: &Commit) -> Result<(), Error> {
        match &mut self.outage {
            None => Ok(()),
            Some(outage @ Outage { error: Error::Full(_), .. }) if commit.may_use_reserve => {
                (outage.has_freed_space, outage.next_try) = (true, Instant::now() + RETRY);
                reserve::release(&*self.disk).map_err(convert)
            }
            Some(outage) => Err(outage.error.clone()),
        }
    }

    /// Tries to end the outage, if there is one and it is time to.
    fn recover(&mut self) {
        let Some(outage) = self.outage.as_mut().filter(|outage| outage.next_try <= Instant::now()) else {
            return;
        };
        outage.next_try = Instant::now() + RETRY;
        let is_full = matches!(outage.error, Error::Full(_));
        if self.files.is_err() {
            self.reopen();
        }
        if (!is_full || self.find_space()) && self.with_files(|files| files.begin().map(drop)).is_ok() {
            tracing::info!("the store can be written again");
            self.outage = None;
            self.publish();
            self.shared.report(None);
        }
    }

    fn find_space(&mut self) -> bool {
        self.end_checkpoint();
        // A snapshot that is still there may be a backup's, which would break.
        let is_read = Arc::strong_count(&self.shared.readers) > 1;
        let is_due = |outage: &Outage| outage.has_freed_space && outage.next_compaction <= Instant::now();
        if !is_read && self.outage.as_ref().is_some_and(is_due) {
            self.compact();
        }
        let backlog = self.files.as_ref().map_or(0, |files| files.stack().bytes_in_layers());
        let has_space = reserve::hold(&*self.disk, SPARE_BYTES + backlog).is_ok();
        if !has_space {
            // Otherwise another program may take it.
            let _ = reserve::hold(&*self.disk, 0);
        }
        has_space
    }

    fn compact(&mut self) {
        let (began, busy) = (Instant::now(), Error::Busy("it is giving space back to its disk"));
        self.shared.set_synced(Err(busy.clone()));
        let Ok(files) = std::mem::replace(&mut self.files, Err(busy)) else { return self.reopen() };
        let compacted =
            reserve::release(&*self.disk).map_err(redb::Error::from).and_then(|()| files.compact());
        if let Some(outage) = &mut self.outage {
            outage.has_freed_space = compacted.is_err();
            outage.next_compaction = Instant::now() + began.elapsed() * COMPACTION_BACKOFF;
        }
        if let Err(error) = compacted {
            tracing::warn!(%error, "cannot give the store's free space back to its disk yet");
        }
        self.reopen();
    }
}
