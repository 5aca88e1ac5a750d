//! Reserving memory for the request that the current task serves.

use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream};
use porpoise_schema::Digest;

use super::accounting::Change;
use super::budget::{Account, Exhausted};

/// How much of the budget may be in use after a reservation, and when a wait begins. The rest is for small
/// requests, which are never refused.
const LIMIT_FOR_LARGE: usize = 320 << 20;
const LIMIT_FOR_WAITS: usize = 256 << 20;
/// A reservation of no more than this is covered by what every request is taken to cost.
const UNCOUNTED_BYTES: usize = 4 << 10;
/// One of no more than this is counted, and never refused.
const SMALL_BYTES: usize = 256 << 10;
/// How long a request waits for memory, which is long enough for those who have just stalled to be seen as that.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// The same once its response has begun, and can no longer be a refusal.
const MAX_WAIT_MIDWAY: Duration = Duration::from_secs(60);

tokio::task_local! {
    /// The request that is being served. There is none in a simulation, where nothing is counted.
    pub(crate) static REQUEST: Arc<Account>;
}

/// Memory that the current request has taken, until this is dropped.
#[derive(Default)]
#[must_use]
pub(crate) struct Reservation(Option<(Arc<Account>, usize)>);

impl Reservation {
    /// Leaves it with the request until that ends.
    pub(crate) fn keep(mut self) {
        self.0 = None;
    }

    /// Makes it this much in all, if that is more.
    pub(crate) async fn grow_to(&mut self, bytes: usize) -> Result<(), Exhausted> {
        self.grow_within(bytes, MAX_WAIT).await
    }

    async fn grow_within(&mut self, bytes: usize, timeout: Duration) -> Result<(), Exhausted> {
        let held = self.0.as_ref().map_or(0, |(_, held)| *held);
        if bytes > held.max(UNCOUNTED_BYTES)
            && let Ok(account) = REQUEST.try_get()
        {
            if bytes <= SMALL_BYTES {
                account.force(bytes - held);
            } else {
                account.take(bytes - held, LIMIT_FOR_LARGE, timeout).await?;
            }
            self.0 = Some((account, bytes));
        }
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some((account, bytes)) = &self.0 {
            account.change(Change::Released(*bytes));
        }
    }
}

pub(crate) async fn reserve(bytes: usize) -> Result<Reservation, Exhausted> {
    let mut reserved = Reservation::default();
    reserved.grow_to(bytes).await.map(|()| reserved)
}

/// For work that has gone too far to be refused lightly.
pub(crate) async fn reserve_midway(bytes: usize) -> Result<Reservation, Exhausted> {
    let mut reserved = Reservation::default();
    reserved.grow_within(bytes, MAX_WAIT_MIDWAY).await.map(|()| reserved)
}

/// Lets the current request stay for long.
pub(crate) async fn admit_wait() -> Result<(), Exhausted> {
    let Ok(account) = REQUEST.try_get() else { return Ok(()) };
    account.take(0, LIMIT_FOR_WAITS, MAX_WAIT).await
}

/// Counts bytes that are in memory already, until the current request ends.
pub(crate) fn count(bytes: usize) {
    if bytes > UNCOUNTED_BYTES {
        let _ = REQUEST.try_with(|account| account.force(bytes));
    }
}

/// Moves the current request and its connection from the anonymous share of the budget to this owner's.
pub(crate) fn attribute(owner: Digest) {
    let _ = REQUEST.try_with(|account| account.change(Change::Authenticated(owner)));
}

/// A unique id of the current request's connection.
pub(crate) fn connection() -> u64 {
    REQUEST.try_with(|account| account.connection).ok().flatten().unwrap_or_default()
}

/// Reads each of `parts`, which takes up to `bytes`, only when there is memory for it. Fails if there is none now.
pub(crate) async fn paced<T, E: From<Exhausted>>(
    parts: impl Stream<Item = Result<T, E>>,
    bytes: usize,
) -> Result<impl Stream<Item = Result<T, E>>, Exhausted> {
    let first = Some(reserve(bytes).await?);
    Ok(stream::try_unfold((Box::pin(parts), first), move |(mut parts, first)| async move {
        let _reserved = match first {
            Some(reserved) => reserved,
            None => reserve_midway(bytes).await?,
        };
        Ok(parts.next().await.transpose()?.map(|part| (part, (parts, None))))
    }))
}
