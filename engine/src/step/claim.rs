//! Handing attempts to sessions, and taking them back.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use porpoise_schema::{
    AttemptId, SessionId, TaskState,
    keys::{self, Ready},
    record::{End, Held, Job, JobKind, Lease},
};
use porpoise_store::{Direction, Transaction, key_after};
use prost::Message;

use super::{Step, agenda::blaming, job};
use crate::{
    Batch, Claim, Dispatched, Error, Offer, Start,
    error::damaged,
    rules::{self, Event},
};

/// The most claims in one transaction.
const MAX_CLAIMS: usize = 512;

impl Step<'_> {
    pub(crate) async fn fetch_leases(&mut self, sessions: BTreeSet<SessionId>) -> Result<(), Error> {
        self.fetch_ahead(sessions, &[]).await
    }

    /// Reads the leases that are not here yet, and in the same round trip what `starts` will need. A damaged
    /// lease counts as ended.
    pub(crate) async fn fetch_ahead(
        &mut self,
        sessions: BTreeSet<SessionId>,
        starts: &[Start],
    ) -> Result<(), Error> {
        let missing: Vec<_> =
            sessions.into_iter().filter(|session| !self.leases.contains_key(session)).collect();
        let keys: Vec<_> = missing.iter().copied().map(keys::lease).collect();
        let workflows = starts.iter().map(|start| start.run.workflow.as_str()).collect();
        let (values, wanted) =
            tokio::join!(self.tx.snapshot_get_many(&keys), self.news.fetch(self.tx, workflows));
        wanted?;
        for ((session, key), value) in missing.into_iter().zip(keys).zip(values?) {
            self.tx.conflict_on(key);
            self.leases.insert(session, value.and_then(|bytes| Lease::decode(&*bytes).ok()));
        }
        Ok(())
    }

    fn count_held(&mut self, session: SessionId, change: i32) {
        if let Some(Some(lease)) = self.leases.get_mut(&session) {
            lease.held = lease.held.saturating_add_signed(change);
            self.recounted.insert(session);
        }
    }

    /// Writes each lease whose count has changed. The end of the step does so too.
    pub(crate) fn write_leases(&mut self) {
        for session in std::mem::take(&mut self.recounted) {
            self.leases[&session]
                .iter()
                .for_each(|lease| self.tx.set(keys::lease(session), lease.encode_to_vec()));
        }
    }

    /// Ends an attempt that `session` is known to hold. Its lease must have been fetched.
    pub(crate) fn finish(&mut self, session: SessionId, attempt: AttemptId, end: End) {
        let key = keys::held(session, attempt);
        self.tx.conflict_on(key.clone());
        self.tx.clear(key);
        self.count_held(session, -1);
        self.push(
            attempt.run,
            Job { end: Some(Box::new(end)), ..job(JobKind::Finish, attempt.task, attempt.number) },
        );
    }

    /// Fills the free slots of a batch's offers with the best of the queue and of what this step made ready.
    pub(crate) async fn claim(&mut self, batch: &Batch, outcome: &mut Dispatched) -> Result<(), Error> {
        let mut offers = batch.offers.clone();
        self.correct(&mut offers);
        let stored = self.heads(&offers).await?;
        let candidates;
        (candidates, outcome.sightings) = self.shards.eligible(
            &stored,
            self.fresh.iter().cloned().collect(),
            &batch.sightings,
            self.now.steady,
        );
        let picks = loop {
            // Only the leases of workers that get something are read, however many are idle.
            let picks = rules::allot(&candidates, &offers, MAX_CLAIMS);
            self.fetch_leases(picks.iter().map(|&(_, offer)| offers[offer].session).collect()).await?;
            if !self.correct(&mut offers) {
                break picks;
            }
        };
        outcome.more = picks.len() == MAX_CLAIMS;

        let ranks = picks.iter().map(|&(ready, _)| candidates[ready].rank);
        let tasks: Vec<_> =
            ranks.filter(|rank| !self.broken.contains_key(&rank.run)).map(|r| (r.run, r.task)).collect();
        self.fetch(tasks.iter().map(|&(run, _)| run).collect(), tasks).await?;
        for (ready, offer) in picks {
            let ready = &candidates[ready];
            match blaming(ready.rank.run, async { self.take(ready, &offers[offer]) }).await? {
                Some(claim) => outcome.claims.push(claim),
                None => outcome.more = true,
            }
        }
        outcome.leases = self.leases.clone();
        Ok(())
    }

    /// Replaces what the gateway believes of its sessions by what their fetched leases say. Returns
    /// whether anything changed.
    fn correct(&self, offers: &mut [Offer]) -> bool {
        let mut changed = false;
        for offer in offers {
            let Some(lease) = self.leases.get(&offer.session) else { continue };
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
    async fn heads(&self, offers: &[Offer]) -> Result<Vec<Ready>, Error> {
        let hungry = offers.iter().filter(|offer| offer.free() > 0);
        let groups: BTreeSet<&str> =
            hungry.flat_map(|offer| &offer.worker.groups).map(String::as_str).collect();
        let reads = groups.into_iter().map(|group| {
            let serving =
                offers.iter().filter(|offer| offer.worker.groups.iter().any(|served| served == group));
            heads(
                self.tx,
                group,
                serving.map(|offer| offer.free() as usize).sum::<usize>().min(MAX_CLAIMS)
                    + self.shards.reach(),
            )
        });
        Ok(try_join_all(reads).await?.concat())
    }

    /// `None` if the entry turns out not to be runnable; it leaves the queue either way. The
    /// conflict on the task's record is what keeps two gateways from both taking it.
    fn take(&mut self, ready: &Ready, offer: &Offer) -> Result<Option<Claim>, Error> {
        let (id, task) = (ready.rank.run, ready.rank.task);
        if self.broken.contains_key(&id) {
            self.tx.conflict_on(ready.key());
            self.dequeue(ready);
            self.push(id, job(JobKind::Requeue, task, 0));
            return Ok(None);
        }
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        if loaded.task(task).state() != TaskState::Queued {
            self.dequeue(ready);
            return Ok(None);
        }
        if let Some(reason) = rules::stops(&run, plan.task(task)) {
            self.change(id, task, Event::Stopped(reason))?;
            return Ok(None);
        }
        if rules::pauses(&run, plan.task(task)) {
            self.change(id, task, Event::Parked)?;
            return Ok(None);
        }
        let session = offer.session;
        self.change(id, task, Event::Claimed { session, worker: &offer.worker.name })?;
        let number = self.records.of(id).task(task).attempt.as_ref().map_or(0, |attempt| attempt.number);
        let attempt = AttemptId { run: id, task, number };
        self.tx.set(keys::held(session, attempt), Held::default().encode_to_vec());
        self.count_held(session, 1);
        self.has_claimed = true;
        Ok(Some(Claim { session, attempt, run, plan }))
    }
}

/// At least the first `count` entries of each of a group's queues. It skips from one queue to the
/// next, so neither an empty queue nor a long one costs a read. These are snapshot reads: a claim
/// conflicts only on what it takes.
async fn heads(tx: &Transaction, group: &str, count: usize) -> Result<Vec<Ready>, Error> {
    let mut range = keys::ready(group);
    let mut entries: Vec<Ready> = Vec::new();
    loop {
        let page = tx.snapshot_range(range.clone(), count, Direction::Forward).await?;
        for (key, _) in &page {
            entries.push(Ready::parse(key).ok_or_else(|| damaged("a key in the queue"))?);
        }
        let (Some((key, _)), Some(last)) = (page.get(count - 1), entries.last()) else { return Ok(entries) };
        let has_enough = entries[entries.len() - count].queue == last.queue;
        range.start = if has_enough { last.queue.range().end } else { key_after(key) };
    }
}
