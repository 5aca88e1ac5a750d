//! When a session may end.

use std::time::Duration;

use porpoise_schema::{SessionId, record::Worker};

use super::Checker;
use crate::violation::CheckResult;

impl Checker {
    pub fn handle_goodbye(&mut self, session: SessionId) {
        self.leaving.insert(session);
    }

    /// The store answers nothing for `time` from `now`.
    pub fn handle_outage(&mut self, now: Duration, time: Duration) {
        self.outages.push(now..now + time);
    }

    pub(super) fn check_session(
        &mut self,
        session: SessionId,
        before: &Option<Worker>,
        after: &Option<Worker>,
        now: Duration,
    ) -> CheckResult {
        let is_live = |worker: &Option<Worker>| worker.as_ref().is_some_and(|worker| !worker.ended);
        if is_live(after) {
            if before.as_ref().map(|it| it.beats) != after.as_ref().map(|it| it.beats) {
                self.renewed.insert(session, now);
            }
        } else if is_live(before) && !self.leaving.contains(&session) {
            let (lease, renewed) = (self.scenario.lease, self.renewed[&session]);
            // A long outage that began while the lease stood gives the worker a whole lease again.
            let long = self.outages.iter().filter(|outage| outage.end - outage.start > lease / 2);
            let back = long.filter(|outage| outage.start < renewed + lease).map(|outage| outage.end);
            let silence = now.saturating_sub(back.fold(renewed, Duration::max));
            let has_expired = silence >= lease;
            ensure!(has_expired, Leases, "session {session} ends after {silence:?} of a {lease:?} lease");
            let is_mild = self.scenario.is_mild;
            ensure!(!is_mild, Leases, "session {session} is lost to an outage shorter than half a lease");
        }
        Ok(())
    }
}
