//! The loop on the task path. It gathers whatever has arrived since its last commit, applies it in
//! one transaction, and only then answers. It never waits for a batch to fill: what arrives during
//! one commit is the next batch.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use porpoise_engine::{Batch, Dispatched, Error, Offer, Report, STEAL_AFTER, Sightings, Start, Started};
use porpoise_schema::{AttemptId, keys};
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    time::{Instant, timeout_at},
};

use crate::{Node, StartError, node::Trouble, session::Order};

/// The most starts and reports in a batch, and about the most bytes of their data.
const BATCH_ITEMS: usize = 512;
const BATCH_BYTES: usize = 384 << 10;
/// What may wait for a batch. Past this, starts are refused and workers' streams are not read.
const WAITING_BYTES: usize = 128 << 20;
/// What an item is taken to cost besides its data.
const ITEM_BYTES: usize = 2 << 10;
/// The same for changes of credit, which do not wait behind the rest since heartbeats carry them.
const WAITING_CREDITS: usize = 16 << 10;

/// A worker's stream, named by its epoch.
type StreamId = u64;

pub(crate) enum Message {
    Item(Item),
    Joined(Offer, mpsc::UnboundedSender<Order>),
    Credit(StreamId, u32, OwnedSemaphorePermit),
    Left(StreamId),
    /// Something was left in the queue.
    Look,
}

pub(crate) struct Item {
    work: Work,
    room: OwnedSemaphorePermit,
}

enum Work {
    Start(Box<Start>, oneshot::Sender<Result<Started, Error>>),
    Report(Report, StreamId),
}

pub(crate) struct Handle {
    inbox: mpsc::UnboundedSender<Message>,
    room: Arc<Semaphore>,
    credits: Arc<Semaphore>,
    /// Told when the dispatcher has free slots and nothing to do.
    hungry: Notify,
}

pub(crate) fn channel() -> (Handle, mpsc::UnboundedReceiver<Message>) {
    let (inbox, receiver) = mpsc::unbounded_channel();
    let [room, credits] = [WAITING_BYTES, WAITING_CREDITS].map(|permits| Arc::new(Semaphore::new(permits)));
    (Handle { inbox, room, credits, hungry: Notify::new() }, receiver)
}

impl Handle {
    pub(crate) fn send(&self, message: Message) {
        // The loop is gone only when the whole gateway is.
        let _ = self.inbox.send(message);
    }

    pub(crate) async fn start(&self, start: Start) -> Result<Started, StartError> {
        let room = self.room.clone().try_acquire_many_owned((start.size() + ITEM_BYTES) as u32);
        let (reply, replied) = oneshot::channel();
        self.send(Message::Item(Item {
            room: room.map_err(|_| StartError::Busy)?,
            work: Work::Start(start.into(), reply),
        }));
        let stopped = |_| Error::from(porpoise_store::Error::Unavailable("the gateway is stopping".into()));
        Ok(replied.await.map_err(stopped)??)
    }

    pub(crate) async fn credit(&self, stream: StreamId, capacity: u32) {
        if let Ok(place) = self.credits.clone().acquire_owned().await {
            self.send(Message::Credit(stream, capacity, place));
        }
    }

    pub(crate) async fn report(&self, report: Report, stream: StreamId) {
        let bytes = report.size() + ITEM_BYTES;
        if let Ok(room) = self.room.clone().acquire_many_owned(bytes as u32).await {
            self.send(Message::Item(Item { room, work: Work::Report(report, stream) }));
        }
    }
}

/// Wakes the dispatcher when a commit, here or on another gateway, leaves tasks in the queue.
pub(crate) async fn watch_queue(node: &Node) {
    let (signal, mut trouble) = (keys::ready_signal(), Trouble::new("watch the queue"));
    loop {
        if let Some(seen) = trouble.note(node.engine.peek(&signal).await).await {
            node.dispatcher.send(Message::Look);
            node.engine.store().watch(&signal, seen.as_deref(), node.poll()).await;
            // A gateway that is busy looks at the queue with every batch anyway.
            node.dispatcher.hungry.notified().await;
        }
    }
}

pub(crate) async fn run(node: &Node, mut inbox: mpsc::UnboundedReceiver<Message>) {
    let mut trouble = Trouble::new("dispatch tasks");
    let mut state = State::default();
    loop {
        if !state.has_work() {
            if state.is_hungry() {
                node.dispatcher.hungry.notify_one();
            }
            let message = match state.look_again.filter(|_| state.is_hungry()) {
                Some(deadline) => timeout_at(deadline, inbox.recv()).await.unwrap_or(Some(Message::Look)),
                None => inbox.recv().await,
            };
            let Some(message) = message else { return };
            state.handle(message);
        }
        while let Ok(message) = inbox.try_recv() {
            state.handle(message);
        }
        if state.has_work() {
            let (batch, replies) = state.take_batch();
            let result = node.engine.dispatch(&batch, node.clock.now()).await;
            trouble.note(state.answer(&batch, replies, result)).await;
            // On a store that answers at once, nothing else here would get a turn.
            tokio::task::coop::consume_budget().await;
        }
    }
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Item>,
    streams: BTreeMap<StreamId, Stream>,
    /// The queue may hold something for a free slot.
    look: bool,
    sightings: Sightings,
    /// When to see whether other gateways have left their tasks standing.
    look_again: Option<Instant>,
}

struct Stream {
    offer: Offer,
    /// Dropping this ends the stream.
    orders: mpsc::UnboundedSender<Order>,
}

/// Who waits for a batch, in its order.
#[derive(Default)]
struct Replies {
    starts: Vec<oneshot::Sender<Result<Started, Error>>>,
    reports: Vec<StreamId>,
}

impl State {
    fn handle(&mut self, message: Message) {
        match message {
            Message::Item(item) => self.waiting.push_back(item),
            Message::Left(id) => drop(self.streams.remove(&id)),
            Message::Look => self.look = true,
            Message::Joined(offer, orders) => {
                self.streams.insert(offer.epoch, Stream { offer, orders });
                self.look = true;
            }
            Message::Credit(id, capacity, _place) => {
                if let Some(Stream { offer, .. }) = self.streams.get_mut(&id) {
                    // Another gateway may have recorded some of its results. The store corrects a
                    // count that is too low, but one too high would leave slots empty.
                    (offer.capacity, offer.held) = (capacity, 0);
                    self.look = true;
                }
            }
        }
    }

    fn has_work(&self) -> bool {
        !self.waiting.is_empty() || self.look && self.is_hungry()
    }

    fn is_hungry(&self) -> bool {
        self.streams.values().any(|stream| stream.offer.free() > 0)
    }

    fn take_batch(&mut self) -> (Batch, Replies) {
        let offers = self.streams.values().map(|stream| stream.offer.clone()).collect();
        let (mut batch, mut replies) =
            (Batch { offers, sightings: self.sightings.clone(), ..Batch::default() }, Replies::default());
        let mut bytes = 0;
        for _ in 0..BATCH_ITEMS {
            let Some(Item { work, room }) = self.waiting.pop_front_if(|_| bytes < BATCH_BYTES) else { break };
            bytes += room.num_permits() - ITEM_BYTES;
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
        self.look = false;
        (batch, replies)
    }

    fn answer(
        &mut self,
        batch: &Batch,
        replies: Replies,
        result: Result<Dispatched, Error>,
    ) -> Result<(), Error> {
        match result {
            Ok(outcome) => {
                self.hand_out(batch, replies, outcome);
                Ok(())
            }
            Err(error) => {
                self.give_up(replies, &error);
                Err(error)
            }
        }
    }

    fn hand_out(&mut self, batch: &Batch, replies: Replies, outcome: Dispatched) {
        self.look = outcome.more;
        self.look_again = (!outcome.sightings.is_empty()).then(|| Instant::now() + STEAL_AFTER);
        self.sightings = outcome.sightings;
        let mut acks = BTreeMap::<StreamId, Vec<AttemptId>>::new();
        for (stream, report) in replies.reports.into_iter().zip(&batch.reports) {
            acks.entry(stream).or_default().push(report.attempt);
        }
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        for claim in outcome.claims {
            claims.entry(claim.session).or_default().push(claim);
        }
        self.streams.retain(|id, Stream { offer, orders }| {
            let order = |order| drop(orders.send(order));
            acks.remove(id).map(Order::Ack).map(order);
            match outcome.leases.get(&offer.session) {
                None => {}
                Some(Some(lease)) if lease.epoch == Some(*id) => offer.held = lease.held,
                Some(_) => return false,
            }
            claims.remove(&offer.session).map(Order::Assign).map(order);
            if outcome.in_doubt.contains(&offer.session) {
                order(Order::Reconcile(None));
            }
            true
        });
        for (reply, started) in replies.starts.into_iter().zip(outcome.starts) {
            let _ = reply.send(started);
        }
    }

    /// Fails all that waits, so that nobody queues behind one long timeout after another. Workers
    /// keep their reports, and send them again on their next stream.
    fn give_up(&mut self, mut replies: Replies, error: &Error) {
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
        self.look = true;
    }
}
