//! The gateway's side of one worker's stream.

mod assignment;
mod outbox;
mod wire;

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{Stream, StreamExt, future::OptionFuture};
use porpoise_engine::{Ending, Error, Offer, Report};
use porpoise_proto::{
    self as proto, AttachResponse, attach_request::Message as Up, attach_response::Message as Down,
};
use porpoise_schema::{
    AttemptId, SessionId, keys,
    record::{Outcome, Worker},
};
use tokio::{sync::mpsc, time::timeout};
use tonic::Status;

pub(crate) use self::outbox::Order;
use self::outbox::Outbox;
use crate::{Caller, Node, dispatcher::Message, revocation::REVOKED};

const HELLO_WITHIN: Duration = Duration::from_secs(10);
/// A stream that is silent for half its lease, or for this long, is closed, so that a frozen worker
/// is given nothing more. Its session lasts until the lease ends.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
/// A worker holds a slot until its report is acknowledged, so one with more than this is not reading.
const MAX_UNACKNOWLEDGED: usize = 4 * proto::MAX_SLOTS as usize;
/// Of one token. Every gateway reads them all, and they outlast their streams by a lease.
const MAX_SESSIONS: usize = 5000;

/// Why a stream ends.
enum End {
    /// The session is over.
    Expired,
    Closed(Status),
}

impl From<Status> for End {
    fn from(status: Status) -> Self {
        Self::Closed(status)
    }
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        match error {
            Error::SessionEnded => Self::Expired,
            other => retry(other),
        }
    }
}

/// Ends a stream in the way that makes a worker dial again.
fn retry(why: impl ToString) -> End {
    Status::unavailable(why.to_string()).into()
}

struct Session<'a> {
    node: &'a Node,
    caller: &'a Caller,
    id: SessionId,
    worker: Arc<Worker>,
    /// Attempts that began under a gateway which kept no record of who uploaded what.
    inherited: BTreeSet<AttemptId>,
    unacknowledged: AtomicUsize,
    down: &'a mpsc::Sender<AttachResponse>,
}

impl Node {
    /// Serves a worker's stream until it ends. `Ok` means that the session is over and the worker has
    /// been told.
    pub async fn serve_worker(
        &self,
        caller: &Caller,
        up: impl Stream<Item = proto::AttachRequest> + Unpin,
        down: &mpsc::Sender<AttachResponse>,
    ) -> Result<(), Status> {
        let Err(end) = tokio::select! {
            biased;
            () = self.stopping.cancelled() => Err(retry("the gateway is stopping")),
            () = down.closed() => Err(retry("the worker has gone")),
            () = self.revoked(caller) => Err(Status::unauthenticated(REVOKED).into()),
            end = serve(self, caller, up, down) => end,
        };
        match end {
            End::Closed(status) => Err(status),
            End::Expired => {
                // If there is no room, the worker finds out when it next attaches.
                let _ = down.try_send(AttachResponse { message: Some(Down::Expired(proto::Expired {})) });
                Ok(())
            }
        }
    }
}

async fn serve(
    node: &Node,
    caller: &Caller,
    mut up: impl Stream<Item = proto::AttachRequest> + Unpin,
    down: &mpsc::Sender<AttachResponse>,
) -> Result<Infallible, End> {
    let Up::Hello(hello) = next(&mut up, HELLO_WITHIN).await? else {
        return Err(Status::invalid_argument("a stream starts with a hello").into());
    };
    let (id, mut worker) =
        wire::worker(&hello, caller, node.new_epoch(), node.engine.shards().own(), node.clock.now())?;
    let held = wire::tokens(&hello.heartbeat.unwrap_or_default().held)?;
    let earlier = node.engine.session(id).await?;
    match &earlier {
        Some(earlier) if caller.owns(earlier) => worker.owner.clone_from(&earlier.owner),
        Some(_) => return Err(End::Expired),
        None if !hello.resume && node.grants.sessions_of(caller) >= MAX_SESSIONS => {
            let why = format!("token {:?} has reached the limit of {MAX_SESSIONS} workers", caller.name);
            return Err(Status::resource_exhausted(why).into());
        }
        None => {}
    }
    node.engine.attach(id, &worker, hello.resume).await?;
    let mut inherited = BTreeSet::new();
    if earlier.is_some_and(|earlier| earlier.token.is_empty()) {
        inherited
            .extend(node.engine.holdings(id, worker.epoch).await?.into_iter().map(|(attempt, _)| attempt));
    }
    tracing::info!(worker = worker.name, session = %id, groups = ?worker.groups, "a worker has attached");

    let session = Session {
        node,
        caller,
        id,
        worker: Arc::new(worker),
        inherited,
        unacknowledged: AtomicUsize::new(0),
        down,
    };
    let welcome = proto::Welcome { version: proto::VERSION.into(), revision: Some(proto::REVISION) };
    session.send(Down::Welcome(welcome)).await?;
    session.run(up, held).await
}

async fn next(
    up: &mut (impl Stream<Item = proto::AttachRequest> + Unpin),
    within: Duration,
) -> Result<Up, End> {
    loop {
        let request = timeout(within, up.next()).await.map_err(|_| retry("the worker is silent"))?;
        // A message of a kind that a later worker adds is passed over.
        if let Some(message) = request.ok_or_else(|| retry("the worker has closed its stream"))?.message {
            return Ok(message);
        }
    }
}

impl Session<'_> {
    async fn run(
        &self,
        up: impl Stream<Item = proto::AttachRequest> + Unpin,
        held: BTreeSet<AttemptId>,
    ) -> Result<Infallible, End> {
        let (orders, inbox) = mpsc::unbounded_channel();
        let _ = orders.send(Order::Reconcile(Some(held)));
        // The dispatcher holds the only strong sender, and drops it to end the stream.
        let own_orders = orders.downgrade();
        let (worker, capacity) = (self.worker.clone(), self.worker.status.capacity);
        let offer = Offer { session: self.id, epoch: worker.epoch, worker, capacity, held: 0 };
        self.node.dispatcher.send(Message::Joined(offer, orders));

        let (heartbeats, to_renew) = mpsc::channel(2);
        tokio::select! {
            biased;
            end = Outbox::new(self).run(inbox) => end,
            end = self.listen(up, heartbeats) => end,
            end = self.renew(to_renew, &own_orders) => end,
            end = self.watch(&own_orders) => end,
        }
    }

    async fn send(&self, message: Down) -> Result<(), End> {
        self.down
            .send(AttachResponse { message: Some(message) })
            .await
            .map_err(|_| retry("the worker has gone"))
    }

    async fn listen(
        &self,
        mut up: impl Stream<Item = proto::AttachRequest> + Unpin,
        heartbeats: mpsc::Sender<proto::Heartbeat>,
    ) -> Result<Infallible, End> {
        let silence = LONGEST_SILENCE.min(Duration::from_millis(self.worker.lease_ms) / 2);
        let (dispatcher, epoch) = (&self.node.dispatcher, self.worker.epoch);
        let give_credit =
            |credit: &proto::Credit| dispatcher.credit(epoch, credit.capacity.min(self.worker.slots));
        loop {
            match next(&mut up, silence).await? {
                Up::Hello(_) => return Err(Status::invalid_argument("a stream has one hello").into()),
                Up::Credit(credit) => give_credit(&credit).await,
                Up::Heartbeat(heartbeat) => {
                    OptionFuture::from(heartbeat.credit.as_ref().map(give_credit)).await;
                    // While the store is slow, one that finds others waiting adds nothing.
                    let _ = heartbeats.try_send(heartbeat);
                }
                Up::Reports(proto::Reports { reports }) => {
                    if self.unacknowledged.fetch_add(reports.len(), Relaxed) + reports.len()
                        > MAX_UNACKNOWLEDGED
                    {
                        return Err(retry("too many reports wait for their acknowledgement"));
                    }
                    for report in reports {
                        let report = self.check_artifacts(wire::report(self.id, report)?).await?;
                        dispatcher.report(report, epoch).await;
                    }
                }
                Up::Goodbye(_) => {
                    self.node.engine.end_session(self.id, Ending::Left, self.node.clock.now()).await?;
                    tracing::info!(worker = self.worker.name, session = %self.id, "a worker has left");
                    return Err(End::Expired);
                }
            }
        }
    }

    /// Fails an attempt that names an artifact which its token has not uploaded.
    async fn check_artifacts(&self, mut report: Report) -> Result<Report, End> {
        if report.outcome == Outcome::Succeeded
            && !report.artifacts.is_empty()
            && !self.inherited.contains(&report.attempt)
            && let Some(file) = self.node.foreign_artifact(self.caller, &report.artifacts).await?
        {
            report.reason = wire::cut(format!("its worker has not uploaded the artifact {:?}", file.path));
            report.outcome = Outcome::Failed;
        }
        Ok(report)
    }

    async fn renew(
        &self,
        mut heartbeats: mpsc::Receiver<proto::Heartbeat>,
        orders: &Orders,
    ) -> Result<Infallible, End> {
        loop {
            let heartbeat = heartbeats.recv().await.ok_or_else(|| retry("the stream has ended"))?;
            if self.worker.groups.is_empty() && heartbeat.held.is_empty() {
                let why = format!("token {:?} may no longer serve any of its groups", self.caller.name);
                return Err(Status::permission_denied(why).into());
            }
            let status = wire::status(&heartbeat, self.worker.slots, self.node.clock.now());
            self.node.engine.renew(self.id, self.worker.epoch, &status).await?;
            self.send(Down::Renewed(proto::Renewed { sequence: heartbeat.sequence })).await?;
            order(orders, Order::Reconcile(Some(wire::tokens(&heartbeat.held)?)));
        }
    }

    /// Passes on a cancel at once, whichever gateway took it. Heartbeats make up for a lost watch.
    async fn watch(&self, orders: &Orders) -> Result<Infallible, End> {
        let (engine, signal) = (&self.node.engine, keys::session_signal(self.id));
        let mut seen = None;
        loop {
            let now = engine.peek(&signal).await?;
            if now != seen {
                order(orders, Order::Reconcile(None));
                seen = now;
            }
            engine.store().watch(&signal, seen.as_deref(), self.node.poll()).await;
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.node.dispatcher.send(Message::Left(self.worker.epoch));
    }
}

type Orders = mpsc::WeakUnboundedSender<Order>;

fn order(orders: &Orders, order: Order) {
    orders.upgrade().map(|orders| orders.send(order));
}
