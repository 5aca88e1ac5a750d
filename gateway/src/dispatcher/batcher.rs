//! Makes batches of the messages that have arrived, and routes each commit's outcome to those who wait for it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Weak};

use porpoise_engine::{Batch, Dispatched, Error, Offer, Prefetched, RemoteHeads, STEAL_AFTER, Started};
use porpoise_schema::record::Lease;
use porpoise_schema::{AttemptId, RunId};
use porpoise_store::Pipelining;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::inbox::{Command, ITEM_BYTES, Item, Message, StreamId, Work};

/// The most starts and reports in a batch, and about the most bytes of their data.
const BATCH_ITEMS: usize = 512;
const BATCH_BYTES: usize = 384 << 10;
/// For how many commits what they have prefetched is kept.
const PREFETCHES_KEPT: usize = 16;

#[derive(Default)]
pub(crate) struct Batcher {
    waiting: VecDeque<Item>,
    streams: BTreeMap<StreamId, Stream>,
    /// Their leases refuse every claim, so offering their slots would only cost each batch a round trip.
    drained: BTreeSet<StreamId>,
    /// The queue may hold something for a free slot.
    check_queue: bool,
    remote_heads: RemoteHeads,
    /// The newest first.
    prefetches: VecDeque<Arc<Prefetched>>,
    /// When to see whether other gateways have left their tasks standing.
    pub recheck_at: Option<Instant>,
}

struct Stream {
    offer: Offer,
    /// Its credit came after the last batch was taken, whose count may therefore be too high.
    has_new_credit: bool,
    /// Dropping this ends the stream.
    commands: mpsc::UnboundedSender<Command>,
}

/// Who waits for a batch, in its order.
#[derive(Default)]
pub(crate) struct Replies {
    starts: Vec<oneshot::Sender<Result<Started, Error>>>,
    reports: Vec<StreamId>,
}

/// How many batches may be under way, and how many items are too few to be worth dividing among them.
fn overlap(pipelining: Pipelining) -> (usize, usize) {
    match pipelining {
        Pipelining::None => (1, BATCH_ITEMS),
        Pipelining::Independent => (2, 48),
        Pipelining::Ordered => (3, 16),
    }
}

impl Batcher {
    /// Whether more messages could make for another batch, while this many are under way.
    pub fn has_room(under_way: usize, pipelining: Pipelining) -> bool {
        under_way < overlap(pipelining).0
    }

    pub fn handle(&mut self, message: Message) {
        match message {
            Message::Item(item) => self.waiting.push_back(item),
            Message::Left(id) => drop(self.streams.remove(&id)),
            Message::Drained(streams) => (self.drained, self.check_queue) = (streams, true),
            Message::CheckQueue => self.check_queue = true,
            Message::Joined(offer, commands) => {
                self.streams.insert(offer.epoch, Stream { offer, has_new_credit: false, commands });
                self.check_queue = true;
            }
            Message::Credit(id, capacity, _permit) => {
                if let Some(Stream { offer, has_new_credit, .. }) = self.streams.get_mut(&id) {
                    // Another gateway may have recorded some of its results. The store corrects a
                    // count that is too low, but one too high would leave slots empty.
                    offer.believe(&Lease::default());
                    (offer.capacity, *has_new_credit) = (capacity, true);
                    self.check_queue = true;
                }
            }
        }
    }

    pub fn has_free_slots(&self) -> bool {
        self.streams.iter().any(|(id, stream)| stream.offer.free() > 0 && !self.drained.contains(id))
    }

    /// The next batch, if it is time for one while those `under_way` are not durable.
    pub fn take_batch(&mut self, under_way: &[&Batch], pipelining: Pipelining) -> Option<(Batch, Replies)> {
        let (depth, undivided) = overlap(pipelining);
        if under_way.len() >= depth {
            return None;
        }
        // Work that arrives all at once is divided, so that the store and the workers have a part while the rest is staged.
        let all =
            self.waiting.len() + under_way.iter().map(|it| it.starts.len() + it.reports.len()).sum::<usize>();
        let share = all.div_ceil(depth).max(undivided);
        let is_independent = pipelining == Pipelining::Independent;
        if under_way.is_empty() {
            let has_work = !self.waiting.is_empty() || self.check_queue && self.has_free_slots();
            return has_work.then(|| self.take(share, is_independent, &BTreeSet::new()));
        }
        // Two results of one run are likely to change the same record.
        let reports = under_way.iter().filter(|_| is_independent).flat_map(|batch| &batch.reports);
        let busy = BTreeSet::from_iter(reports.map(|report| report.attempt.run));
        let free = self
            .waiting
            .iter()
            .take(BATCH_ITEMS)
            .filter(|item| item.run().is_none_or(|run| !busy.contains(&run)));
        // Each batch has a cost of its own, and a small one would keep those behind it waiting.
        let least = (all / depth / 2).clamp(1, BATCH_ITEMS / 2);
        (free.count() >= least).then(|| self.take(share, is_independent, &busy))
    }

    /// About `share` items, and none of the `busy` runs. If it `keeps_runs_whole`, it has all results of a run or none.
    fn take(&mut self, share: usize, keeps_runs_whole: bool, busy: &BTreeSet<RunId>) -> (Batch, Replies) {
        self.streams.values_mut().for_each(|stream| stream.has_new_credit = false);
        let offer = |(id, Stream { offer, .. }): (_, &Stream)| Offer {
            capacity: if self.drained.contains(id) { 0 } else { offer.capacity },
            ..offer.clone()
        };
        let offers = self.streams.iter().map(offer).collect();
        let (mut batch, mut replies) =
            (Batch { offers, sightings: self.remote_heads.clone(), ..Batch::default() }, Replies::default());
        let (mut bytes, mut left, mut runs) = (0, Vec::new(), BTreeSet::new());
        for _ in 0..BATCH_ITEMS {
            let has_room = batch.starts.len() + batch.reports.len() < share;
            let Some(item) =
                self.waiting.pop_front_if(|_| bytes < BATCH_BYTES && (has_room || keeps_runs_whole))
            else {
                break;
            };
            let run = item.run().filter(|_| keeps_runs_whole);
            if !run.map_or(has_room, |run| if has_room { !busy.contains(&run) } else { runs.contains(&run) })
            {
                left.push(item);
                continue;
            }
            runs.extend(run);
            bytes += item.permit.num_permits() - ITEM_BYTES;
            match item.work {
                // Its client has gone, and may well be starting the same run through another gateway.
                Work::Start(_, reply) if reply.is_closed() => {}
                Work::Start(start, reply) => {
                    batch.starts.push(*start);
                    replies.starts.push(reply);
                }
                Work::Report(report, stream) => {
                    batch.reports.push(report);
                    replies.reports.push(stream);
                }
            }
        }
        left.into_iter().rev().for_each(|item| self.waiting.push_front(item));
        self.check_queue = false;
        (batch, replies)
    }

    /// Has later batches build on an outcome, which need not be durable.
    pub fn expect(&mut self, outcome: &Dispatched) {
        self.check_queue |= outcome.more;
        self.recheck_at = (!outcome.sightings.is_empty()).then(|| Instant::now() + STEAL_AFTER);
        self.remote_heads.clone_from(&outcome.sightings);
        for lease in outcome.leases.values().flatten() {
            if let Some(stream) = lease.epoch.and_then(|epoch| self.streams.get_mut(&epoch))
                && !stream.has_new_credit
            {
                stream.offer.believe(lease);
            }
        }
    }

    /// For when what was expected has not happened. The store corrects counts that are too low.
    pub fn forget_expectations(&mut self) {
        self.streams.values_mut().for_each(|stream| stream.offer.believe(&Lease::default()));
        self.check_queue = true;
    }

    /// The outcome is durable.
    pub fn deliver(&mut self, batch: &Batch, replies: Replies, outcome: Dispatched) {
        let mut acks = BTreeMap::<StreamId, Vec<AttemptId>>::new();
        for (stream, report) in replies.reports.into_iter().zip(&batch.reports) {
            acks.entry(stream).or_default().push(report.attempt);
        }
        let prefetched = outcome.prefetched.map(|it| self.keep(it)).unwrap_or_default();
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        for claim in outcome.claims {
            claims.entry(claim.session).or_default().push(claim);
        }
        // A stream that has joined since is no part of it.
        for &Offer { session, epoch, .. } in &batch.offers {
            let (acked, lease) = (acks.remove(&epoch), outcome.leases.get(&session));
            let is_in_doubt = outcome.in_doubt.contains(&session);
            let is_concerned = acked.is_some() || lease.is_some() || is_in_doubt;
            let Some(stream) = is_concerned.then(|| self.streams.get(&epoch)).flatten() else { continue };
            let send = |command| drop(stream.commands.send(command));
            acked.map(Command::Ack).map(send);
            if lease.is_some_and(|lease| lease.is_none_or(|lease| lease.epoch != Some(epoch))) {
                self.streams.remove(&epoch);
                continue;
            }
            claims.remove(&session).map(|claims| Command::Assign(claims, prefetched.clone())).map(send);
            if is_in_doubt {
                send(Command::Reconcile(None));
            }
        }
        for (reply, started) in replies.starts.into_iter().zip(outcome.starts) {
            let _ = reply.send(started);
        }
    }

    fn keep(&mut self, prefetched: Prefetched) -> Weak<Prefetched> {
        self.prefetches.truncate(PREFETCHES_KEPT - 1);
        Arc::downgrade(self.prefetches.push_front_mut(Arc::new(prefetched)))
    }

    /// Fails all that waits, so that nobody queues behind one long timeout after another. Workers
    /// keep their reports, and send them again on their next stream.
    pub fn fail_all(&mut self, mut replies: Replies, error: &Error) {
        for Item { work, .. } in self.waiting.drain(..) {
            match work {
                Work::Start(_, reply) => replies.starts.push(reply),
                Work::Report(_, stream) => replies.reports.push(stream),
            }
        }
        for reply in replies.starts {
            let _ = reply.send(Err(error.clone()));
        }
        for stream in replies.reports {
            self.streams.remove(&stream);
        }
        self.forget_expectations();
    }
}
