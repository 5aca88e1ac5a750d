//! Workers' sessions: attaching, renewing and ending them.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::FutureExt;
use porpoise_schema::record::{Alert, Drain, End, Held, Lease, Outcome, Status, Worker};
use porpoise_schema::{
    ALL_PROJECTS, AlertEvent, AttemptId, Project, SessionId, keys, units::format_duration,
};
use prost::Message;

use crate::error::{Error, Result};
use crate::rules::shards::{Claimants, Shards};
use crate::scheduler::{self, Scheduler, SchedulerTx};
use crate::storage::{self, Db, alerts::Raised};
use crate::time::Now;

/// How many of a session's attempts one transaction releases.
const RELEASED_AT_ONCE: usize = 256;

/// Why a session ends.
#[derive(Clone, Copy, Debug)]
pub enum SessionEnd {
    /// Its count of renewals has stood at `beats` for a lease. One renewed since then is spared.
    Silent { beats: u64 },
    /// Its process is known to be gone.
    Dead,
    /// It has said goodbye, so all that it started has been recorded.
    Left,
}

pub struct Sessions {
    pub(crate) db: Db,
    pub(crate) scheduler: Arc<Scheduler>,
}

impl Sessions {
    /// Registers `worker`, or moves its session to the stream that `worker.epoch` names. That renews
    /// its lease, and from then on no other stream can claim for it.
    pub async fn attach(&self, session: SessionId, worker: &Worker, resume: bool) -> Result<()> {
        let done = self.db.transact(|tx| async move {
            let drain_key = keys::drain(&worker.name);
            let (earlier, lease, drain) = tokio::join!(
                storage::sessions::read_worker(&tx, session),
                storage::sessions::read_lease(&tx, session),
                tx.get(&drain_key)
            );
            let drain = drain?.map(|stored| Drain::decode(&*stored).unwrap_or_default());
            let mut worker = Worker { drain, ..worker.clone() };
            let is_own = |earlier: &Worker| {
                earlier.owner == worker.owner && (earlier.token.is_empty() || earlier.token == worker.token)
            };
            match earlier? {
                // A worker whose welcome was lost can make a session that has ended a second time.
                // Were its count to start where the first one stood, it would look long silent.
                None if !resume => worker.beats = worker.epoch,
                Some(earlier) if !earlier.ended && is_own(&earlier) => {
                    (worker.beats, worker.started_at) = (earlier.beats.wrapping_add(1), earlier.started_at);
                }
                _ => return Err(Error::SessionEnded),
            }
            tx.set(keys::worker(session), worker.encode_to_vec());
            storage::sessions::write_lease(
                &tx,
                session,
                Lease { epoch: Some(worker.epoch), is_drained: worker.drain.is_some(), ..lease? },
            );
            tx.add(keys::session_signal(session), 1);
            tx.add(keys::worker_signal(), 1);
            Ok(())
        });
        done.await
    }

    /// Renews a session's lease, unless it has ended or moved.
    pub async fn renew(&self, session: SessionId, epoch: u64, status: &Status) -> Result<()> {
        let done = self.db.transact(|tx| async move {
            let mut worker = current(storage::sessions::read_worker(&tx, session).await?, epoch)?;
            (worker.beats, worker.status) = (worker.beats.wrapping_add(1), status.clone());
            tx.set(keys::worker(session), worker.encode_to_vec());
            Ok(())
        });
        done.await
    }

    /// Shows other gateways that the one which has this session on the stream of `epoch` is alive.
    pub async fn greet(&self, session: SessionId, epoch: u64) -> Result<()> {
        let done = self.db.transact(|tx| async move {
            if let Ok(mut worker) = current(storage::sessions::read_worker(&tx, session).await?, epoch) {
                worker.greetings += 1;
                tx.set(keys::worker(session), worker.encode_to_vec());
                tx.add(keys::worker_signal(), 1);
            }
            Ok(())
        });
        done.await
    }

    /// The attempts of a session that is still on the stream of `epoch`.
    pub async fn held(&self, session: SessionId, epoch: u64) -> Result<Vec<(AttemptId, Held)>> {
        let done = self.db.transact(|tx| async move {
            let (worker, attempts) = tokio::join!(
                storage::sessions::read_worker(&tx, session),
                storage::sessions::read_held(&tx, session, usize::MAX)
            );
            current(worker?, epoch)?;
            attempts
        });
        done.await
    }

    pub async fn holds(&self, session: SessionId, attempt: AttemptId) -> Result<bool> {
        Ok(self.db.get(&keys::held(session, attempt)).await?.is_some())
    }

    pub async fn get(&self, session: SessionId) -> Result<Option<Worker>> {
        self.db.transact(|tx| async move { storage::sessions::read_worker(&tx, session).await }).await
    }

    /// Every session that is stored, those that are ending included.
    pub async fn all(&self) -> Result<Vec<(SessionId, Worker)>> {
        self.db
            .transact(|tx| async move { storage::sessions::read_workers(&tx, None, usize::MAX).await })
            .await
    }

    /// A gateway's picture of who claims from which shard. It reads nothing unless another gateway has workers.
    pub async fn shards(&self, own: u32, mut alive: Vec<Worker>) -> Result<Shards> {
        alive.iter_mut().filter(|it| it.drain.is_some()).for_each(|it| it.status.capacity = 0);
        let is_alone = alive.iter().all(|worker| worker.shard == own);
        let groups =
            &BTreeSet::from_iter(alive.iter().filter(|_| !is_alone).flat_map(|it| it.groups.clone()));
        let read = |tx| async move { storage::shares::read_claimants(&tx, groups).await };
        let claimants = if groups.is_empty() { Claimants::new() } else { self.db.transact(read).await? };
        Ok(Shards::new(own, alive).with_claimants(claimants))
    }

    /// Ends a session and releases what it holds. Returns whether the session is gone.
    ///
    /// It takes several transactions for a large worker. If they are cut short, the session cannot be
    /// renewed, so it is found and ended again.
    pub async fn end(&self, session: SessionId, why: SessionEnd, now: Now) -> Result<bool> {
        loop {
            if let Some(gone) =
                self.scheduler.transact(now, &(), |stx, ()| end_page(stx, session, why).boxed()).await?
            {
                return Ok(gone);
            }
        }
    }
}

/// `None` if there is another page to do.
async fn end_page(stx: &mut SchedulerTx<'_>, session: SessionId, why: SessionEnd) -> Result<Option<bool>> {
    let (tx, now) = (stx.tx, stx.now);
    let Some(worker) = storage::sessions::read_worker(tx, session).await? else { return Ok(Some(true)) };
    if !worker.ended && matches!(why, SessionEnd::Silent { beats } if beats != worker.beats) {
        return Ok(Some(false));
    }
    // Writing the lease fences every claim for the session, and reading it sees every earlier one.
    let lease = storage::sessions::read_lease(tx, session).await?;
    storage::sessions::write_lease(tx, session, Lease { epoch: None, ..lease });
    stx.leases.fetch([session].into()).await?;

    let held = storage::sessions::read_held(tx, session, RELEASED_AT_ONCE).await?;
    let (outcome, cause) = match why {
        SessionEnd::Silent { .. } => {
            let lease = format_duration(Duration::from_millis(worker.lease_ms));
            (Outcome::Lost, format!("did not renew its lease of {lease}"))
        }
        SessionEnd::Dead => (Outcome::Lost, "went down with its server".into()),
        SessionEnd::Left => (Outcome::Returned, "left before it started the task".into()),
    };
    let reason = format!("worker {} {cause}", worker.name);
    // A server that was idle when it went down is back by now, and has lost nothing.
    if !worker.ended
        && (matches!(why, SessionEnd::Silent { .. }) || outcome == Outcome::Lost && !held.is_empty())
    {
        raise_loss(stx, &worker, &held, format!("it {cause}, with {} of its slots in use", lease.held));
    }
    for (attempt, held) in held.iter().cloned() {
        let end = End { outcome: outcome.into(), reason: reason.clone(), at: now.wall, ..End::default() };
        stx.finish(session, attempt, held, end);
    }
    scheduler::work::run(stx).await?;
    // Now, or it would bring back a lease that is cleared below.
    stx.leases.write();

    if held.len() == RELEASED_AT_ONCE {
        tx.set(keys::worker(session), Worker { ended: true, ..worker }.encode_to_vec());
        return Ok(None);
    }
    for key in [keys::worker(session), keys::lease(session), keys::session_signal(session)] {
        tx.clear(key);
    }
    Ok(Some(true))
}

/// In `default`, in the projects that its token names, and in those whose tasks it had.
fn raise_loss(stx: &mut SchedulerTx, worker: &Worker, held: &[(AttemptId, Held)], reason: String) {
    let of_tasks = held.iter().filter_map(|(_, held)| Some(held.charge.as_ref()?.project.as_str()));
    let named = worker.projects.iter().map(String::as_str).filter(|name| *name != ALL_PROJECTS);
    let (event, at, worker) = (AlertEvent::WorkerLost.into(), stx.now.wall, Some(worker.name.clone()));
    let alert = Alert { event, at, reason, worker, ..Alert::default() };
    for project in
        BTreeSet::from_iter(named.chain(of_tasks).map(Project::from_stored).chain([Project::default()]))
    {
        stx.raised.push(Raised { project, alert: alert.clone(), tags: Vec::new() });
    }
}

fn current(worker: Option<Worker>, epoch: u64) -> Result<Worker> {
    match worker.filter(|worker| !worker.ended) {
        None => Err(Error::SessionEnded),
        Some(worker) if worker.epoch != epoch => Err(Error::SessionMoved),
        Some(worker) => Ok(worker),
    }
}
