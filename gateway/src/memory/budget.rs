//! The budget as connections and requests share it: under a lock, and on the real clock.

use std::{convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::accounting::{Accounting, Change, Demand, Id};

pub(crate) const BUDGET_BYTES: usize = 384 << 20;
/// Until then a reservation waits for memory to come free, and evicts only those who have stalled.
const URGENT_AFTER: Duration = Duration::from_millis(500);
const RETRY_EVERY: Duration = Duration::from_millis(50);
const SWEEP_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("the gateway has no memory to spare for this now")]
pub(crate) struct Exhausted;

impl From<Exhausted> for porpoise_engine::Error {
    fn from(exhausted: Exhausted) -> Self {
        porpoise_store::Error::Unavailable(exhausted.to_string()).into()
    }
}

/// Ends the task that serves an account, which with HTTP/2 leaves the connection's other requests alone.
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

pub(crate) struct Budget(Mutex<Accounting<Abort>>);

impl Default for Budget {
    fn default() -> Self {
        Self(Mutex::new(Accounting::new(BUDGET_BYTES)))
    }
}

impl Budget {
    fn with<T>(&self, act: impl FnOnce(&mut Accounting<Abort>, Instant) -> T) -> T {
        let mut accounting = self.0.lock();
        let result = act(&mut accounting, Instant::now());
        let to_abort = std::mem::take(&mut accounting.to_abort);
        drop(accounting);
        to_abort.into_iter().for_each(Abort::apply);
        result
    }

    /// For a new connection, or a new request on `connection`.
    pub(crate) fn open(self: &Arc<Self>, connection: Option<Id>, bytes: usize, abort: Abort) -> Account {
        let id = self.with(|accounting, now| accounting.open(connection, bytes, abort, now));
        Account { budget: self.clone(), id, connection }
    }

    /// Enforces the limits on time.
    pub(crate) async fn sweep(&self) -> Infallible {
        loop {
            sleep(SWEEP_EVERY).await;
            self.with(Accounting::sweep);
        }
    }
}

/// What one connection or request holds of the budget. Dropping it releases all of that.
pub(crate) struct Account {
    budget: Arc<Budget>,
    id: Id,
    pub(super) connection: Option<Id>,
}

impl Account {
    pub(crate) fn request(&self, bytes: usize, abort: Abort) -> Self {
        self.budget.open(Some(self.id), bytes, abort)
    }

    /// Counts bytes that are in memory already.
    pub(crate) fn force(&self, bytes: usize) {
        self.budget.with(|accounting, now| accounting.force(self.id, bytes, now));
    }

    pub(crate) fn change(&self, change: Change) {
        self.budget.with(|accounting, now| accounting.change(self.id, change, now));
    }

    pub(super) async fn take(&self, bytes: usize, limit: usize, timeout: Duration) -> Result<(), Exhausted> {
        let mut waited = Duration::ZERO;
        loop {
            let demand = Demand { bytes, limit, is_urgent: waited >= URGENT_AFTER };
            if self.budget.with(|accounting, now| accounting.take(self.id, demand, now)) {
                return Ok(());
            } else if waited >= timeout {
                return Err(Exhausted);
            }
            sleep(RETRY_EVERY).await;
            waited += RETRY_EVERY;
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.budget.with(|accounting, now| accounting.close(self.id, now));
    }
}
