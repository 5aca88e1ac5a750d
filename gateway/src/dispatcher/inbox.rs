//! The messages to and from the dispatcher, and the bounds on how many may wait.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use porpoise_engine::{Claim, Error, Offer, Prefetched, Report, Start, Started};
use porpoise_schema::{AttemptId, RunId};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, SemaphorePermit, mpsc, oneshot};

use crate::error::{self, StartError};

/// Bounds the starts that are in a gateway at once, from when their bodies have come until their commit.
const ADMITTED_BYTES: usize = 32 << 20;
/// What a start is taken to cost besides its body.
const START_BYTES: usize = 8 << 10;
/// What may wait for a batch. Past this, starts are refused and workers' streams are not read.
const WAITING_BYTES: usize = 128 << 20;
/// What an item is taken to cost besides its data.
pub(super) const ITEM_BYTES: usize = 2 << 10;
/// The same for changes of credit, which do not wait behind the rest since heartbeats carry them.
const WAITING_CREDITS: usize = 16 << 10;

/// A worker's stream, named by its epoch.
pub(super) type StreamId = u64;
pub(crate) type Inbox = mpsc::UnboundedReceiver<Message>;

pub(crate) enum Message {
    Item(Item),
    Joined(Offer, mpsc::UnboundedSender<Command>),
    Credit(StreamId, u32, OwnedSemaphorePermit),
    Left(StreamId),
    /// All the streams whose workers are drained.
    Drained(BTreeSet<StreamId>),
    /// Something was left in the queue.
    CheckQueue,
}

pub(crate) struct Item {
    pub(super) work: Work,
    pub(super) permit: OwnedSemaphorePermit,
}

impl Item {
    /// That of a report.
    pub(super) fn run(&self) -> Option<RunId> {
        if let Work::Report(report, _) = &self.work { Some(report.attempt.run) } else { None }
    }
}

#[expect(clippy::large_enum_variant, reason = "most are reports, and a box would cost each an allocation")]
pub(super) enum Work {
    Start(Box<Start>, oneshot::Sender<Result<Started, Error>>),
    Report(Report, StreamId),
}

/// From the dispatcher to a worker's stream.
pub(crate) enum Command {
    /// What was prefetched for the claims is dropped if the stream falls behind.
    Assign(Vec<Claim>, Weak<Prefetched>),
    Ack(Vec<AttemptId>),
    /// Makes the worker's attempts match the store's. It carries those that the worker has just
    /// listed; without them, what was sent on this stream is taken to have arrived.
    Reconcile(Option<BTreeSet<AttemptId>>),
}

/// The sending side of the [`Inbox`].
pub(crate) struct Dispatcher {
    inbox: mpsc::UnboundedSender<Message>,
    admitted_bytes: Semaphore,
    waiting_bytes: Arc<Semaphore>,
    credits: Arc<Semaphore>,
    /// Notified when the dispatcher has free slots and nothing to do.
    pub idle: Notify,
}

impl Dispatcher {
    pub fn new() -> (Self, Inbox) {
        let (inbox, receiver) = mpsc::unbounded_channel();
        let [waiting_bytes, credits] =
            [WAITING_BYTES, WAITING_CREDITS].map(|it| Arc::new(Semaphore::new(it)));
        let admitted_bytes = Semaphore::new(ADMITTED_BYTES);
        (Self { inbox, admitted_bytes, waiting_bytes, credits, idle: Notify::new() }, receiver)
    }

    pub fn admit_start(&self, body: &[u8]) -> Result<SemaphorePermit<'_>, StartError> {
        self.admitted_bytes.try_acquire_many((body.len() + START_BYTES) as u32).map_err(|_| StartError::Busy)
    }

    pub(crate) fn send(&self, message: Message) {
        // The loop is gone only when the whole gateway is.
        let _ = self.inbox.send(message);
    }

    pub(crate) async fn start(&self, start: Start) -> Result<Started, StartError> {
        let permit = self.waiting_bytes.clone().try_acquire_many_owned((start.size() + ITEM_BYTES) as u32);
        let (reply, replied) = oneshot::channel();
        self.send(Message::Item(Item {
            permit: permit.map_err(|_| StartError::Busy)?,
            work: Work::Start(start.into(), reply),
        }));
        Ok(replied.await.map_err(|_| error::stopping())??)
    }

    pub(crate) async fn credit(&self, stream: StreamId, capacity: u32) {
        if let Ok(permit) = self.credits.clone().acquire_owned().await {
            self.send(Message::Credit(stream, capacity, permit));
        }
    }

    pub(crate) async fn report(&self, report: Report, stream: StreamId) {
        let bytes = report.size() + ITEM_BYTES;
        if let Ok(permit) = self.waiting_bytes.clone().acquire_many_owned(bytes as u32).await {
            self.send(Message::Item(Item { permit, work: Work::Report(report, stream) }));
        }
    }
}
