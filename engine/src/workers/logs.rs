//! Appending to attempts' logs, and following them.

use std::time::Duration;

use porpoise_schema::{AttemptId, RunId, SessionId, keys, record};
use porpoise_store::Direction;

use crate::error::{Result, damaged};
use crate::storage::{self, Db, decode_optional, logs::LogPiece};

/// A reader that stalls leaves this many chunks in memory.
const PIECES_PER_READ: usize = 12;

/// Part of a log, and how its task stood at the same moment.
pub struct LogRead {
    /// Empty at the end of what is stored.
    pub data: Vec<u8>,
    /// Where the next read starts.
    pub offset: u64,
    pub task: record::Task,
    attempt: AttemptId,
    seen: Vec<Option<Vec<u8>>>,
}

pub struct LogWindow {
    pub data: Vec<u8>,
    /// Where that starts.
    pub offset: u64,
    /// Of all that is stored.
    pub size: u64,
}

fn watched(run: RunId, task: u32) -> [Vec<u8>; 2] {
    [keys::task(run, task), keys::log_signal(run, task)]
}

pub struct Logs {
    pub(crate) db: Db,
}

impl Logs {
    /// Stores the pieces whose attempts the session holds, if `owner` owns it, and drops the rest.
    /// It reads by snapshot, so that logs never conflict with the task path.
    pub async fn append(&self, session: SessionId, owner: &str, pieces: &[LogPiece<'_>]) -> Result<()> {
        let held_keys = &pieces.iter().map(|piece| keys::held(session, piece.attempt)).collect::<Vec<_>>();
        if !storage::sessions::is_owned(&self.db, session, owner).await? {
            return Ok(());
        }
        let done = self.db.transact(|tx| async move {
            let held = tx.snapshot_get_many(held_keys).await?;
            for (piece, _) in pieces.iter().zip(held).filter(|(_, held)| held.is_some()) {
                storage::logs::write(&tx, piece);
                tx.add(keys::log_signal(piece.attempt.run, piece.attempt.task), 1);
            }
            Ok(())
        });
        done.await
    }

    /// The next part of a log after its first `offset` bytes.
    pub async fn read(&self, attempt: AttemptId, offset: u64) -> Result<LogRead> {
        let done = self.db.transact(|tx| async move {
            let watched = watched(attempt.run, attempt.task);
            let pieces =
                tx.snapshot_range(keys::log_after(attempt, offset), PIECES_PER_READ, Direction::Forward);
            let (seen, pieces) = tokio::try_join!(tx.snapshot_get_many(&watched), pieces)?;
            let task = decode_optional(seen[0].clone())?.unwrap_or_default();
            let mut read = LogRead { data: Vec::new(), offset, task, attempt, seen };
            for (key, data) in pieces {
                let start = keys::parse_log_piece(&key).ok_or_else(|| damaged("a log's key"))?;
                let already_read = read.offset.saturating_sub(start) as usize;
                read.data.extend(data.get(already_read..).unwrap_or_default());
                read.offset = start + data.len() as u64;
            }
            Ok(read)
        });
        done.await
    }

    /// Up to `length` bytes of a log, from `offset` or else the last.
    pub async fn window(&self, attempt: AttemptId, offset: Option<u64>, length: u64) -> Result<LogWindow> {
        let last = self.db.range(&keys::log_after(attempt, 0), 1, Direction::Backward).await?.pop();
        let size = last.and_then(|(key, _)| keys::parse_log_end(&key)).map_or(0, |(_, end)| end);
        let offset = offset.unwrap_or(size.saturating_sub(length)).min(size);
        let (mut next, end, mut data) = (offset, size.min(offset.saturating_add(length)), Vec::new());
        while next < end {
            let read = self.read(attempt, next).await?;
            next = if read.data.is_empty() { end } else { read.offset };
            data.extend(read.data);
        }
        data.truncate((end - offset) as usize);
        Ok(LogWindow { data, offset, size })
    }

    /// Returns when the log or its task has changed since `read`, or after `poll`.
    pub async fn changed(&self, read: &LogRead, poll: Duration) {
        let [task, signal] = watched(read.attempt.run, read.attempt.task);
        tokio::select! {
            biased;
            () = self.db.watch(&task, read.seen[0].as_deref(), poll) => {}
            () = self.db.watch(&signal, read.seen[1].as_deref(), poll) => {}
        }
    }
}
