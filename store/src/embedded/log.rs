//! The write-ahead log: two files that alternate, so that one is written while the other is checkpointed.
//!
//! A file starts with a block that holds its salt and the least length that it can have. Each record starts on a block of its
//! own, so a write that is torn cannot harm an earlier one. A file is written over from its start, since syncing costs least
//! when no size changes. Records are numbered through the store's whole life.
//!
//! A last record that is torn looks like one that was acknowledged and then damaged. So a third file holds how many have been
//! acknowledged. It is never waited for, and after a power cut it may be behind, which weakens only this check.

mod record;
mod replay;

use std::io;

use self::record::{BLOCK, HEADER};
pub(super) use self::replay::{Replay, salt_in_headers};
use super::disk::{Disk, Handle, write_header};
use crate::data::Writes;

pub(super) const LOGS: [&str; 2] = ["store.log.0", "store.log.1"];
pub(super) const COUNT: &str = "store.count";

/// A file grows in steps of this size, and one that a burst has made larger than the second is cut back when it is next used.
const STEP_BYTES: u64 = 256 << 10;
const KEPT_BYTES: u64 = 16 << 20;

/// Where the log goes on from a tree.
#[derive(Clone, Copy)]
pub(super) struct LogPosition {
    /// Seeds the checksums, so that neither a record of an earlier opening nor users' data can pass for a record.
    pub(super) salt: u32,
    pub(super) number: u64,
    pub(super) state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// The tree holds everything.
    Closed,
    Open,
    /// As builds of format 4 leave it, with no headers and no count.
    Headerless {
        was_closed: bool,
    },
}

impl LogPosition {
    pub(super) fn closed(number: u64) -> Self {
        Self { salt: 0, number, state: State::Closed }
    }
}

pub(super) struct Log {
    /// The first is being written.
    files: [LogFile; 2],
    count: Handle,
    offset: u64,
    next: LogPosition,
}

struct LogFile {
    file: Handle,
    len: u64,
}

impl LogFile {
    /// At no moment does the header on disk promise more than the file on disk has.
    fn resize(&mut self, salt: u32, len: u64) -> io::Result<()> {
        if len > self.len {
            self.file.allocate(len)?;
            self.file.sync()?;
        }
        write_header(&*self.file, &[&salt.to_le_bytes()[..], &len.to_le_bytes()].concat())?;
        if len < self.len {
            self.file.sync()?;
            self.file.set_len(len)?;
        }
        self.len = len;
        Ok(())
    }
}

impl Log {
    /// It empties the files, so the tree must be closed, and must then store [`Self::position`] before anything is appended.
    pub(super) fn begin(disk: &dyn Disk, number: u64) -> io::Result<Self> {
        let next = LogPosition { salt: rand::random(), number, state: State::Open };
        let begin = |name| {
            let file = disk.create(name)?;
            file.set_len(0)?;
            let mut file = LogFile { file, len: 0 };
            file.resize(next.salt, STEP_BYTES)?;
            file.file.sync().map(|()| file)
        };
        let (files, count) = ([begin(LOGS[0])?, begin(LOGS[1])?], disk.create(COUNT)?);
        write_header(&*count, &number.to_le_bytes())?;
        count.sync()?;
        disk.sync()?;
        Ok(Self { files, count, offset: BLOCK as u64, next })
    }

    pub(super) fn position(&self) -> LogPosition {
        self.next
    }

    /// Returns once they are on disk.
    pub(super) fn append<'a>(&mut self, commits: impl Iterator<Item = &'a Writes>) -> io::Result<()> {
        let record = record::encode(self.next.salt, self.next.number, commits);
        let (current, end) = (&mut self.files[0], self.offset + record.len() as u64);
        if end > current.len {
            current.resize(self.next.salt, end.next_multiple_of(STEP_BYTES))?;
        }
        let file = &current.file;
        // After a failed sync nobody knows what the disk holds, so that must not pass for a plain refusal.
        let synced = file.write(self.offset, &record).and_then(|()| file.sync().map_err(io::Error::other));
        if synced.is_err() {
            // It may be whole in memory, from where a replay would show it.
            let _ = file.write(self.offset, &[0; HEADER]);
            return synced;
        }
        self.offset = end;
        self.next.number += 1;
        write_header(&*self.count, &self.next.number.to_le_bytes()).map_err(io::Error::other)
    }

    /// What has been written since the last switch.
    pub(super) fn bytes(&self) -> u64 {
        self.offset - BLOCK as u64
    }

    /// Goes on in the other file, all of which must have been checkpointed.
    pub(super) fn switch_file(&mut self) -> io::Result<LogPosition> {
        self.files.swap(0, 1);
        self.offset = BLOCK as u64;
        if self.files[0].len > KEPT_BYTES {
            self.files[0].resize(self.next.salt, KEPT_BYTES)?;
        }
        Ok(self.next)
    }
}
