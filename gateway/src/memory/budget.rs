//! The budget as connections and requests share it: under a lock, and on the real clock.

use std::{convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::accounting::{Change, Id, Ledger, Need};

pub(crate) const BUDGET_BYTES: usize = 384 << 20;
/// Until then it waits for room to come free, and cuts off only those who have stalled.
const URGENT_AFTER: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(50);
const SWEEP_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("the gateway has no memory to spare for this now")]
pub(crate) struct Exhausted;

impl From<Exhausted> for porpoise_engine::Error {
    fn from(full: Exhausted) -> Self {
        porpoise_store::Error::Unavailable(full.to_string()).into()
    }
}

/// Ends the task that serves a holder, which with HTTP/2 leaves the connection's other requests alone.
#[derive(Clone)]
pub(crate) struct Abort {
    /// It is also cancelled when that task ends by itself.
    pub task: CancellationToken,
    pub connection: CancellationToken,
}

impl Abort {
    /// What outlasts its task is in the connection's buffers.
    fn apply(self) {
        if self.task.is_cancelled() { self.connection.cancel() } else { self.task.cancel() }
    }
}

pub(crate) struct Budget(Mutex<Ledger<Abort>>);

impl Default for Budget {
    fn default() -> Self {
        Self(Mutex::new(Ledger::new(BUDGET_BYTES)))
    }
}

impl Budget {
    fn with<T>(&self, act: impl FnOnce(&mut Ledger<Abort>, Instant) -> T) -> T {
        let mut ledger = self.0.lock();
        let (result, to_cut) = (act(&mut ledger, Instant::now()), std::mem::take(&mut ledger.to_cut));
        drop(ledger);
        to_cut.into_iter().for_each(Abort::apply);
        result
    }

    /// For a new connection, or a new request on `connection`.
    pub(crate) fn enter(self: &Arc<Self>, connection: Option<Id>, bytes: usize, cut: Abort) -> Account {
        let id = self.with(|ledger, now| ledger.open(connection, bytes, cut, now));
        Account { room: self.clone(), id, connection }
    }

    /// Enforces the limits on time.
    pub(crate) async fn sweep(&self) -> Infallible {
        loop {
            sleep(SWEEP_EVERY).await;
            self.with(Ledger::sweep);
        }
    }
}

/// Dropping it gives back all that it has taken.
pub(crate) struct Account {
    room: Arc<Budget>,
    id: Id,
    pub(super) connection: Option<Id>,
}

impl Account {
    pub(crate) fn request(&self, bytes: usize, cut: Abort) -> Self {
        self.room.enter(Some(self.id), bytes, cut)
    }

    /// Counts bytes that are in memory already.
    pub(crate) fn force(&self, bytes: usize) {
        self.room.with(|ledger, now| ledger.force(self.id, bytes, now));
    }

    pub(crate) fn change(&self, change: Change) {
        self.room.with(|ledger, now| ledger.change(self.id, change, now));
    }

    pub(super) async fn take(&self, bytes: usize, limit: usize, patience: Duration) -> Result<(), Exhausted> {
        let mut waited = Duration::ZERO;
        loop {
            let need = Need { bytes, limit, is_urgent: waited >= URGENT_AFTER };
            if self.room.with(|ledger, now| ledger.take(self.id, need, now)) {
                return Ok(());
            } else if waited >= patience {
                return Err(Exhausted);
            }
            sleep(LOOK_EVERY).await;
            waited += LOOK_EVERY;
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.room.with(|ledger, now| ledger.close(self.id, now));
    }
}
