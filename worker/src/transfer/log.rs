//! Sends an attempt's log from its spool to the gateway. The task never waits for it.

use std::{convert::Infallible, fs::File, io, os::unix::fs::FileExt, sync::Arc, time::Duration};

use porpoise_proto::{AppendLogsRequest, LogPiece, MAX_LOG_APPEND_BYTES, MAX_LOG_TAIL_BYTES};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::link::{self, SideChannel};
use crate::supervisor::whole_characters;

/// How often a running attempt's spool is looked at. A shorter attempt makes no call at all.
const TICK: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(250);
const PIECE: u64 = MAX_LOG_APPEND_BYTES as u64 / 2;
/// Bounds the memory that logs take, however many attempts there are.
static CALLS: Semaphore = Semaphore::const_new(8);

pub(crate) struct LogShipper {
    token: Vec<u8>,
    side: watch::Receiver<SideChannel>,
    /// What comes before the spool.
    head: Vec<u8>,
    spool: Arc<File>,
    /// The length of both when the spool was last looked at.
    spooled: u64,
    /// What follows the spool, once the attempt has ended.
    ending: Vec<u8>,
    /// Everything before this is stored.
    stored: u64,
    /// The end of a piece that may have been stored. It is sent again exactly as it was.
    in_doubt: Option<u64>,
}

impl LogShipper {
    pub fn new(token: Vec<u8>, side: watch::Receiver<SideChannel>, spool: Arc<File>) -> Self {
        Self {
            token,
            side,
            head: Vec::new(),
            spool,
            spooled: 0,
            ending: Vec::new(),
            stored: 0,
            in_doubt: None,
        }
    }

    /// Goes on with `spool` after all that the present one holds, which must be little.
    pub async fn followed_by(mut self, spool: Arc<File>) -> Self {
        self.measure();
        let head = self.read(0, self.spooled).await.unwrap_or_else(|_| vec![b'\n'; self.spooled as usize]);
        Self { head, spool, ..self }
    }

    /// Sends output as it comes. Safe to cancel.
    pub async fn follow(&mut self) -> Infallible {
        loop {
            sleep(TICK).await;
            self.measure();
            while self.stored < self.spooled {
                self.send_piece().await;
            }
        }
    }

    /// Whether anything was written to the spool. For an attempt that has ended.
    pub fn has_spooled(&mut self) -> bool {
        self.measure();
        self.spooled > 0
    }

    /// Sends all but the log's end, which is returned with its offset, to go in the report. Each piece
    /// has until `give_up` completes; after that, the log is cut and says so.
    pub async fn finish<F: Future>(mut self, ending: Vec<u8>, give_up: impl Fn() -> F) -> (u64, Vec<u8>) {
        self.measure();
        self.ending = ending;
        let length = self.spooled + self.ending.len() as u64;
        while self.in_doubt.is_some() || length - self.stored > MAX_LOG_TAIL_BYTES as u64 {
            tokio::select! {
                () = self.send_piece() => {}
                _ = give_up() => break,
            }
        }
        let marker = |cut| format!("\n[porpoise: {cut} bytes cut here: the worker could not deliver them]\n");
        let fits = length - self.stored <= MAX_LOG_TAIL_BYTES as u64;
        let start =
            if fits { self.stored } else { length - (MAX_LOG_TAIL_BYTES - marker(u64::MAX).len()) as u64 };
        let mut tail = self.read(start, length).await.unwrap_or_default();
        tail.drain(..tail.iter().take_while(|byte| *byte & 0xC0 == 0x80).count());
        match length - self.stored - tail.len() as u64 {
            0 => (self.stored, tail),
            // The end keeps its true offset, so that it agrees with a piece that was stored after all.
            cut => {
                let tail = [marker(cut).as_bytes(), &tail].concat();
                (length.saturating_sub(tail.len() as u64).max(self.stored), tail)
            }
        }
    }

    fn measure(&mut self) {
        let length = self.spool.metadata().map_or(0, |spool| spool.len());
        self.spooled = self.spooled.max(self.head.len() as u64 + length);
    }

    /// Returns once the next piece is stored. Safe to cancel.
    async fn send_piece(&mut self) {
        let mut side = self.side.clone();
        loop {
            let current = side.borrow_and_update().clone();
            tokio::select! {
                sent = Box::pin(self.try_piece(current)) => match sent {
                    Ok(()) => return,
                    Err(error) => tracing::debug!("cannot send a piece of a log: {error}"),
                },
                Ok(()) = side.changed() => continue,
            }
            sleep(RETRY).await;
        }
    }

    async fn try_piece(&mut self, mut side: SideChannel) -> io::Result<()> {
        let _call = CALLS.acquire().await.expect("the semaphore is never closed");
        let available = self.spooled + self.ending.len() as u64;
        let mut data =
            self.read(self.stored, self.in_doubt.unwrap_or(available.min(self.stored + PIECE))).await?;
        // Readers may decode each piece alone. Only a spool cut by a full disk ends in half a character.
        match whole_characters(&data) {
            0 => {}
            whole => data.truncate(whole),
        }
        let end = *self.in_doubt.insert(self.stored + data.len() as u64);
        let piece = LogPiece { token: self.token.clone(), offset: self.stored, data };
        let request = AppendLogsRequest { session: side.session.to_vec(), pieces: vec![piece] };
        let answer = timeout(Duration::from_secs(60), side.client.append_logs(request)).await?;
        answer.map_err(|status| io::Error::other(link::describe(&status)))?;
        (self.stored, self.in_doubt) = (end, None);
        Ok(())
    }

    async fn read(&self, start: u64, end: u64) -> io::Result<Vec<u8>> {
        let in_head = |offset: u64| self.head.len().min(offset as usize);
        let mut bytes = self.head[in_head(start)..in_head(end)].to_vec();
        let from_head = bytes.len();
        bytes.resize((end.min(self.spooled) - start.min(self.spooled)) as usize, 0);
        if bytes.len() > from_head {
            let (spool, offset) = (self.spool.clone(), start - in_head(start) as u64);
            let read = move || spool.read_exact_at(&mut bytes[from_head..], offset).map(|()| bytes);
            bytes = tokio::task::spawn_blocking(read).await??;
        }
        let in_ending = |offset: u64| offset.saturating_sub(self.spooled) as usize;
        bytes.extend_from_slice(&self.ending[in_ending(start)..in_ending(end)]);
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::{future::ready, io::Write, net::TcpListener};

    use super::*;
    use crate::{config::Config, link::Gateways};

    /// Finishes a log, without waiting for a gateway that never answers.
    async fn finish(spooled: &str, ending: &str) -> (u64, String) {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = Config::new(vec![format!("http://{}", silent.local_addr().unwrap())], "token".into());
        let side = watch::Sender::new(SideChannel {
            client: Gateways::new(&config).unwrap().client(0),
            session: [0; 16],
        });
        let mut spool = tempfile::tempfile().unwrap();
        spool.write_all(spooled.as_bytes()).unwrap();
        let shipper = LogShipper::new(vec![1], side.subscribe(), Arc::new(spool));
        let (offset, tail) = shipper.finish(ending.into(), || ready(())).await;
        (offset, String::from_utf8(tail).unwrap())
    }

    #[tokio::test]
    async fn a_short_log_travels_whole_in_the_report() {
        let head = "x".repeat(MAX_LOG_TAIL_BYTES - 3);
        assert_eq!(finish(&head, "end").await, (0, format!("{head}end")));
    }

    #[tokio::test]
    async fn an_undelivered_log_keeps_its_end_and_counts_the_rest() {
        for ending in ["a", "ab", "abc"] {
            let (offset, tail) = finish(&"汉".repeat(10_000), ending).await;
            let (marker, kept) = tail.split_once("]\n").unwrap();
            let cut = 30_000 + ending.len() - kept.len();
            assert!(marker.contains(&format!(" {cut} bytes cut")), "{marker}");
            assert_eq!(offset as usize + tail.len(), 30_000 + ending.len());
            assert!(tail.len() <= MAX_LOG_TAIL_BYTES && kept.ends_with(ending));
        }
    }
}
