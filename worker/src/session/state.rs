//! The states of a session, and the events that move it between them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use porpoise_proto::{
    Assignment, Credit, Goodbye, Heartbeat, Hello, Load, MAX_MESSAGE_TO_GATEWAY, Outcome, Report, Reports,
    attach_request::Message as Up, attach_response::Message as Down,
};
use prost::Message;

use super::action::{Action, LeaseDeadlines, Settings, Stop};
use super::timing::Timing;
use crate::clock::millis;

/// How long a worker with nothing left to run waits for a gateway that does not answer.
pub(super) const GOODBYE_TIMEOUT: Duration = Duration::from_secs(3);

type Token = Vec<u8>;

/// One worker's session with its gateways: the stream, the lease, the attempts held and the drain.
///
/// Times are readings of one monotonic clock, from any origin. To drive it:
///
/// 1. Pass each event to its `handle_` method.
/// 2. Carry out what [`poll_action`](Self::poll_action) returns, in order, until it returns `None`.
///    Reports handled before then travel in one message.
/// 3. Wait for the next event, or call [`handle_timeout`](Self::handle_timeout) at
///    [`next_deadline`](Self::next_deadline).
///
/// The same events at the same times always give the same actions.
pub struct Session {
    settings: Settings,
    timing: Timing,
    id: u128,
    welcomed: bool,
    link: Link,
    dials: usize,
    last_dial: Duration,
    /// The number of the last heartbeat sent.
    sequence: u64,
    next_heartbeat: Duration,
    /// Heartbeats on this stream that await their answer, with the times they were sent.
    unanswered: VecDeque<(u64, Duration)>,
    /// `None` while the worker cannot be sure that it holds a lease.
    deadlines: Option<LeaseDeadlines>,
    load: Load,
    load_limit: Credit,
    /// Why the worker can run no task.
    unfit: Option<String>,
    /// The credit that the gateway last heard.
    announced: Credit,
    running: BTreeMap<Token, Running>,
    /// Ended, and not yet acknowledged.
    ended: BTreeMap<Token, Report>,
    /// Those of `ended` that this stream has not carried.
    unsent: VecDeque<Token>,
    /// Attempts of a session that is over. They fill slots until their processes are gone.
    abandoned: BTreeSet<Token>,
    drain: Option<Drain>,
    actions: VecDeque<Action>,
}

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Down {
        redial: Duration,
    },
    Greeting {
        until: Duration,
    },
    Attached,
    /// `Goodbye` is sent.
    Leaving,
    /// There will be no further stream; the worker exits once its processes are gone.
    Closed,
    Exited,
}

struct Running {
    at_most_once: bool,
    stopping: bool,
}

struct Drain {
    /// When running attempts are interrupted.
    until: Duration,
    interrupted: bool,
    idle_since: Option<Duration>,
}

impl Session {
    /// `seed` must be random: it is the first session's id, and later ids count up from it.
    pub fn new(settings: Settings, seed: u128, now: Duration) -> Self {
        Self {
            timing: Timing::new(settings.lease),
            id: seed,
            welcomed: false,
            link: Link::Down { redial: now },
            dials: 0,
            last_dial: now,
            sequence: 0,
            next_heartbeat: now,
            unanswered: VecDeque::new(),
            deadlines: None,
            load: Load::default(),
            load_limit: Credit { capacity: settings.slots, limited_by: String::new() },
            unfit: None,
            announced: Credit::default(),
            running: BTreeMap::new(),
            ended: BTreeMap::new(),
            unsent: VecDeque::new(),
            abandoned: BTreeSet::new(),
            drain: None,
            actions: VecDeque::new(),
            settings,
        }
    }

    /// The current session's id, which calls outside the stream carry.
    pub fn id(&self) -> [u8; 16] {
        self.id.to_be_bytes()
    }

    /// A message from the stream that the last [`Action::Dial`] opened.
    pub fn handle_message(&mut self, now: Duration, message: Down) {
        // A worker that was frozen reads old messages before its timer fires.
        self.enforce_deadlines(now);
        match (self.link, message) {
            (Link::Greeting { .. }, Down::Welcome(_)) => {
                self.link = Link::Attached;
                self.welcomed = true;
                self.unsent = self.ended.keys().cloned().collect();
                self.renew(now, self.sequence);
            }
            (Link::Greeting { .. } | Link::Attached | Link::Leaving, Down::Expired(_)) => self.expire(now),
            (Link::Attached, Down::Renewed(renewed)) => self.renew(now, renewed.sequence),
            (Link::Attached, Down::Assignments(batch)) => {
                batch.assignments.into_iter().for_each(|assignment| self.assign(assignment));
            }
            (Link::Attached, Down::Cancels(cancels)) => {
                cancels.tokens.into_iter().for_each(|token| self.stop(token, Stop::Cancelled));
            }
            (Link::Attached, Down::Acks(acks)) => {
                for token in &acks.tokens {
                    self.ended.remove(token);
                }
            }
            // Whatever matters in a message out of turn is repeated after the next heartbeat.
            _ => {}
        }
        self.advance_drain(now);
    }

    /// The stream ended, or could not be opened.
    pub fn handle_disconnect(&mut self, now: Duration) {
        match self.link {
            Link::Greeting { .. } | Link::Attached => self.hang_up(now),
            Link::Leaving => self.close(),
            Link::Down { .. } | Link::Closed | Link::Exited => {}
        }
        self.advance_drain(now);
    }

    /// The gateway will never accept this worker, or it gives up: it stops its attempts and exits.
    pub fn handle_refusal(&mut self) {
        self.abandon(Stop::Drained);
        self.close();
    }

    /// An attempt that [`Action::Start`] began has ended, and none of its processes is alive.
    pub fn handle_ended(&mut self, now: Duration, report: Report) {
        if self.running.remove(&report.token).is_some() {
            self.hold(report);
        } else {
            self.abandoned.remove(&report.token);
        }
        self.advance_drain(now);
    }

    /// A new sample of the machine's load, and the credit that the load limit allows for it.
    pub fn handle_load(&mut self, load: Load, load_limit: Credit) {
        (self.load, self.load_limit) = (load, load_limit);
    }

    /// Why the worker can run no task, or `None` once it can again. Call it before
    /// [`handle_ended`](Self::handle_ended) for the attempt that met the fault.
    pub fn handle_fitness(&mut self, now: Duration, unfit: Option<&str>) {
        self.unfit = unfit.map(|cause| format!("unfit: {cause}"));
        // Only a heartbeat stores the reason where people see it.
        self.next_heartbeat = now;
        self.handle_timeout(now);
    }

    /// Takes no more work, and leaves once the running attempts are reported.
    pub fn handle_drain(&mut self, now: Duration) {
        self.drain_until(now, now + self.settings.drain_grace);
    }

    /// Drains with no grace, or ends the grace of a drain that has begun.
    pub fn handle_abort(&mut self, now: Duration) {
        self.drain_until(now, now);
    }

    /// Does whatever is due. Calling it early is harmless.
    pub fn handle_timeout(&mut self, now: Duration) {
        self.enforce_deadlines(now);
        if self.silent_at().is_some_and(|at| at <= now) {
            self.hang_up(now);
        }
        self.advance_drain(now);
        match self.link {
            Link::Down { redial } if redial <= now => self.dial(now),
            Link::Attached if self.next_heartbeat <= now => {
                let heartbeat = self.heartbeat(now);
                self.actions.push_back(Action::Send(Up::Heartbeat(heartbeat)));
            }
            _ => {}
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        if let Some(action) = self.actions.pop_front() {
            return Some(action);
        }
        match self.link {
            // Credit goes first, or the slots that the reports free would be filled again.
            Link::Attached => self.poll_credit().or_else(|| self.poll_reports()).map(Action::Send),
            Link::Closed if self.abandoned.is_empty() => {
                self.link = Link::Exited;
                Some(Action::Exit)
            }
            _ => None,
        }
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        let link = match self.link {
            Link::Closed | Link::Exited => return None,
            Link::Down { redial } => Some(redial),
            Link::Attached => Some(self.next_heartbeat),
            Link::Greeting { .. } | Link::Leaving => None,
        };
        let deadlines = self.deadlines.map(|deadlines| deadlines.stop_at);
        [link, deadlines, self.silent_at(), self.drain_deadline()].into_iter().flatten().min()
    }

    fn dial(&mut self, now: Duration) {
        self.link = Link::Greeting { until: now + self.timing.greeting(self.deadlines.is_some()) };
        self.last_dial = now;
        let heartbeat = Some(self.heartbeat(now));
        let hello = Hello {
            session: self.id().to_vec(),
            resume: self.welcomed,
            name: self.settings.name.clone(),
            host: self.settings.host.clone(),
            version: porpoise_proto::VERSION.to_owned(),
            revision: Some(porpoise_proto::REVISION),
            groups: self.settings.groups.clone(),
            task_types: self.settings.task_types.clone(),
            slots: self.settings.slots,
            resources: Some(self.settings.resources),
            enforces_resources: self.settings.enforces_resources,
            lease_ms: millis(self.settings.lease),
            heartbeat,
        };
        self.actions.push_back(Action::Dial { gateway: self.dials % self.settings.gateways.get(), hello });
        self.dials += 1;
    }

    /// When the stream counts as stalled.
    fn silent_at(&self) -> Option<Duration> {
        match self.link {
            Link::Greeting { until } => Some(until),
            Link::Attached => self.unanswered.front().map(|(_, sent)| *sent + self.timing.silence),
            _ => None,
        }
    }

    fn hang_up(&mut self, now: Duration) {
        self.link = Link::Down { redial: now.max(self.last_dial + self.timing.redial) };
        self.unanswered.clear();
        self.actions.push_back(Action::HangUp);
    }

    fn close(&mut self) {
        if !matches!(self.link, Link::Closed | Link::Exited) {
            self.link = Link::Closed;
            self.actions.push_back(Action::HangUp);
        }
    }

    fn heartbeat(&mut self, now: Duration) -> Heartbeat {
        self.sequence += 1;
        self.unanswered.push_back((self.sequence, now));
        self.next_heartbeat = now + self.timing.heartbeat;
        self.announced = self.credit();
        Heartbeat {
            sequence: self.sequence,
            load: Some(self.load),
            held: self.running.keys().chain(self.ended.keys()).cloned().collect(),
            credit: Some(self.announced.clone()),
        }
    }

    fn renew(&mut self, now: Duration, sequence: u64) {
        let Some(index) = self.unanswered.iter().position(|(sent, _)| *sent == sequence) else { return };
        let deadlines = self.timing.deadlines(self.unanswered[index].1);
        self.unanswered.drain(..=index);
        if now < deadlines.stop_at {
            self.deadlines = Some(deadlines);
            self.actions.push_back(Action::Fence(deadlines));
        }
    }

    fn enforce_deadlines(&mut self, now: Duration) {
        if self.deadlines.take_if(|deadlines| deadlines.stop_at <= now).is_some() {
            self.stop_all(Stop::LeaseLost, |running| !running.at_most_once);
        }
    }

    fn expire(&mut self, now: Duration) {
        self.abandon(Stop::Expired);
        if self.drain.is_some() {
            return self.close();
        }
        self.id = self.id.wrapping_add(1);
        self.welcomed = false;
        self.hang_up(now);
    }

    /// Gives up every attempt, with no report.
    fn abandon(&mut self, cause: Stop) {
        self.deadlines = None;
        self.ended.clear();
        while let Some((token, _)) = self.running.pop_first() {
            self.abandoned.insert(token.clone());
            self.actions.push_back(Action::Stop { token, cause });
        }
    }

    fn assign(&mut self, assignment: Assignment) {
        let token = &assignment.token;
        if self.running.contains_key(token) || self.ended.contains_key(token) {
            return;
        }
        let reason = if self.drain.is_some() {
            "the worker is draining".into()
        } else if let Some(unfit) = &self.unfit {
            format!("the worker is {unfit}")
        } else if self.deadlines.is_none() {
            "the worker could not renew its lease".into()
        } else if self.running.len() + self.abandoned.len() >= self.settings.slots as usize {
            "the worker has no free slot".into()
        } else {
            let running = Running { at_most_once: assignment.at_most_once, stopping: false };
            self.running.insert(token.clone(), running);
            return self.actions.push_back(Action::Start(assignment));
        };
        let outcome = Outcome::Returned.into();
        self.hold(Report { token: assignment.token, outcome, reason, ..Report::default() });
    }

    fn hold(&mut self, report: Report) {
        self.unsent.push_back(report.token.clone());
        self.ended.insert(report.token.clone(), report);
    }

    fn stop(&mut self, token: Token, cause: Stop) {
        if let Some(running) = self.running.get_mut(&token).filter(|running| !running.stopping) {
            running.stopping = true;
            self.actions.push_back(Action::Stop { token, cause });
        }
    }

    fn stop_all(&mut self, cause: Stop, chosen: impl Fn(&Running) -> bool) {
        let tokens = self.running.iter().filter(|(_, running)| chosen(running));
        for token in tokens.map(|(token, _)| token.clone()).collect::<Vec<_>>() {
            self.stop(token, cause);
        }
    }

    fn credit(&self) -> Credit {
        let limited = |capacity, reason: &str| Credit { capacity, limited_by: reason.to_owned() };
        let free = self.settings.slots.saturating_sub(self.abandoned.len() as u32);
        if self.drain.is_some() {
            limited(0, "draining")
        } else if let Some(unfit) = &self.unfit {
            limited(0, unfit)
        } else if self.link == Link::Attached && self.deadlines.is_none() {
            limited(0, "waiting for its lease to be renewed")
        } else if free < self.load_limit.capacity {
            limited(free, "stopping the tasks of an expired lease")
        } else {
            self.load_limit.clone()
        }
    }

    /// A change in the figures alone waits for the next heartbeat.
    fn poll_credit(&mut self) -> Option<Up> {
        let credit = self.credit();
        (credit.capacity != self.announced.capacity).then(|| {
            self.announced = credit.clone();
            Up::Credit(credit)
        })
    }

    fn poll_reports(&mut self) -> Option<Up> {
        let (mut reports, mut bytes) = (Vec::new(), 0);
        while let Some(token) = self.unsent.pop_front() {
            if let Some(report) = self.ended.get(&token) {
                bytes += report.encoded_len();
                // The largest report nearly fills a message, and so goes alone.
                if bytes > MAX_MESSAGE_TO_GATEWAY / 2 && !reports.is_empty() {
                    self.unsent.push_front(token);
                    break;
                }
                reports.push(report.clone());
            }
        }
        (!reports.is_empty()).then_some(Up::Reports(Reports { reports }))
    }

    fn drain_until(&mut self, now: Duration, until: Duration) {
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
        let timeout = drain.idle_since? + GOODBYE_TIMEOUT;
        Some(if self.ended.is_empty() { timeout } else { timeout.max(drain.until) })
    }

    fn drain_deadline(&self) -> Option<Duration> {
        let grace = self.drain.as_ref().filter(|drain| !drain.interrupted).map(|drain| drain.until);
        grace.into_iter().chain(self.give_up_at()).min()
    }

    fn advance_drain(&mut self, now: Duration) {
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
                self.link = Link::Leaving;
                self.actions.push_back(Action::Send(Up::Goodbye(Goodbye {})));
            }
            Link::Down { .. } if reported => self.close(),
            _ if self.give_up_at().is_some_and(|at| at <= now) => self.close(),
            _ => {}
        }
    }
}
