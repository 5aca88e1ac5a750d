//! Attaches a worker, and handles its messages until the stream ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use futures::{Stream, StreamExt, future::OptionFuture};
use porpoise_engine::{Offer, Report, SessionEnd, Signal};
use porpoise_proto::{self as proto, AttachRequest, AttachResponse};
use porpoise_schema::record::Outcome;
use tokio::{sync::mpsc, time::timeout};
use tonic::Status;

use super::state::{Down, End, Session, Up, retry};
use super::{outbox::Outbox, wire};
use crate::auth::{Caller, Ending};
use crate::{context::Context, dispatcher::Message};

const HELLO_WITHIN: Duration = Duration::from_secs(10);
/// A stream that is silent for half its lease, or for this long, is closed, so that a frozen worker
/// is given nothing more. Its session lasts until the lease ends.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
/// A worker holds a slot until its report is acknowledged, so one with more than this is not reading.
const MAX_UNACKNOWLEDGED: usize = 4 * proto::MAX_SLOTS as usize;
/// Of one token. Every gateway reads them all, and they outlast their streams by a lease.
const MAX_SESSIONS: usize = 5000;

/// Serves a worker's stream until it ends. `Ok` means that the session is over and the worker has been told.
pub(crate) async fn serve(
    cx: &Context,
    caller: &Caller,
    up: impl Stream<Item = AttachRequest> + Unpin,
    down: &mpsc::Sender<AttachResponse>,
) -> Result<(), Status> {
    let Err(end) = tokio::select! {
        biased;
        () = cx.stopping.cancelled() => Err(retry("the gateway is stopping")),
        () = down.closed() => Err(retry("the worker has gone")),
        ending = cx.revoked(caller) => Err(match ending {
            Ending::Demoted => retry(ending.to_string()),
            _ => Status::unauthenticated(ending.to_string()).into(),
        }),
        end = attach(cx, caller, up, down) => end,
    };
    match end {
        End::Closed(status) => Err(status),
        End::Expired => {
            // If the channel is full, the worker finds out when it next attaches.
            let _ = down.try_send(AttachResponse { message: Some(Down::Expired(proto::Expired {})) });
            Ok(())
        }
    }
}

async fn attach(
    cx: &Context,
    caller: &Caller,
    mut up: impl Stream<Item = AttachRequest> + Unpin,
    down: &mpsc::Sender<AttachResponse>,
) -> Result<Infallible, End> {
    let Up::Hello(hello) = next(&mut up, HELLO_WITHIN).await? else {
        return Err(wire::invalid("a stream starts with a hello").into());
    };
    let (id, mut worker) =
        wire::worker(&hello, caller, cx.random.epoch(), cx.engine.scheduler.shards().own(), cx.clock.now())?;
    let held = wire::tokens(&hello.heartbeat.unwrap_or_default().held)?;
    let earlier = cx.engine.sessions.get(id).await?;
    match &earlier {
        Some(earlier) if caller.owns(earlier) => worker.owner.clone_from(&earlier.owner),
        Some(_) => return Err(End::Expired),
        None if !hello.resume && cx.worker_scope.sessions_of(caller) >= MAX_SESSIONS => {
            let why =
                format!("token {:?} has reached the limit of {MAX_SESSIONS} workers", caller.actor.name);
            return Err(Status::resource_exhausted(why).into());
        }
        None => {}
    }
    cx.engine.sessions.attach(id, &worker, hello.resume).await?;
    let mut inherited = BTreeSet::new();
    if earlier.is_some_and(|earlier| earlier.token.is_empty()) {
        inherited
            .extend(cx.engine.sessions.held(id, worker.epoch).await?.into_iter().map(|(attempt, _)| attempt));
    }
    tracing::info!(worker = worker.name, session = %id, groups = ?worker.groups, "a worker has attached");

    let (sender, inbox) = mpsc::unbounded_channel();
    let (worker, unacknowledged, commands) = (Arc::new(worker), AtomicUsize::new(0), sender.downgrade());
    let capacity = worker.status.capacity;
    let offer = Offer::new(id, worker.clone(), capacity);
    let session = &Session { cx, caller, id, worker, inherited, unacknowledged, down, commands };
    let welcome = proto::Welcome { version: proto::VERSION.into(), revision: Some(proto::REVISION) };
    session.send(Down::Welcome(welcome)).await?;
    session.reconcile(Some(held));
    cx.dispatcher.send(Message::Joined(offer, sender));

    let (heartbeats, to_renew) = mpsc::channel(2);
    tokio::select! {
        biased;
        end = Outbox::new(session).run(inbox) => end,
        end = listen(session, up, heartbeats) => end,
        end = renew(session, to_renew) => end,
        end = watch(session) => end,
    }
}

async fn next(up: &mut (impl Stream<Item = AttachRequest> + Unpin), within: Duration) -> Result<Up, End> {
    loop {
        let request = timeout(within, up.next()).await.map_err(|_| retry("the worker is silent"))?;
        // A message of a kind that a later worker adds is passed over.
        if let Some(message) = request.ok_or_else(|| retry("the worker has closed its stream"))?.message {
            return Ok(message);
        }
    }
}

async fn listen(
    session: &Session<'_>,
    mut up: impl Stream<Item = AttachRequest> + Unpin,
    heartbeats: mpsc::Sender<proto::Heartbeat>,
) -> Result<Infallible, End> {
    let silence = LONGEST_SILENCE.min(Duration::from_millis(session.worker.lease_ms) / 2);
    let (dispatcher, epoch) = (&session.cx.dispatcher, session.worker.epoch);
    let send_credit =
        |credit: &proto::Credit| dispatcher.credit(epoch, credit.capacity.min(session.worker.slots));
    loop {
        match next(&mut up, silence).await? {
            Up::Hello(_) => return Err(wire::invalid("a stream has one hello").into()),
            Up::Credit(credit) => send_credit(&credit).await,
            Up::Heartbeat(heartbeat) => {
                OptionFuture::from(heartbeat.credit.as_ref().map(send_credit)).await;
                // While the store is slow, one that finds others waiting adds nothing.
                let _ = heartbeats.try_send(heartbeat);
            }
            Up::Reports(proto::Reports { reports }) => {
                let earlier = session.unacknowledged.fetch_add(reports.len(), Relaxed);
                if earlier + reports.len() > MAX_UNACKNOWLEDGED {
                    return Err(retry("too many reports wait for their acknowledgement"));
                }
                for report in reports {
                    let report = check_artifacts(session, wire::report(session.id, report)?).await?;
                    dispatcher.report(report, epoch).await;
                }
            }
            Up::Goodbye(_) => {
                session.cx.engine.sessions.end(session.id, SessionEnd::Left, session.cx.clock.now()).await?;
                tracing::info!(worker = session.worker.name, session = %session.id, "a worker has left");
                return Err(End::Expired);
            }
        }
    }
}

/// Fails an attempt that names an artifact which its token has not uploaded.
async fn check_artifacts(session: &Session<'_>, mut report: Report) -> Result<Report, End> {
    let Session { cx, caller, inherited, .. } = session;
    if report.outcome == Outcome::Succeeded
        && !report.artifacts.is_empty()
        && !inherited.contains(&report.attempt)
        && let Some(file) = cx.worker_scope.foreign_artifact(caller, &report.artifacts).await?
    {
        report.reason = wire::truncated(format!("its worker has not uploaded the artifact {:?}", file.path));
        report.outcome = Outcome::Failed;
    }
    Ok(report)
}

async fn renew(
    session: &Session<'_>,
    mut heartbeats: mpsc::Receiver<proto::Heartbeat>,
) -> Result<Infallible, End> {
    loop {
        let heartbeat = heartbeats.recv().await.ok_or_else(|| retry("the stream has ended"))?;
        if session.worker.groups.is_empty() && heartbeat.held.is_empty() {
            let why = format!("token {:?} may no longer serve any of its groups", session.caller.actor.name);
            return Err(Status::permission_denied(why).into());
        }
        let status = wire::status(&heartbeat, session.worker.slots, session.cx.clock.now());
        session.cx.engine.sessions.renew(session.id, session.worker.epoch, &status).await?;
        session.send(Down::Renewed(proto::Renewed { sequence: heartbeat.sequence })).await?;
        session.reconcile(Some(wire::tokens(&heartbeat.held)?));
    }
}

/// Passes on a cancel at once, whichever gateway took it. Heartbeats make up for a lost watch.
async fn watch(session: &Session<'_>) -> Result<Infallible, End> {
    let signals = &session.cx.engine.signals;
    let mut seen = None;
    loop {
        let now = signals.read(Signal::Session(session.id)).await?;
        if seen.as_ref().map_or(!now.is_initial(), |seen| *seen != now) {
            session.reconcile(None);
        }
        signals.changed(seen.insert(now), session.cx.random.poll_interval()).await;
    }
}
