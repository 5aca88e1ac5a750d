//! What the committer does from a failure until it can write again.
//!
//! Commits are refused untried, since every failure interrupts readers. On a full disk, those that free room are let in, and
//! have the reserve. Once they pause the tree is compacted, and the outage ends when the reserve has been taken again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::Committer;
use crate::{
    Commit, Error,
    embedded::{failure::convert, files::Files, reserve},
};

const RETRY: Duration = Duration::from_millis(500);
/// The room, besides the reserve and what the log holds, at which a full disk is tried again.
const SPARE_BYTES: u64 = 1 << 20;
/// Reads wait for a compaction, so this many times as long passes before the next.
const REST_FACTOR: u32 = 10;

pub(super) struct Outage {
    error: Error,
    next_try: Instant,
    next_compaction: Instant,
    has_freed_room: bool,
}

impl Committer {
    pub(super) fn fail(&mut self, error: &Error) {
        if self.outage.is_none() {
            tracing::error!(%error, "the store cannot be written");
        }
        let now = Instant::now();
        let is_prompt = self.outage.is_none() && !matches!(error, Error::Full(_));
        let next_try = if is_prompt { now } else { now + RETRY };
        let outage = Outage { error: error.clone(), next_try, next_compaction: now, has_freed_room: false };
        self.outage = Some(match self.outage.take() {
            Some(Outage { next_compaction, has_freed_room, .. }) => {
                Outage { next_compaction, has_freed_room, ..outage }
            }
            None => outage,
        });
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

    pub(super) fn admit(&mut self, commit: &Commit) -> Result<(), Error> {
        match &mut self.outage {
            None => Ok(()),
            Some(outage @ Outage { error: Error::Full(_), .. }) if commit.may_use_reserve => {
                (outage.has_freed_room, outage.next_try) = (true, Instant::now() + RETRY);
                reserve::release(&*self.disk).map_err(convert)
            }
            Some(outage) => Err(outage.error.clone()),
        }
    }

    /// Tries to end the outage, if there is one and it is time to.
    pub(super) fn recover(&mut self) {
        let Some(outage) = self.outage.as_mut().filter(|outage| outage.next_try <= Instant::now()) else {
            return;
        };
        outage.next_try = Instant::now() + RETRY;
        let is_full = matches!(outage.error, Error::Full(_));
        if self.files.is_err() {
            self.reopen();
        }
        if (!is_full || self.find_room()) && self.with_files(|files| files.begin().map(drop)).is_ok() {
            tracing::info!("the store can be written again");
            self.outage = None;
            self.publish();
            self.shared.report(None);
        }
    }

    fn find_room(&mut self) -> bool {
        self.end_checkpoint();
        // A snapshot that is still there may be a backup's, which would break.
        let is_read = Arc::strong_count(&self.shared.readers) > 1;
        let is_due = |outage: &Outage| outage.has_freed_room && outage.next_compaction <= Instant::now();
        if !is_read && self.outage.as_ref().is_some_and(is_due) {
            self.compact();
        }
        let backlog = self.files.as_ref().map_or(0, |files| files.stack().bytes_in_layers());
        let has_room = reserve::hold(&*self.disk, SPARE_BYTES + backlog).is_ok();
        if !has_room {
            // Otherwise another program may take it.
            let _ = reserve::hold(&*self.disk, 0);
        }
        has_room
    }

    fn compact(&mut self) {
        let (began, busy) = (Instant::now(), Error::Busy("it is giving room back to its disk"));
        self.shared.show(Err(busy.clone()));
        let Ok(files) = std::mem::replace(&mut self.files, Err(busy)) else { return self.reopen() };
        let compacted =
            reserve::release(&*self.disk).map_err(redb::Error::from).and_then(|()| files.compact());
        if let Some(outage) = &mut self.outage {
            outage.has_freed_room = compacted.is_err();
            outage.next_compaction = Instant::now() + began.elapsed() * REST_FACTOR;
        }
        if let Err(error) = compacted {
            tracing::warn!(%error, "cannot give the store's free room back to its disk yet");
        }
        self.reopen();
    }
}
