//! What a [`Session`](super::Session) is given at its start, and what it asks of its driver.

use std::{num::NonZeroUsize, time::Duration};

use porpoise_proto::{Assignment, Hello, Outcome, Resources, attach_request};

#[derive(Clone, Debug)]
pub struct Settings {
    pub name: String,
    pub host: String,
    pub groups: Vec<String>,
    pub task_types: Vec<String>,
    pub slots: u32,
    pub resources: Resources,
    pub enforces_resources: bool,
    pub lease: Duration,
    pub drain_grace: Duration,
    /// How many gateways there are to dial in turn.
    pub gateways: NonZeroUsize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Open a stream to the gateway of this index, with `hello` as its first message.
    Dial {
        gateway: usize,
        hello: Hello,
    },
    /// Drop the stream, and pass on nothing more from it.
    HangUp,
    Send(attach_request::Message),
    /// Run an attempt. Exactly one `handle_ended` must follow, whatever becomes of it.
    Start(Assignment),
    /// Stop an attempt. One that has already ended by itself keeps its own outcome.
    Stop {
        token: Vec<u8>,
        cause: Stop,
    },
    /// The lease was renewed. These deadlines must be kept even if the worker's process freezes.
    Fence(LeaseDeadlines),
    /// Nothing is running and nothing more will happen.
    Exit,
}

/// When attempts that another worker could be given must end, unless the lease is renewed first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LeaseDeadlines {
    /// SIGTERM.
    pub stop_at: Duration,
    /// SIGKILL.
    pub kill_at: Duration,
}

/// Why an attempt is stopped before its own end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Cancelled,
    /// It ran for this long, which is its timeout. The driver keeps that timer, not the session.
    TimedOut(Duration),
    /// The worker is leaving and can wait no longer.
    Drained,
    LeaseLost,
    /// The session is over. The attempt may already be running elsewhere, so it gets no grace.
    Expired,
}

impl Stop {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Cancelled => Outcome::Cancelled,
            Self::TimedOut(_) => Outcome::Failed,
            Self::Drained | Self::LeaseLost | Self::Expired => Outcome::Interrupted,
        }
    }

    pub fn reason(self) -> String {
        match self {
            Self::Cancelled => "cancelled".to_owned(),
            Self::TimedOut(after) => format!("timed out after {after:?}"),
            Self::Drained => "the worker was stopped".to_owned(),
            Self::LeaseLost | Self::Expired => "the worker could not renew its lease".to_owned(),
        }
    }
}
