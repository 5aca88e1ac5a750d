//! The attempts on one machine. Like real keepers, they obey the fence even while their worker's
//! process is frozen. They write the ledger.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use porpoise_proto::{Outcome, Report};
use porpoise_schema::{AttemptId, SessionId};
use porpoise_worker::{LeaseDeadlines, Stop};

use crate::{judge::stamp, world::World};

/// The longest that an attempt takes to die after SIGTERM.
const KILL_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Keepers {
    world: Arc<World>,
    live: BTreeMap<AttemptId, Attempt>,
    fence: LeaseDeadlines,
    /// Those that the worker has not read yet.
    pub reports: Vec<Report>,
}

struct Attempt {
    ends_at: Duration,
    outcome: Outcome,
    /// It obeys the fence, and has not met it yet.
    fenced: bool,
    stopping: bool,
    slow_to_die: Duration,
}

impl Attempt {
    fn stop(&mut self, now: Duration, cause: Stop) {
        if now < self.ends_at && !std::mem::replace(&mut self.stopping, true) {
            self.outcome = cause.outcome();
        }
        let grace = if cause == Stop::Expired { Duration::ZERO } else { self.slow_to_die };
        self.ends_at = self.ends_at.min(now + grace);
    }
}

impl Keepers {
    pub fn new(world: Arc<World>) -> Self {
        Self { world, live: BTreeMap::new(), fence: LeaseDeadlines::default(), reports: Vec::new() }
    }

    pub fn start(&mut self, id: AttemptId, session: SessionId, at_most_once: bool) {
        let (world, chance) = (&self.world, &self.world.chance);
        world.check(|judge| judge.handle_start(id, session));
        let Some(step) = world.judge().step(id).map(|step| (step.longest_ms, step.failure_percent)) else {
            return;
        };
        let (longest_ms, failure_percent) = step;
        let attempt = Attempt {
            ends_at: world.now() + chance.up_to(Duration::from_millis(longest_ms)),
            outcome: if chance.percent(failure_percent) { Outcome::Failed } else { Outcome::Succeeded },
            fenced: !at_most_once,
            stopping: false,
            slow_to_die: chance.up_to(*chance.pick(&[Duration::ZERO, KILL_GRACE])),
        };
        self.live.insert(id, attempt);
    }

    pub fn stop(&mut self, id: AttemptId, cause: Stop) {
        if let Some(attempt) = self.live.get_mut(&id) {
            attempt.stop(self.world.now(), cause);
        }
    }

    pub fn renew(&mut self, fence: LeaseDeadlines) {
        self.fence = fence;
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        let due = |it: &Attempt| if it.fenced { it.ends_at.min(self.fence.stop_at) } else { it.ends_at };
        self.live.values().map(due).min()
    }

    /// Does what is due.
    pub fn advance(&mut self) {
        let now = self.world.now();
        for attempt in self.live.values_mut().filter(|attempt| attempt.fenced && self.fence.stop_at <= now) {
            attempt.fenced = false;
            attempt.stop(now, Stop::LeaseLost);
            attempt.ends_at = attempt.ends_at.min(self.fence.kill_at);
        }
        for (id, Attempt { outcome, .. }) in self.live.extract_if(.., |_, attempt| attempt.ends_at <= now) {
            self.world.trace(format_args!("{} ends: {outcome:?}", stamp(id)));
            self.world.judge().handle_end(id, outcome);
            let (token, outcome) = (id.to_token(), outcome.into());
            self.reports.push(Report { token, outcome, reason: stamp(id), ..Report::default() });
        }
    }

    pub fn mark_frozen(&self, frozen: bool) {
        self.live.keys().for_each(|&id| self.world.judge().handle_frozen(id, frozen));
    }

    /// The worker is dead, and its attempts die with it.
    pub fn kill(self) {
        self.live.keys().for_each(|&id| self.world.judge().handle_end(id, Outcome::Interrupted));
    }
}
