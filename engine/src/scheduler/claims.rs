//! Handing queued tasks to the sessions that have free slots.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::try_join_all;
use porpoise_schema::keys::{self, Ready};
use porpoise_schema::{AttemptId, SessionId, TaskState, record};
use porpoise_store::{Direction, Transaction, key_after};

use super::tasks;
use super::transaction::{SchedulerTx, attributed};
use crate::error::{Result, damaged};
use crate::plan::Plan;
use crate::rules::{self, allot::Offer, job::Job, shards::RemoteHeads, task::TaskEvent};

/// The most claims in one transaction.
const MAX_CLAIMS: usize = 512;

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
    let stored = read_heads(stx, &offers).await?;
    let added = stx.queue.added.iter().cloned().collect();
    let (candidates, seen) = stx.shards.eligible(&stored, added, heads, stx.now.steady);
    *heads = seen;
    let picks = loop {
        // Only the leases of workers that get something are read, however many are idle.
        let picks = rules::allot::allot(&candidates, &offers, MAX_CLAIMS);
        stx.leases.fetch(picks.iter().map(|&(_, offer)| offers[offer].session).collect()).await?;
        if !correct(stx, &mut offers) {
            break picks;
        }
    };
    let (mut claims, mut has_more) = (Vec::new(), picks.len() == MAX_CLAIMS);

    let ranks = picks.iter().map(|&(ready, _)| candidates[ready].rank);
    let tasks: Vec<_> =
        ranks.filter(|rank| !stx.broken.contains_key(&rank.run)).map(|r| (r.run, r.task)).collect();
    stx.records.fetch(tasks.iter().map(|&(run, _)| run).collect(), tasks).await?;
    for (ready, offer) in picks {
        let ready = &candidates[ready];
        match attributed(ready.rank.run, async { take(stx, ready, &offers[offer]) }).await? {
            Some(claim) => claims.push(claim),
            None => has_more = true,
        }
    }
    Ok((claims, has_more))
}

/// Replaces what the gateway believes of its sessions by what their fetched leases say. Returns
/// whether anything changed.
fn correct(stx: &SchedulerTx, offers: &mut [Offer]) -> bool {
    let mut changed = false;
    for offer in offers {
        let Some(lease) = stx.leases.fetched.get(&offer.session) else { continue };
        let free = offer.free();
        match lease {
            Some(lease) if lease.epoch == Some(offer.epoch) => offer.held = lease.held,
            _ => offer.capacity = 0,
        }
        changed |= offer.free() != free;
    }
    changed
}

/// Enough of the head of each queue that `offers` serve to fill them, in key order.
async fn read_heads(stx: &SchedulerTx<'_>, offers: &[Offer]) -> Result<Vec<Ready>> {
    let with_free_slots = offers.iter().filter(|offer| offer.free() > 0);
    let groups: BTreeSet<&str> =
        with_free_slots.flat_map(|offer| &offer.worker.groups).map(String::as_str).collect();
    let reads = groups.into_iter().map(|group| {
        let serving = offers.iter().filter(|offer| offer.worker.groups.iter().any(|served| served == group));
        let free = serving.map(|offer| offer.free() as usize).sum::<usize>();
        group_heads(stx.tx, group, free.min(MAX_CLAIMS) + stx.shards.reach())
    });
    Ok(try_join_all(reads).await?.concat())
}

/// `None` if the entry turns out not to be runnable; it leaves the queue either way. The
/// conflict on the task's record is what keeps two gateways from both taking it.
fn take(stx: &mut SchedulerTx, ready: &Ready, offer: &Offer) -> Result<Option<Claim>> {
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
    stx.leases.hold(session, attempt);
    stx.has_claimed = true;
    Ok(Some(Claim { session, attempt, run, plan }))
}

/// At least the first `count` entries of each of a group's queues. It skips from one queue to the
/// next, so neither an empty queue nor a long one costs a read. These are snapshot reads: a claim
/// conflicts only on what it takes.
async fn group_heads(tx: &Transaction, group: &str, count: usize) -> Result<Vec<Ready>> {
    let (mut unread, mut entries) = (keys::ready(group), Vec::<Ready>::new());
    loop {
        let page = tx.snapshot_range(unread.clone(), count, Direction::Forward).await?;
        for (key, _) in &page {
            entries.push(Ready::parse(key).ok_or_else(|| damaged("a key in the queue"))?);
        }
        let (Some((key, _)), Some(last)) = (page.get(count - 1), entries.last()) else { return Ok(entries) };
        let has_enough = entries[entries.len() - count].queue == last.queue;
        unread.start = if has_enough { last.queue.range().end } else { key_after(key) };
    }
}
