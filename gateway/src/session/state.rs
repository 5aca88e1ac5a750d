//! What the two directions of a worker's stream share.

use std::collections::BTreeSet;
use std::sync::{Arc, atomic::AtomicUsize};

use porpoise_engine::Error;
use porpoise_proto::{AttachResponse, attach_request, attach_response};
use porpoise_schema::{AttemptId, SessionId, record::Worker};
use tokio::sync::mpsc;
use tonic::Status;

use crate::dispatcher::{Command, Message};
use crate::{auth::Caller, context::Context};

pub(super) type Up = attach_request::Message;
pub(super) type Down = attach_response::Message;

/// Why a stream ends.
pub(super) enum End {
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
pub(super) fn retry(why: impl ToString) -> End {
    Status::unavailable(why.to_string()).into()
}

pub(super) struct Session<'a> {
    pub cx: &'a Context,
    pub caller: &'a Caller,
    pub id: SessionId,
    pub worker: Arc<Worker>,
    /// Attempts that began under a gateway which kept no record of who uploaded what.
    pub inherited: BTreeSet<AttemptId>,
    pub unacknowledged: AtomicUsize,
    pub down: &'a mpsc::Sender<AttachResponse>,
    /// The dispatcher holds the only strong sender, and drops it to end the stream.
    pub commands: mpsc::WeakUnboundedSender<Command>,
}

impl Session<'_> {
    pub fn reconcile(&self, listed: Option<BTreeSet<AttemptId>>) {
        self.commands.upgrade().map(|commands| commands.send(Command::Reconcile(listed)));
    }

    pub async fn send(&self, message: Down) -> Result<(), End> {
        let sent = self.down.send(AttachResponse { message: Some(message) }).await;
        sent.map_err(|_| retry("the worker has gone"))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.cx.dispatcher.send(Message::Left(self.worker.epoch));
    }
}
