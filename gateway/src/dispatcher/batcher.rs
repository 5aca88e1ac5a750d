//! Makes batches of the messages that have arrived, and routes each commit's outcome to those who wait for it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};

use porpoise_engine::{Batch, Dispatched, Error, Offer, Prefetched, RemoteHeads, STEAL_AFTER, Started};
use porpoise_schema::AttemptId;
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
    /// Dropping this ends the stream.
    commands: mpsc::UnboundedSender<Command>,
}

/// Who waits for a batch, in its order.
#[derive(Default)]
pub(crate) struct Replies {
    starts: Vec<oneshot::Sender<Result<Started, Error>>>,
    reports: Vec<StreamId>,
}

impl Batcher {
    pub fn handle(&mut self, message: Message) {
        match message {
            Message::Item(item) => self.waiting.push_back(item),
            Message::Left(id) => drop(self.streams.remove(&id)),
            Message::CheckQueue => self.check_queue = true,
            Message::Joined(offer, commands) => {
                self.streams.insert(offer.epoch, Stream { offer, commands });
                self.check_queue = true;
            }
            Message::Credit(id, capacity, _permit) => {
                if let Some(Stream { offer, .. }) = self.streams.get_mut(&id) {
                    // Another gateway may have recorded some of its results. The store corrects a
                    // count that is too low, but one too high would leave slots empty.
                    (offer.capacity, offer.held) = (capacity, 0);
                    self.check_queue = true;
                }
            }
        }
    }

    pub fn has_work(&self) -> bool {
        !self.waiting.is_empty() || self.check_queue && self.has_free_slots()
    }

    pub fn has_free_slots(&self) -> bool {
        self.streams.values().any(|stream| stream.offer.free() > 0)
    }

    pub fn take_batch(&mut self) -> (Batch, Replies) {
        let offers = self.streams.values().map(|stream| stream.offer.clone()).collect();
        let (mut batch, mut replies) =
            (Batch { offers, sightings: self.remote_heads.clone(), ..Batch::default() }, Replies::default());
        let mut bytes = 0;
        for _ in 0..BATCH_ITEMS {
            let Some(Item { work, permit }) = self.waiting.pop_front_if(|_| bytes < BATCH_BYTES) else {
                break;
            };
            bytes += permit.num_permits() - ITEM_BYTES;
            match work {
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
        self.check_queue = false;
        (batch, replies)
    }

    pub fn deliver(&mut self, batch: &Batch, replies: Replies, outcome: Dispatched) {
        self.check_queue = outcome.more;
        self.recheck_at = (!outcome.sightings.is_empty()).then(|| Instant::now() + STEAL_AFTER);
        self.remote_heads = outcome.sightings;
        let mut acks = BTreeMap::<StreamId, Vec<AttemptId>>::new();
        for (stream, report) in replies.reports.into_iter().zip(&batch.reports) {
            acks.entry(stream).or_default().push(report.attempt);
        }
        let prefetched = outcome.prefetched.map(|it| self.keep(it)).unwrap_or_default();
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        for claim in outcome.claims {
            claims.entry(claim.session).or_default().push(claim);
        }
        self.streams.retain(|id, Stream { offer, commands }| {
            let send = |command| drop(commands.send(command));
            acks.remove(id).map(Command::Ack).map(send);
            match outcome.leases.get(&offer.session) {
                None => {}
                Some(Some(lease)) if lease.epoch == Some(*id) => offer.held = lease.held,
                Some(_) => return false,
            }
            claims.remove(&offer.session).map(|claims| Command::Assign(claims, prefetched.clone())).map(send);
            if outcome.in_doubt.contains(&offer.session) {
                send(Command::Reconcile(None));
            }
            true
        });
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
        self.check_queue = true;
    }
}
