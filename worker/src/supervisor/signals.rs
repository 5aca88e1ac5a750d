//! When an attempt's processes get which signal. Times are milliseconds on the monotonic clock.

use rustix::process::Signal;

use super::protocol::{Deadlines, Termination};
use crate::session::Stop;

/// How long children that hold the output may outlive the script, to finish writing.
const LINGER: u64 = 500;
/// How often an ending tree is looked at, and, once that is due, killed again.
const ENDING_TICK: u64 = 10;
/// How often a running attempt's orphans are reaped.
const RUNNING_TICK: u64 = 1000;

#[derive(Default)]
pub(super) struct SignalTimer {
    grace: u64,
    lease: Option<Deadlines>,
    exited: bool,
    term_at: u64,
    kill_at: u64,
    has_sent_term: bool,
    termination: Option<Termination>,
}

impl SignalTimer {
    pub fn new(grace: u64, lease: Option<Deadlines>) -> Self {
        Self { grace, lease, term_at: u64::MAX, kill_at: u64::MAX, ..Self::default() }
    }

    /// The first stop, if it came before the script's own end.
    pub fn termination(&self) -> Option<&Termination> {
        self.termination.as_ref()
    }

    pub fn handle_renewal(&mut self, lease: Deadlines) {
        self.lease = self.lease.and(Some(lease));
    }

    pub fn handle_termination(&mut self, now: u64, termination: Termination) {
        self.end_at(now);
        if termination.at_once {
            self.kill_at = now;
        }
        if !self.exited {
            self.termination.get_or_insert(termination);
        }
    }

    /// The script has exited; `writing` if something it started still holds the output.
    pub fn handle_exit(&mut self, now: u64, writing: bool) {
        self.exited = true;
        self.end_at(if writing { now + LINGER } else { now });
    }

    pub fn handle_time(&mut self, now: u64) {
        if let Some(lease) = self.lease.filter(|lease| lease.stop_at <= now) {
            self.handle_termination(now, Stop::LeaseLost.into());
            self.kill_at = self.kill_at.min(lease.kill_at);
        }
    }

    pub fn poll_signal(&mut self, now: u64) -> Option<Signal> {
        if self.kill_at <= now {
            Some(Signal::KILL)
        } else if self.term_at <= now && !self.has_sent_term {
            self.has_sent_term = true;
            Some(Signal::TERM)
        } else {
            None
        }
    }

    /// How long the supervisor may sleep.
    pub fn max_sleep(&self, now: u64) -> u64 {
        if self.term_at != u64::MAX {
            return ENDING_TICK;
        }
        self.lease.map_or(u64::MAX, |lease| lease.stop_at.saturating_sub(now)).min(RUNNING_TICK)
    }

    fn end_at(&mut self, at: u64) {
        self.term_at = self.term_at.min(at);
        self.kill_at = self.kill_at.min(at + self.grace);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: Deadlines = Deadlines { stop_at: 8000, kill_at: 9000 };

    /// When SIGTERM and the first SIGKILL are sent to a tree that will not end.
    fn signals(mut timer: SignalTimer, mut now: u64) -> (Option<u64>, u64) {
        let mut term = None;
        loop {
            timer.handle_time(now);
            match timer.poll_signal(now) {
                Some(Signal::KILL) => return (term, now),
                Some(Signal::TERM) => assert_eq!(term.replace(now), None),
                _ => now += timer.max_sleep(now),
            }
        }
    }

    #[test]
    fn a_cancel_gives_the_grace_and_an_expiry_gives_none() {
        for (cause, expected) in [(Stop::Cancelled, (Some(100), 5100)), (Stop::Expired, (None, 100))] {
            let mut timer = SignalTimer::new(5000, Some(LEASE));
            timer.handle_termination(100, cause.into());
            assert_eq!(signals(timer, 100), expected);
        }
    }

    #[test]
    fn the_lease_cuts_any_grace_short() {
        assert_eq!(signals(SignalTimer::new(5000, Some(LEASE)), 0), (Some(8000), 9000));
        let mut timer = SignalTimer::new(5000, Some(LEASE));
        timer.handle_termination(7000, Stop::Cancelled.into());
        assert_eq!(signals(timer, 7000), (Some(7000), 9000));
    }

    #[test]
    fn a_renewal_moves_the_end() {
        let mut timer = SignalTimer::new(5000, Some(LEASE));
        timer.handle_renewal(Deadlines { stop_at: 20_500, kill_at: 21_500 });
        assert_eq!(signals(timer, 0), (Some(20_500), 21_500));
    }

    #[test]
    fn a_stop_after_the_scripts_end_does_not_change_its_outcome() {
        let mut timer = SignalTimer::new(5000, None);
        timer.handle_exit(100, true);
        assert_eq!(timer.poll_signal(100 + LINGER - 1), None);
        timer.handle_termination(200, Stop::Cancelled.into());
        assert_eq!(timer.termination(), None);
    }
}
