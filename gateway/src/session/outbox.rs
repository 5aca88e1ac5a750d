//! What a gateway sends a worker about its attempts.
//!
//! Commands are carried out strictly one after another. That is what keeps an attempt from running
//! twice: if the store shows an attempt as held, its result is not yet committed, so sending it again
//! comes before its acknowledgement, and the worker still knows the token.

use std::sync::{Weak, atomic::Ordering::Relaxed};
use std::{collections::BTreeSet, convert::Infallible};

use futures::future::join_all;
use porpoise_engine::{Claim, Error, Prefetched, Report};
use porpoise_proto as proto;
use porpoise_schema::{AttemptId, record::Outcome};
use prost::Message;
use tokio::sync::mpsc;

use super::assignment::{self, Unsendable};
use super::state::{Down, End, Session, retry};
use super::wire;
use crate::dispatcher::Command;

/// How many assignments are made ready at once. All of them are finished before anything else is awaited, since one that
/// stood still while it filled a cache would hold up the dispatcher.
const PREPARED_AT_ONCE: usize = 16;
/// About how many bytes of them go in a message.
const MESSAGE_BYTES: usize = 1 << 20;
/// A heartbeat lacks all the attempts that were on their way, and sending one again costs a transaction. So beyond this
/// many, they are sent only if the next heartbeat lacks them too.
const RESENT_AT_ONCE: usize = 4;

pub(super) struct Outbox<'a> {
    session: &'a Session<'a>,
    /// Attempts not yet acknowledged that the worker has listed or been sent.
    known: BTreeSet<AttemptId>,
    /// Those that ended here without reaching the worker, and so must never be sent.
    withheld: BTreeSet<AttemptId>,
    /// Those that the last heartbeat lacked, and that were not sent again. `None` until the hello's list has been seen.
    lacked: Option<BTreeSet<AttemptId>>,
}

impl<'a> Outbox<'a> {
    pub(super) fn new(session: &'a Session<'a>) -> Self {
        Self { session, known: BTreeSet::new(), withheld: BTreeSet::new(), lacked: None }
    }

    pub(super) async fn run(
        mut self,
        mut inbox: mpsc::UnboundedReceiver<Command>,
    ) -> Result<Infallible, End> {
        loop {
            match inbox.recv().await.ok_or_else(|| retry("the stream must be opened again"))? {
                Command::Assign(mut claims, prefetched) => {
                    claims.retain(|claim| {
                        !self.known.contains(&claim.attempt) && !self.withheld.contains(&claim.attempt)
                    });
                    self.assign(claims, &prefetched).await?;
                }
                Command::Ack(attempts) => {
                    for attempt in &attempts {
                        self.known.remove(attempt);
                        self.withheld.remove(attempt);
                    }
                    self.session.unacknowledged.fetch_sub(attempts.len(), Relaxed);
                    self.session.send(Down::Acks(proto::Acks { tokens: tokens(attempts) })).await?;
                }
                Command::Reconcile(listed) => self.reconcile(listed).await?,
            }
        }
    }

    async fn reconcile(&mut self, listed: Option<BTreeSet<AttemptId>>) -> Result<(), End> {
        let Session { cx, id, worker, .. } = self.session;
        let held = cx.engine.sessions.held(*id, worker.epoch).await?;
        let mut unheld = listed.clone().unwrap_or_default();
        let (mut missing, mut cancels) = (Vec::new(), Vec::new());
        let lacked_before = listed.as_ref().and_then(|_| self.lacked.replace(BTreeSet::new()));
        for (attempt, held) in held {
            let was_listed = unheld.remove(&attempt);
            if was_listed {
                self.known.insert(attempt);
            }
            let was_sent = self.known.contains(&attempt);
            if self.withheld.contains(&attempt) {
                continue;
            }
            if held.cancelled && !was_sent {
                self.cannot_send(attempt, Unsendable::Halted).await?;
                continue;
            }
            if !was_sent || listed.is_some() && !was_listed {
                if missing.len() >= RESENT_AT_ONCE
                    && lacked_before.as_ref().is_some_and(|it| !it.contains(&attempt))
                {
                    self.lacked.get_or_insert_default().insert(attempt);
                } else {
                    missing.push(attempt);
                }
            }
            if held.cancelled {
                cancels.push(attempt);
            }
        }
        self.send_from_store(missing).await?;
        cancels.extend(unheld);
        if !cancels.is_empty() {
            self.session.send(Down::Cancels(proto::Cancels { tokens: tokens(cancels) })).await?;
        }
        Ok(())
    }

    async fn send_from_store(&mut self, attempts: Vec<AttemptId>) -> Result<(), End> {
        let Session { cx, id, .. } = self.session;
        let mut claims = Vec::new();
        for some in attempts.chunks(PREPARED_AT_ONCE) {
            let reads = Vec::from_iter(some.iter().map(|&attempt| cx.engine.launcher.claim_of(*id, attempt)));
            for (&attempt, claim) in some.iter().zip(join_all(reads).await) {
                match claim {
                    Ok(claim) => claims.push(claim),
                    Err(error) => self.cannot_send(attempt, error.into()).await?,
                }
            }
        }
        self.assign(claims, &Weak::new()).await
    }

    async fn assign(&mut self, claims: Vec<Claim>, prefetched: &Weak<Prefetched>) -> Result<(), End> {
        let engine = &self.session.cx.engine;
        let prepare = |claim: Claim| async move {
            (claim.attempt, assignment::prepare(engine, &claim, prefetched.upgrade().as_deref()).await)
        };
        let (mut claims, mut prepared) = (claims.into_iter(), Vec::new().into_iter());
        let (mut assignments, mut bytes) = (Vec::new(), 0);
        loop {
            if prepared.as_slice().is_empty() {
                prepared = join_all(claims.by_ref().take(PREPARED_AT_ONCE).map(prepare)).await.into_iter();
            }
            let next = prepared.next();
            let is_last = next.is_none();
            match next {
                Some((attempt, Ok(assignment))) => {
                    self.known.insert(attempt);
                    bytes += assignment.encoded_len();
                    assignments.push(assignment);
                }
                Some((attempt, Err(error))) => self.cannot_send(attempt, error).await?,
                None => {}
            }
            if bytes >= MESSAGE_BYTES || is_last && bytes > 0 {
                bytes = 0;
                let assignments = std::mem::take(&mut assignments);
                self.session.send(Down::Assignments(proto::Assignments { assignments })).await?;
                // The embedded store never makes this wait, and heartbeats share the task.
                if !is_last {
                    tokio::task::yield_now().await;
                }
            }
            if is_last {
                return Ok(());
            }
        }
    }

    /// An error of the store ends the stream, and the next one tries again. Anything else ends the
    /// attempt, unless it has been sent before: then only the next stream's hello can say whether the
    /// worker is running it.
    async fn cannot_send(&mut self, attempt: AttemptId, why: Unsendable) -> Result<(), End> {
        match why {
            Unsendable::Failed(error @ Error::Store(_)) => return Err(error.into()),
            _ if self.known.contains(&attempt) => {
                return Err(retry("an assignment may not have arrived, and cannot be sent again"));
            }
            Unsendable::Halted => {
                self.withhold(attempt, Outcome::Cancelled, "cancelled before it started".into()).await
            }
            Unsendable::Failed(error) => {
                self.withhold(attempt, Outcome::Unrunnable, wire::truncated(error.to_string())).await
            }
        }
        Ok(())
    }

    async fn withhold(&mut self, attempt: AttemptId, outcome: Outcome, reason: String) {
        let Session { cx, id, worker, .. } = self.session;
        self.withheld.insert(attempt);
        self.session.unacknowledged.fetch_add(1, Relaxed);
        cx.dispatcher.report(Report::bare(*id, attempt, outcome, reason), worker.epoch).await;
    }
}

fn tokens(attempts: Vec<AttemptId>) -> Vec<Vec<u8>> {
    attempts.into_iter().map(AttemptId::to_token).collect()
}
