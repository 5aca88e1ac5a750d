//! The intervals that follow from the length of the lease.
//!
//! An outage of half a lease must stop nothing. It may begin a tenth of a lease after the last
//! renewal and be followed by a tenth of waiting to redial, which leaves a tenth before the deadline.

use std::time::Duration;

use super::action::LeaseDeadlines;

pub(super) struct Timing {
    lease: Duration,
    pub heartbeat: Duration,
    /// The least time between two dials.
    pub redial: Duration,
    /// How long a heartbeat may go unanswered before its stream is dropped.
    pub silence: Duration,
}

impl Timing {
    pub fn new(lease: Duration) -> Self {
        let heartbeat = (lease / 10).min(Duration::from_secs(5));
        Self { lease, heartbeat, redial: (lease / 20).min(Duration::from_secs(1)), silence: heartbeat * 3 }
    }

    /// How long to wait for `Welcome`. A frozen gateway must not use up the lease. With no lease to save there is
    /// no hurry, and hanging up on a slow gateway again and again would never get one.
    pub fn greeting(&self, leased: bool) -> Duration {
        if leased {
            self.silence.min(Duration::from_secs(2))
        } else {
            self.silence.max(Duration::from_secs(5))
        }
    }

    /// The gateway's wait for the next heartbeat cannot have begun before this one was `sent`.
    pub fn deadlines(&self, sent: Duration) -> LeaseDeadlines {
        LeaseDeadlines { stop_at: sent + self.lease * 8 / 10, kill_at: sent + self.lease * 9 / 10 }
    }
}
