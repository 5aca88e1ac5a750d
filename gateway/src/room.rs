//! The memory that a gateway sets aside for its clients.
//!
//! Every connection and every request is a [`Hold`] on it. The listener counts their buffers and the answers that
//! wait for a reader; code that needs more for a request calls [`reserve`] first. When the room is full, the
//! `ledger` decides who is cut off, or the newcomer is refused.

mod ledger;

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::{Stream, StreamExt, stream};
use porpoise_schema::Digest;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub(crate) use self::ledger::Change;
use self::ledger::{Id, Ledger, Need};

pub(crate) const ROOM_BYTES: usize = 384 << 20;
/// How full the room may be after a reservation, and when a wait begins. The rest is for small requests, which are
/// never refused.
const FOR_LARGE: usize = 320 << 20;
const FOR_WAITS: usize = 256 << 20;
/// A reservation of no more than this is covered by what every request is taken to cost.
const TRIFLE_BYTES: usize = 4 << 10;
/// One of no more than this is counted, and never refused.
const SMALL_BYTES: usize = 256 << 10;
/// How long a request waits for room, which is long enough for those who have just stalled to be seen as that.
const PATIENCE: Duration = Duration::from_secs(2);
/// The same once its answer has begun, and can no longer be a refusal.
const PATIENCE_MIDWAY: Duration = Duration::from_secs(60);
/// Until then it waits for room to come free, and cuts off only those who have stalled.
const URGENT_AFTER: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(50);
const SWEEP_EVERY: Duration = Duration::from_secs(1);

tokio::task_local! {
    /// The request that is being served. There is none in a simulation, where nothing is counted.
    pub(crate) static REQUEST: Arc<Hold>;
}

#[derive(Debug, thiserror::Error)]
#[error("the gateway has no memory to spare for this now")]
pub(crate) struct Full;

impl From<Full> for porpoise_engine::Error {
    fn from(full: Full) -> Self {
        porpoise_store::Error::Unavailable(full.to_string()).into()
    }
}

/// Ends the task that serves a holder, which with HTTP/2 leaves the connection's other requests alone.
#[derive(Clone)]
pub(crate) struct Cut {
    /// It is also cancelled when that task ends by itself.
    pub task: CancellationToken,
    pub connection: CancellationToken,
}

impl Cut {
    /// What outlasts its task is in the connection's buffers.
    fn apply(self) {
        if self.task.is_cancelled() { self.connection.cancel() } else { self.task.cancel() }
    }
}

pub(crate) struct Room(Mutex<Ledger<Cut>>);

impl Default for Room {
    fn default() -> Self {
        Self(Mutex::new(Ledger::new(ROOM_BYTES)))
    }
}

impl Room {
    fn with<T>(&self, act: impl FnOnce(&mut Ledger<Cut>, Instant) -> T) -> T {
        let mut ledger = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (result, to_cut) = (act(&mut ledger, Instant::now()), std::mem::take(&mut ledger.to_cut));
        drop(ledger);
        to_cut.into_iter().for_each(Cut::apply);
        result
    }

    /// For a new connection, or a new request on `connection`.
    pub(crate) fn enter(self: &Arc<Self>, connection: Option<Id>, bytes: usize, cut: Cut) -> Hold {
        let id = self.with(|ledger, now| ledger.open(connection, bytes, cut, now));
        Hold { room: self.clone(), id, connection }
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
pub(crate) struct Hold {
    room: Arc<Room>,
    id: Id,
    connection: Option<Id>,
}

impl Hold {
    pub(crate) fn request(&self, bytes: usize, cut: Cut) -> Self {
        self.room.enter(Some(self.id), bytes, cut)
    }

    /// Counts bytes that are in memory already.
    pub(crate) fn force(&self, bytes: usize) {
        self.room.with(|ledger, now| ledger.force(self.id, bytes, now));
    }

    pub(crate) fn change(&self, change: Change) {
        self.room.with(|ledger, now| ledger.change(self.id, change, now));
    }

    async fn take(&self, bytes: usize, limit: usize, patience: Duration) -> Result<(), Full> {
        let mut waited = Duration::ZERO;
        loop {
            let need = Need { bytes, limit, is_urgent: waited >= URGENT_AFTER };
            if self.room.with(|ledger, now| ledger.take(self.id, need, now)) {
                return Ok(());
            } else if waited >= patience {
                return Err(Full);
            }
            sleep(LOOK_EVERY).await;
            waited += LOOK_EVERY;
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.room.with(|ledger, now| ledger.close(self.id, now));
    }
}

/// Room that the current request has taken, until this is dropped.
#[derive(Default)]
#[must_use]
pub(crate) struct Reserved(Option<(Arc<Hold>, usize)>);

impl Reserved {
    /// Leaves it with the request until that ends.
    pub(crate) fn keep(mut self) {
        self.0 = None;
    }

    /// Makes it this much in all, if that is more.
    pub(crate) async fn grow_to(&mut self, bytes: usize) -> Result<(), Full> {
        self.grow_within(bytes, PATIENCE).await
    }

    async fn grow_within(&mut self, bytes: usize, patience: Duration) -> Result<(), Full> {
        let held = self.0.as_ref().map_or(0, |(_, held)| *held);
        if bytes > held.max(TRIFLE_BYTES)
            && let Ok(hold) = REQUEST.try_get()
        {
            if bytes <= SMALL_BYTES {
                hold.force(bytes - held);
            } else {
                hold.take(bytes - held, FOR_LARGE, patience).await?;
            }
            self.0 = Some((hold, bytes));
        }
        Ok(())
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        if let Some((hold, bytes)) = &self.0 {
            hold.change(Change::Released(*bytes));
        }
    }
}

pub(crate) async fn reserve(bytes: usize) -> Result<Reserved, Full> {
    let mut reserved = Reserved::default();
    reserved.grow_to(bytes).await.map(|()| reserved)
}

/// For work that has gone too far to be refused lightly.
pub(crate) async fn reserve_midway(bytes: usize) -> Result<Reserved, Full> {
    let mut reserved = Reserved::default();
    reserved.grow_within(bytes, PATIENCE_MIDWAY).await.map(|()| reserved)
}

/// Lets the current request stay for long.
pub(crate) async fn admit_wait() -> Result<(), Full> {
    let Ok(hold) = REQUEST.try_get() else { return Ok(()) };
    hold.take(0, FOR_WAITS, PATIENCE).await
}

/// Counts bytes that are in memory already, until the current request ends.
pub(crate) fn count(bytes: usize) {
    if bytes > TRIFLE_BYTES {
        let _ = REQUEST.try_with(|hold| hold.force(bytes));
    }
}

/// Moves the current request and its connection from the strangers' share of the room to this party's.
pub(crate) fn attribute(party: Digest) {
    let _ = REQUEST.try_with(|hold| hold.change(Change::Known(party)));
}

/// Tells the current request's connection from every other.
pub(crate) fn connection() -> u64 {
    REQUEST.try_with(|hold| hold.connection).ok().flatten().unwrap_or_default()
}

/// Reads each of `parts`, which takes up to `bytes`, only when there is room for it. Fails if there is none now.
pub(crate) async fn paced<T, E: From<Full>>(
    parts: impl Stream<Item = Result<T, E>>,
    bytes: usize,
) -> Result<impl Stream<Item = Result<T, E>>, Full> {
    let first = Some(reserve(bytes).await?);
    Ok(stream::try_unfold((Box::pin(parts), first), move |(mut parts, first)| async move {
        let _room = match first {
            Some(room) => room,
            None => reserve_midway(bytes).await?,
        };
        Ok(parts.next().await.transpose()?.map(|part| (part, (parts, None))))
    }))
}
