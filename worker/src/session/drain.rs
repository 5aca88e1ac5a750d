//! How a session ends when the worker is told to stop.

use std::time::Duration;

use porpoise_proto::Goodbye;

use super::{Action, Link, Session, Stop, Up};

/// How long a worker with nothing left to run waits for a gateway that does not answer.
pub(super) const PARTING: Duration = Duration::from_secs(3);

pub(super) struct Drain {
    /// When running attempts are interrupted.
    until: Duration,
    interrupted: bool,
    idle_since: Option<Duration>,
}

impl Session {
    pub(super) fn drain_until(&mut self, now: Duration, until: Duration) {
        match &mut self.drain {
            Some(drain) => drain.until = drain.until.min(until),
            None => {
                self.drain = Some(Drain { until, interrupted: false, idle_since: None });
                self.next_heartbeat = now;
            }
        }
        self.handle_timeout(now);
    }

    /// When a draining worker with nothing running stops waiting for a gateway.
    fn give_up_at(&self) -> Option<Duration> {
        let drain = self.drain.as_ref()?;
        let parting = drain.idle_since? + PARTING;
        Some(if self.ended.is_empty() { parting } else { parting.max(drain.until) })
    }

    pub(super) fn drain_deadline(&self) -> Option<Duration> {
        let grace = self.drain.as_ref().filter(|drain| !drain.interrupted).map(|drain| drain.until);
        grace.into_iter().chain(self.give_up_at()).min()
    }

    pub(super) fn advance_drain(&mut self, now: Duration) {
        let Some(drain) = &mut self.drain else { return };
        if !drain.interrupted && drain.until <= now {
            drain.interrupted = true;
            self.stop_all(Stop::Drained, |_| true);
        }
        let Some(drain) = self.drain.as_mut().filter(|_| self.running.is_empty()) else { return };
        drain.idle_since.get_or_insert(now);
        let reported = self.ended.is_empty();
        match self.link {
            Link::Attached if reported => {
                self.link = Link::Parting;
                self.actions.push_back(Action::Send(Up::Goodbye(Goodbye {})));
            }
            Link::Down { .. } if reported => self.close(),
            _ if self.give_up_at().is_some_and(|at| at <= now) => self.close(),
            _ => {}
        }
    }
}
