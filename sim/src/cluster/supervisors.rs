//! The attempts on one machine. As under real supervisors, they obey the lease deadlines even while
//! their worker's process is frozen. The checker is told what each really does.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use porpoise_proto::{Outcome, Report};
use porpoise_schema::{AttemptId, SessionId};
use porpoise_worker::{LeaseDeadlines, Stop};
use serde_json::json;

use crate::{checker::label, scenario::EXIT_CODE, world::World};

/// The longest that an attempt takes to die after SIGTERM.
const KILL_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Supervisors {
    world: Arc<World>,
    live: BTreeMap<AttemptId, Attempt>,
    lease: LeaseDeadlines,
    /// Those that the worker has not read yet.
    pub reports: Vec<Report>,
}

struct Attempt {
    ends_at: Duration,
    outcome: Outcome,
    /// It obeys the lease deadlines, and has not reached them yet.
    needs_lease: bool,
    stopping: bool,
    exit_delay: Duration,
}

impl Attempt {
    fn stop(&mut self, now: Duration, cause: Stop) {
        if now < self.ends_at && !std::mem::replace(&mut self.stopping, true) {
            self.outcome = cause.outcome();
        }
        let grace = if cause == Stop::Expired { Duration::ZERO } else { self.exit_delay };
        self.ends_at = self.ends_at.min(now + grace);
    }
}

impl Supervisors {
    pub fn new(world: Arc<World>) -> Self {
        Self { world, live: BTreeMap::new(), lease: LeaseDeadlines::default(), reports: Vec::new() }
    }

    pub fn start(&mut self, id: AttemptId, session: SessionId, at_most_once: bool) {
        let (world, rng) = (&self.world, &self.world.rng);
        world.check(|checker| checker.handle_start(id, session));
        let behaviour = world.checker().attempt_spec(id).map(|spec| (spec.longest_ms, spec.failure_percent));
        let Some((longest_ms, failure_percent)) = behaviour else { return };
        let attempt = Attempt {
            ends_at: world.now() + rng.up_to(Duration::from_millis(longest_ms)),
            outcome: if rng.percent(failure_percent) { Outcome::Failed } else { Outcome::Succeeded },
            needs_lease: !at_most_once,
            stopping: false,
            exit_delay: rng.up_to(*rng.pick(&[Duration::ZERO, KILL_GRACE])),
        };
        self.live.insert(id, attempt);
    }

    pub fn stop(&mut self, id: AttemptId, cause: Stop) {
        if let Some(attempt) = self.live.get_mut(&id) {
            attempt.stop(self.world.now(), cause);
        }
    }

    pub fn renew(&mut self, lease: LeaseDeadlines) {
        self.lease = lease;
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        let due = |it: &Attempt| if it.needs_lease { it.ends_at.min(self.lease.stop_at) } else { it.ends_at };
        self.live.values().map(due).min()
    }

    /// Does what is due.
    pub fn advance(&mut self) {
        let now = self.world.now();
        for attempt in self.live.values_mut().filter(|it| it.needs_lease && self.lease.stop_at <= now) {
            attempt.needs_lease = false;
            attempt.stop(now, Stop::LeaseLost);
            attempt.ends_at = attempt.ends_at.min(self.lease.kill_at);
        }
        for (id, Attempt { outcome, .. }) in self.live.extract_if(.., |_, attempt| attempt.ends_at <= now) {
            self.world.trace(format_args!("{} ends: {outcome:?}", label(id)));
            self.world.checker().handle_end(id, outcome);
            let exit_code = (outcome == Outcome::Failed).then_some(EXIT_CODE);
            let (token, outcome) = (id.to_token(), outcome.into());
            let outputs_json = json!({"result": label(id)}).to_string().into();
            self.reports.push(Report {
                token,
                outcome,
                reason: label(id),
                outputs_json,
                exit_code,
                ..Report::default()
            });
        }
    }

    pub fn mark_frozen(&self, frozen: bool) {
        self.live.keys().for_each(|&id| self.world.checker().handle_frozen(id, frozen));
    }

    /// The worker is dead, and its attempts die with it.
    pub fn kill(self) {
        self.live.keys().for_each(|&id| self.world.checker().handle_end(id, Outcome::Interrupted));
    }
}
