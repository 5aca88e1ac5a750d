//! Workers' sessions: attaching, renewing and ending them.

use std::time::Duration;

use futures::FutureExt;
use porpoise_schema::{
    AttemptId, SessionId, keys,
    record::{End, Held, Lease, Outcome, Status, Worker},
    units::format_duration,
};
use porpoise_store::{Direction, Transaction, key_after};
use prost::Message;

use crate::{
    Engine, Error, Now,
    error::{damaged, decode_optional},
    step::Step,
};

const PAGE: usize = 256;

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    /// Its count of renewals has stood at `beats` for a lease. One renewed since then is spared.
    Silent { beats: u64 },
    /// Its process is known to be gone.
    Dead,
    /// It has said goodbye, so all that it started has been recorded.
    Left,
}

impl Engine {
    /// Registers `worker`, or moves its session to the stream that `worker.epoch` names. That renews
    /// its lease, and from then on no other stream can claim for it.
    pub async fn attach(&self, session: SessionId, worker: &Worker, resume: bool) -> Result<(), Error> {
        self.store
            .transact(|tx| async move {
                let (earlier, lease) = tokio::join!(read_worker(&tx, session), read_lease(&tx, session));
                let mut worker = worker.clone();
                let is_own = |earlier: &Worker| {
                    earlier.owner == worker.owner
                        && (earlier.token.is_empty() || earlier.token == worker.token)
                };
                match earlier? {
                    // A worker whose welcome was lost can make a session that has ended a second time.
                    // Were its count to start where the first one stood, it would look long silent.
                    None if !resume => worker.beats = worker.epoch,
                    Some(earlier) if !earlier.ended && is_own(&earlier) => {
                        (worker.beats, worker.started_at) =
                            (earlier.beats.wrapping_add(1), earlier.started_at);
                    }
                    _ => return Err(Error::SessionEnded),
                }
                tx.set(keys::worker(session), worker.encode_to_vec());
                tx.set(keys::lease(session), Lease { epoch: Some(worker.epoch), ..lease? }.encode_to_vec());
                tx.add(keys::session_signal(session), 1);
                tx.add(keys::worker_signal(), 1);
                Ok(())
            })
            .await
    }

    /// Renews a session's lease, unless it has ended or moved.
    pub async fn renew(&self, session: SessionId, epoch: u64, status: &Status) -> Result<(), Error> {
        self.store
            .transact(|tx| async move {
                let mut worker = current(read_worker(&tx, session).await?, epoch)?;
                (worker.beats, worker.status) = (worker.beats.wrapping_add(1), status.clone());
                tx.set(keys::worker(session), worker.encode_to_vec());
                Ok(())
            })
            .await
    }

    /// The attempts of a session that is still on the stream of `epoch`.
    pub async fn holdings(&self, session: SessionId, epoch: u64) -> Result<Vec<(AttemptId, Held)>, Error> {
        self.store
            .transact(|tx| async move {
                let (worker, attempts) =
                    tokio::join!(read_worker(&tx, session), read_held(&tx, session, usize::MAX));
                current(worker?, epoch)?;
                attempts
            })
            .await
    }

    pub async fn session(&self, session: SessionId) -> Result<Option<Worker>, Error> {
        self.store.transact(|tx| async move { read_worker(&tx, session).await }).await
    }

    /// Every session that is stored, those that are ending included.
    pub async fn sessions(&self) -> Result<Vec<(SessionId, Worker)>, Error> {
        self.store.transact(|tx| async move { read_workers(&tx, None, usize::MAX).await }).await
    }

    /// Ends a session and releases what it holds. Returns whether the session is gone.
    ///
    /// It takes several transactions for a large worker. If they are cut short, the session cannot be
    /// renewed, so it is found and ended again.
    pub async fn end_session(&self, session: SessionId, why: Ending, now: Now) -> Result<bool, Error> {
        loop {
            if let Some(gone) =
                self.step(now, &(), |step, ()| end_page(step, session, why, now).boxed()).await?
            {
                return Ok(gone);
            }
        }
    }
}

/// `None` if there is another page to do.
async fn end_page(
    step: &mut Step<'_>,
    session: SessionId,
    why: Ending,
    now: Now,
) -> Result<Option<bool>, Error> {
    let tx = step.tx;
    let Some(worker) = read_worker(tx, session).await? else { return Ok(Some(true)) };
    if !worker.ended && matches!(why, Ending::Silent { beats } if beats != worker.beats) {
        return Ok(Some(false));
    }
    // Writing the lease fences every claim for the session, and reading it sees every earlier one.
    let lease = read_lease(tx, session).await?;
    tx.set(keys::lease(session), Lease { epoch: None, ..lease }.encode_to_vec());
    step.fetch_leases([session].into()).await?;

    let held = read_held(tx, session, PAGE).await?;
    let (outcome, cause) = match why {
        Ending::Silent { .. } => {
            let lease = format_duration(Duration::from_millis(worker.lease_ms));
            (Outcome::Lost, format!("did not renew its lease of {lease}"))
        }
        Ending::Dead => (Outcome::Lost, "went down with its server".into()),
        Ending::Left => (Outcome::Returned, "left before it started the task".into()),
    };
    let reason = format!("worker {} {cause}", worker.name);
    for &(attempt, _) in &held {
        let end = End { outcome: outcome.into(), reason: reason.clone(), at: now.wall, ..End::default() };
        step.finish(session, attempt, end);
    }
    step.work().await?;
    // Now, or it would bring back a lease that is cleared below.
    step.write_leases();

    if held.len() == PAGE {
        tx.set(keys::worker(session), Worker { ended: true, ..worker }.encode_to_vec());
        return Ok(None);
    }
    for key in [keys::worker(session), keys::lease(session), keys::session_signal(session)] {
        tx.clear(key);
    }
    Ok(Some(true))
}

fn current(worker: Option<Worker>, epoch: u64) -> Result<Worker, Error> {
    match worker.filter(|worker| !worker.ended) {
        None => Err(Error::SessionEnded),
        Some(worker) if worker.epoch != epoch => Err(Error::SessionMoved),
        Some(worker) => Ok(worker),
    }
}

/// A damaged record reads as a session that is ending, so its attempts are released.
fn decode_worker(bytes: &[u8]) -> Worker {
    Worker::decode(bytes).unwrap_or_else(|_| Worker { ended: true, ..Worker::default() })
}

pub(crate) async fn read_worker(tx: &Transaction, session: SessionId) -> Result<Option<Worker>, Error> {
    Ok(tx.get(&keys::worker(session)).await?.as_deref().map(decode_worker))
}

pub(crate) async fn read_workers(
    tx: &Transaction,
    after: Option<SessionId>,
    limit: usize,
) -> Result<Vec<(SessionId, Worker)>, Error> {
    let all = keys::workers();
    let range = after.map_or(all.start, |session| key_after(&keys::worker(session)))..all.end;
    let pairs = tx.snapshot_range(range, limit, Direction::Forward).await?;
    let parse = |(key, value): &(Vec<u8>, Vec<u8>)| {
        Ok((keys::parse_worker(key).ok_or_else(|| damaged("a worker's key"))?, decode_worker(value)))
    };
    pairs.iter().map(parse).collect()
}

async fn read_lease(tx: &Transaction, session: SessionId) -> Result<Lease, Error> {
    Ok(decode_optional(tx.get(&keys::lease(session)).await?).ok().flatten().unwrap_or_default())
}

pub(crate) async fn read_held(
    tx: &Transaction,
    session: SessionId,
    limit: usize,
) -> Result<Vec<(AttemptId, Held)>, Error> {
    let pairs = tx.snapshot_range(keys::all_held(session), limit, Direction::Forward).await?;
    let parse = |(key, value): &(Vec<u8>, Vec<u8>)| {
        let attempt = keys::parse_held(key).ok_or_else(|| damaged("a held attempt's key"))?;
        Ok((attempt, Held::decode(&**value).unwrap_or_default()))
    };
    pairs.iter().map(parse).collect()
}
