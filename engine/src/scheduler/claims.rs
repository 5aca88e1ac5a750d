//! Handing queued tasks to the sessions that have free slots.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::try_join_all;
use porpoise_schema::record::{self, Held};
use porpoise_schema::{AttemptId, Project, SessionId, TaskState, keys::Ready};

use super::heads::{self, Heads, Queues};
use super::offers::{MAX_CLAIMS, Picked, Picks, confirm, correct, with_room};
use super::transaction::{SchedulerTx, attributed};
use super::{contest, tasks};
use crate::error::Result;
use crate::plan::Plan;
use crate::rules::{self, job::Job, offer::Offer, scope::Scope, shards::RemoteHeads, task::TaskEvent};

/// An attempt that now belongs to a session.
#[derive(Clone, Debug)]
pub struct Claim {
    pub session: SessionId,
    pub attempt: AttemptId,
    pub run: Arc<record::Run>,
    pub plan: Arc<Plan>,
}

/// Fills the free slots of `offers` with the best of the queue and of what this transaction has made ready.
/// Also says whether slots are left that another transaction may fill, and updates the remote `heads`.
pub(super) async fn claim(
    stx: &mut SchedulerTx<'_>,
    mut offers: Vec<Offer>,
    heads: &mut RemoteHeads,
) -> Result<(Vec<Claim>, bool)> {
    correct(stx, &mut offers);
    let Picks { picked, has_more } = if stx.shares.is_on().await? {
        Box::pin(contest::pick(stx, &mut offers, heads)).await?
    } else {
        pick_in_order(stx, &mut offers, heads).await?
    };
    let has_unseen_slots = correct(stx, &mut offers);
    let (mut claims, mut has_more) = (Vec::new(), has_more || has_unseen_slots || picked.len() == MAX_CLAIMS);

    let ranks = picked.iter().map(|picked| picked.ready.rank);
    let tasks: Vec<_> =
        ranks.filter(|rank| !stx.broken.contains_key(&rank.run)).map(|r| (r.run, r.task)).collect();
    stx.records.fetch(tasks.iter().map(|&(run, _)| run).collect(), tasks).await?;
    for picked in picked {
        let offer = &offers[picked.offer];
        match attributed(picked.ready.rank.run, async { take(stx, picked, offer) }).await? {
            Some(claim) => claims.push(claim),
            None => has_more = true,
        }
    }
    Ok((claims, has_more))
}

/// Where `default` is the only project, there is nothing to share out or to count.
async fn pick_in_order(
    stx: &mut SchedulerTx<'_>,
    offers: &mut [Offer],
    heads: &mut RemoteHeads,
) -> Result<Picks> {
    for offer in &mut *offers {
        if Scope::of(&offer.worker, |_| 0).refusal(&Project::default(), |_| false).is_some() {
            offer.capacity = 0;
        }
    }
    let (earlier, mut queues) = (std::mem::take(heads), stx.scheduler.hints.queues.lock().clone());
    'read: loop {
        let (stored, added) =
            (read_heads(stx, offers, &queues).await?, stx.queue.added.iter().cloned().collect());
        let candidates;
        (candidates, *heads) = stx.shards.eligible(&stored, added, &earlier, stx.now.steady, 1);
        loop {
            let (picks, reserved) =
                with_room(stx, offers, |room| rules::allot::allot(&candidates, offers, room, MAX_CLAIMS));
            let free = MAX_CLAIMS.min(offers.iter().map(|offer| offer.free() as usize).sum());
            if stx.scheduler.db.is_shared() && free > 0 {
                let is_own = |&(ready, _): &(usize, usize)| !heads.contains_key(&candidates[ready].queue);
                let is_self_sufficient = picks.len() == free && picks.iter().all(is_own);
                let has_read_too_little =
                    queues.is_self_sufficient && !is_self_sufficient && !heads.is_empty();
                let known =
                    stored.chunk_by(|a, b| a.queue == b.queue).map(|same| same[0].queue.clone()).collect();
                let seen = Arc::new(Queues { known, is_self_sufficient });
                stx.scheduler.hints.queues.lock().clone_from(&seen);
                if has_read_too_little {
                    queues = seen;
                    continue 'read;
                }
            }
            if confirm(stx, offers, picks.iter().map(|&(_, offer)| offer).collect(), &reserved).await? {
                let picked = picks.into_iter().map(|(ready, offer)| Picked {
                    ready: candidates[ready].clone(),
                    offer,
                    charge: None,
                    next_due: None,
                });
                return Ok(Picks { picked: picked.collect(), has_more: false });
            }
        }
    }
}

/// Enough of the head of each queue that `offers` serve to fill them, in key order.
async fn read_heads(stx: &SchedulerTx<'_>, offers: &[Offer], queues: &Queues) -> Result<Vec<Ready>> {
    let with_free_slots = offers.iter().filter(|offer| offer.free() > 0);
    let groups: BTreeSet<&str> =
        with_free_slots.flat_map(|offer| &offer.worker.groups).map(String::as_str).collect();
    let parts = groups.into_iter().flat_map(|group| {
        let serving = offers.iter().filter(|offer| offer.worker.groups.iter().any(|served| served == group));
        let free = serving.map(|offer| offer.free() as usize).sum::<usize>();
        queues.parts(group, free.min(MAX_CLAIMS), &stx.shards)
    });
    let reads = Vec::from_iter(parts.map(|part| heads::of_part(stx.tx, part)));
    Ok(Heads::from_iter(try_join_all(reads).await?).entries)
}

/// `None` if the entry turns out not to be runnable; it leaves the queue either way. The
/// conflict on the task's record is what keeps two gateways from both taking it.
fn take(stx: &mut SchedulerTx, picked: Picked, offer: &Offer) -> Result<Option<Claim>> {
    let Picked { ref ready, charge, next_due, .. } = picked;
    let (id, task) = (ready.rank.run, ready.rank.task);
    if stx.broken.contains_key(&id) {
        stx.tx.conflict_on(ready.key());
        stx.queue.remove(ready);
        stx.push(id, Job::Requeue { task });
        return Ok(None);
    }
    let (plan, run) = stx.records.plan_and_run(id);
    if stx.records.of(id).task(task).state() != TaskState::Queued {
        stx.queue.remove(ready);
        return Ok(None);
    }
    if let Some(event) = rules::task::interruption(&run, plan.task(task)) {
        return tasks::change(stx, id, task, event).map(|()| None);
    }
    let session = offer.session;
    tasks::change(stx, id, task, TaskEvent::Claimed { session, worker: &offer.worker.name })?;
    let number = stx.records.of(id).task(task).attempt_number();
    let attempt = AttemptId { run: id, task, number };
    charge.iter().for_each(|charge| stx.shares.hold(charge, next_due));
    stx.leases.hold(
        session,
        attempt,
        Held { cancelled: false, charge, demand: ready.queue.demand().if_any() },
    );
    stx.has_claimed = true;
    Ok(Some(Claim { session, attempt, run, plan }))
}
