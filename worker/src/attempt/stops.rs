//! What can end an attempt early: the session, or its own timeout.

use std::time::Duration;

use futures::future::OptionFuture;
use porpoise_proto::Report;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::{report::not_started, session::Stop};

pub(super) struct Stops {
    received: mpsc::UnboundedReceiver<Stop>,
    /// With its end, until that has come.
    timeout: Option<(Duration, Instant)>,
    paused: Option<Instant>,
}

impl Stops {
    pub fn new(received: mpsc::UnboundedReceiver<Stop>, timeout: Option<Duration>) -> Self {
        Self { received, paused: None, timeout: timeout.map(|timeout| (timeout, Instant::now() + timeout)) }
    }

    /// `None` once no more can come. Safe to cancel.
    pub async fn next(&mut self) -> Option<Stop> {
        let due = OptionFuture::from(
            self.timeout.filter(|_| self.paused.is_none()).map(|(_, end)| sleep_until(end)),
        );
        tokio::select! {
            biased;
            Some(cause) = self.received.recv() => Some(cause),
            Some(()) = due => self.timeout.take().map(|(after, _)| Stop::TimedOut(after)),
            else => None,
        }
    }

    /// Does a step that comes before the attempt's start, and drops it at a stop. An error is how the attempt ends.
    pub async fn guard<T>(&mut self, step: impl Future<Output = Result<T, Report>>) -> Result<T, Report> {
        tokio::select! {
            biased;
            Some(cause) = self.next() => Err(not_started(cause.outcome(), cause.reason())),
            done = step => done,
        }
    }

    /// Stops the timeout's clock, for a wait that the task has no part in.
    pub fn pause(&mut self) {
        self.paused = Some(Instant::now());
    }

    pub fn resume(&mut self) {
        if let (Some(since), Some((_, end))) = (self.paused.take(), &mut self.timeout) {
            *end += since.elapsed();
        }
    }
}
