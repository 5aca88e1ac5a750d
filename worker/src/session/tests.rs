//! Scenarios on virtual time. The lease is 10 s, so heartbeats are 1 s apart.

use std::{num::NonZeroUsize, time::Duration};

use porpoise_proto::{attach_request::Message as Up, attach_response::Message as Down, *};

use super::action::{Action, LeaseDeadlines, Settings, Stop};
use super::state::{GOODBYE_TIMEOUT, Session};

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[derive(Clone, Copy, PartialEq)]
enum Gateway {
    Answering,
    Refusing,
    Silent,
}

/// A session with two slots and two gateways, which answer greetings and heartbeats by themselves.
struct World {
    session: Session,
    now: Duration,
    gateway: Gateway,
    seen: Vec<(Duration, Action)>,
}

impl World {
    fn with_slots(slots: u32) -> Self {
        let settings = Settings {
            resources: Default::default(),
            enforces_resources: false,
            name: "w".into(),
            host: "h".into(),
            groups: vec!["default".into()],
            task_types: vec!["noop".into()],
            slots,
            lease: secs(10),
            drain_grace: secs(30),
            gateways: NonZeroUsize::new(2).unwrap(),
        };
        let session = Session::new(settings, 7, secs(0));
        let mut world = Self { session, now: secs(0), gateway: Gateway::Answering, seen: Vec::new() };
        world.run_until(secs(0));
        world.seen.clear();
        world
    }

    fn new() -> Self {
        Self::with_slots(2)
    }

    fn settle(&mut self) {
        while let Some(action) = self.session.poll_action() {
            match (&action, self.gateway) {
                (Action::Dial { .. }, Gateway::Answering) => {
                    self.session.handle_message(self.now, Down::Welcome(Welcome::default()));
                }
                (Action::Dial { .. }, Gateway::Refusing) => self.session.handle_disconnect(self.now),
                (Action::Send(Up::Heartbeat(beat)), Gateway::Answering) => {
                    self.session.handle_message(self.now, Down::Renewed(Renewed { sequence: beat.sequence }));
                }
                _ => {}
            }
            self.seen.push((self.now, action));
        }
    }

    fn run_until(&mut self, end: Duration) {
        self.settle();
        while let Some(deadline) = self.session.next_deadline().filter(|deadline| *deadline <= end) {
            self.now = self.now.max(deadline);
            self.session.handle_timeout(self.now);
            self.settle();
        }
        self.now = end;
    }

    fn receive(&mut self, message: Down) {
        self.session.handle_message(self.now, message);
        self.settle();
    }

    /// Tokens from 100 up are of attempts that run at most once.
    fn assign(&mut self, tokens: &[u8]) {
        let assignment =
            |&token| Assignment { token: vec![token], at_most_once: token >= 100, ..Default::default() };
        self.receive(Down::Assignments(Assignments { assignments: tokens.iter().map(assignment).collect() }));
    }

    fn end(&mut self, tokens: &[u8]) {
        for &token in tokens {
            let outcome = Outcome::Succeeded.into();
            self.session.handle_ended(self.now, Report { token: vec![token], outcome, ..Report::default() });
        }
        self.settle();
    }

    fn ack(&mut self, token: u8) {
        self.receive(Down::Acks(Acks { tokens: vec![vec![token]] }));
    }

    fn disconnect(&mut self, gateway: Gateway) {
        self.gateway = gateway;
        self.session.handle_disconnect(self.now);
        self.settle();
    }

    fn drain(&mut self) {
        self.session.handle_drain(self.now);
        self.settle();
    }

    fn pick<T>(&self, pick: impl Fn(Duration, &Action) -> Option<T>) -> Vec<T> {
        self.seen.iter().filter_map(|(at, action)| pick(*at, action)).collect()
    }

    fn times_of(&self, wanted: Action) -> Vec<Duration> {
        self.pick(|at, action| (*action == wanted).then_some(at))
    }

    fn started(&self) -> Vec<u8> {
        self.pick(|_, action| if let Action::Start(start) = action { Some(start.token[0]) } else { None })
    }

    fn stopped(&self) -> Vec<(Duration, u8, Stop)> {
        self.pick(|at, action| match action {
            Action::Stop { token, cause } => Some((at, token[0], *cause)),
            _ => None,
        })
    }

    fn dials(&self) -> Vec<(Duration, usize, Hello)> {
        self.pick(|at, action| match action {
            Action::Dial { gateway, hello } => Some((at, *gateway, hello.clone())),
            _ => None,
        })
    }

    /// One list for each message.
    fn reports(&self) -> Vec<Vec<(u8, Outcome)>> {
        self.pick(|_, action| match action {
            Action::Send(Up::Reports(batch)) => {
                Some(batch.reports.iter().map(|report| (report.token[0], report.outcome())).collect())
            }
            _ => None,
        })
    }

    fn capacity(&self) -> u32 {
        let credits = self.pick(|_, action| match action {
            Action::Dial { hello, .. } => hello.heartbeat.clone()?.credit,
            Action::Send(Up::Heartbeat(beat)) => beat.credit.clone(),
            Action::Send(Up::Credit(credit)) => Some(credit.clone()),
            _ => None,
        });
        credits.last().unwrap().capacity
    }

    fn goodbyes(&self) -> Vec<Duration> {
        self.times_of(Action::Send(Up::Goodbye(Default::default())))
    }
}

#[test]
fn reports_that_are_ready_together_travel_together() {
    let mut world = World::new();
    world.assign(&[1, 2]);
    world.end(&[2, 1]);
    assert_eq!(world.reports(), [[(2, Outcome::Succeeded), (1, Outcome::Succeeded)]]);
}

#[test]
fn large_reports_are_split_to_fit_a_message() {
    let mut world = World::with_slots(9);
    world.assign(&[1, 2, 3, 4, 5, 6, 7, 8, 9]);
    for token in 1..=9 {
        // With its unmasked outputs and their secrets, a report is three times as large.
        let outputs_json = vec![0; MAX_OUTPUTS_BYTES * if token % 2 == 0 { 3 } else { 1 }];
        let report = Report { token: vec![token], outputs_json, ..Report::default() };
        world.session.handle_ended(world.now, report);
    }
    world.settle();
    let sizes =
        world.pick(|_, action| if let Action::Send(up) = action { Some(up.encoded_len()) } else { None });
    assert!(sizes.iter().all(|size| *size < MAX_MESSAGE_TO_GATEWAY), "{sizes:?}");
    assert_eq!(world.reports().concat().len(), 9);
}

#[test]
fn an_assignment_sent_again_runs_once() {
    let mut world = World::new();
    world.assign(&[1, 1]);
    world.end(&[1]);
    world.assign(&[1]);
    assert_eq!((world.started(), world.reports().len()), (vec![1], 1));
}

#[test]
fn a_report_is_repeated_on_each_stream_until_it_is_acknowledged() {
    let mut world = World::new();
    world.assign(&[1, 2]);
    world.end(&[1]);
    world.disconnect(Gateway::Answering);
    world.run_until(secs(1));
    world.ack(1);
    world.disconnect(Gateway::Answering);
    world.run_until(secs(2));
    assert_eq!(world.reports(), [[(1, Outcome::Succeeded)]; 2]);
    let hellos =
        world.dials().into_iter().map(|(.., hello)| (hello.resume, hello.heartbeat.unwrap().held.concat()));
    assert_eq!(hellos.collect::<Vec<_>>(), [(true, vec![2, 1]), (true, vec![2])]);
}

#[test]
fn a_lowered_credit_may_be_exceeded_but_the_slots_may_not() {
    let mut world = World::new();
    world.session.handle_load(Load::default(), Credit { capacity: 1, limited_by: "load".into() });
    world.assign(&[1, 2, 3]);
    assert_eq!((world.capacity(), world.started()), (1, vec![1, 2]));
    assert_eq!(world.reports(), [[(3, Outcome::Returned)]]);
}

#[test]
fn a_repeated_cancel_stops_an_attempt_once() {
    let mut world = World::new();
    world.assign(&[1]);
    world.receive(Down::Cancels(Cancels { tokens: vec![vec![1], vec![9], vec![1]] }));
    assert_eq!(world.stopped(), [(secs(0), 1, Stop::Cancelled)]);
}

#[test]
fn a_task_outlasts_a_hundred_leases() {
    let mut world = World::new();
    world.assign(&[1]);
    world.run_until(secs(1000));
    assert_eq!((world.stopped(), world.dials()), (vec![], vec![]));
    let deadlines = LeaseDeadlines { stop_at: secs(1008), kill_at: secs(1009) };
    assert_eq!(world.times_of(Action::Fence(deadlines)), [secs(1000)]);
}

#[test]
fn no_outage_under_half_a_lease_stops_a_task() {
    for outage in [Gateway::Refusing, Gateway::Silent] {
        for (start, length) in (0..20).flat_map(|start| (1..50).map(move |length| (start, length))) {
            for closed in [outage == Gateway::Refusing, true] {
                let mut world = World::new();
                world.assign(&[1]);
                world.run_until(Duration::from_millis(start * 100 + 99));
                world.gateway = outage;
                if closed {
                    world.disconnect(outage);
                }
                world.run_until(world.now + Duration::from_millis(length * 100));
                world.gateway = Gateway::Answering;
                world.run_until(secs(30));
                assert_eq!(world.stopped(), [], "from {start} for {length} tenths of a second");
            }
        }
    }
}

#[test]
fn gateways_are_dialled_in_turn_without_spinning() {
    let mut world = World::new();
    world.disconnect(Gateway::Refusing);
    world.run_until(secs(2));
    let dials: Vec<_> = world.dials().iter().map(|(at, gateway, _)| (at.as_millis(), *gateway)).collect();
    assert_eq!(dials, [(500, 1), (1000, 0), (1500, 1), (2000, 0)]);
}

#[test]
fn a_silent_stream_is_dropped_and_then_only_repeatable_tasks_are_stopped() {
    let mut world = World::new();
    world.assign(&[1, 100]);
    world.run_until(secs(2));
    world.gateway = Gateway::Silent;
    world.run_until(secs(60));
    assert_eq!(world.times_of(Action::HangUp)[0], secs(6));
    assert_eq!(world.stopped(), [(secs(10), 1, Stop::LeaseLost)]);
}

#[test]
fn the_lease_runs_from_when_a_heartbeat_was_sent() {
    let mut world = World::new();
    world.gateway = Gateway::Silent;
    world.run_until(secs(3));
    world.receive(Down::Renewed(Renewed { sequence: 2 }));
    assert_eq!(
        world.times_of(Action::Fence(LeaseDeadlines { stop_at: secs(9), kill_at: secs(10) })),
        [secs(3)]
    );
}

#[test]
fn a_worker_that_was_frozen_starts_nothing_from_old_messages() {
    let mut world = World::new();
    world.gateway = Gateway::Silent;
    world.run_until(secs(1));
    world.now = secs(20);
    world.receive(Down::Renewed(Renewed { sequence: 2 }));
    world.assign(&[1, 100]);
    assert_eq!((world.started(), world.capacity()), (vec![], 0));
    assert_eq!(world.reports(), [[(1, Outcome::Returned), (100, Outcome::Returned)]]);
}

#[test]
fn an_unfit_worker_says_why_before_it_reports_and_starts_nothing_until_it_is_fit() {
    let mut world = World::new();
    world.assign(&[1]);
    world.seen.clear();
    world.session.handle_fitness(world.now, Some("no room"));
    world.end(&[1]);
    let Action::Send(Up::Heartbeat(first)) = &world.seen[0].1 else { panic!("{:?}", world.seen) };
    assert_eq!(first.credit, Some(Credit { capacity: 0, limited_by: "unfit: no room".into() }));
    world.assign(&[100]);
    assert_eq!(world.reports(), [[(1, Outcome::Succeeded)], [(100, Outcome::Returned)]]);

    world.session.handle_fitness(world.now, None);
    world.assign(&[2]);
    assert_eq!((world.started(), world.capacity()), (vec![2], 2));
}

#[test]
fn after_expiry_a_new_session_knows_nothing_of_the_old_attempts() {
    let mut world = World::new();
    let old = world.session.id();
    world.assign(&[1, 100]);
    world.end(&[1]);
    world.seen.clear();
    world.receive(Down::Expired(Expired {}));
    world.run_until(secs(1));
    let (.., hello) = world.dials().remove(0);
    assert!(hello.session != old && !hello.resume && hello.heartbeat.unwrap().held.is_empty());
    assert_eq!((world.stopped(), world.capacity()), (vec![(secs(0), 100, Stop::Expired)], 1));
    world.end(&[100]);
    assert_eq!((world.reports().len(), world.capacity()), (0, 2));
}

#[test]
fn a_drain_renews_and_reports_and_interrupts_what_outlasts_it() {
    let mut world = World::new();
    world.assign(&[1, 100]);
    world.drain();
    assert_eq!(world.capacity(), 0);
    world.run_until(secs(20));
    world.end(&[1]);
    world.ack(1);
    world.run_until(secs(31));
    assert_eq!(world.stopped(), [(secs(30), 100, Stop::Drained)]);
    world.end(&[100]);
    assert_eq!(world.goodbyes(), []);
    world.ack(100);
    world.receive(Down::Expired(Expired {}));
    assert_eq!((world.goodbyes(), world.times_of(Action::Exit)), (vec![secs(31)], vec![secs(31)]));
}

#[test]
fn goodbye_waits_until_every_report_is_acknowledged() {
    let mut world = World::new();
    world.gateway = Gateway::Silent;
    world.assign(&[100]);
    world.drain();
    world.session.handle_ended(
        world.now,
        Report { token: vec![100], outcome: Outcome::Succeeded.into(), ..Report::default() },
    );
    world.settle();
    assert_eq!((world.reports(), world.goodbyes()), (vec![vec![(100, Outcome::Succeeded)]], vec![]));
    world.ack(100);
    world.run_until(secs(60));
    assert_eq!((world.goodbyes(), world.times_of(Action::Exit)), (vec![secs(0)], vec![GOODBYE_TIMEOUT]));
}

#[test]
fn an_abort_ends_the_grace() {
    let mut world = World::new();
    world.assign(&[1]);
    world.drain();
    world.run_until(secs(2));
    world.session.handle_abort(world.now);
    world.settle();
    assert_eq!(world.stopped(), [(secs(2), 1, Stop::Drained)]);
}

#[test]
fn a_drain_waits_for_an_absent_gateway_only_with_something_to_report() {
    for (tokens, exit) in [(&[][..], secs(0)), (&[1], secs(30))] {
        let mut world = World::new();
        world.assign(tokens);
        world.disconnect(Gateway::Refusing);
        world.end(tokens);
        world.drain();
        world.run_until(secs(60));
        assert_eq!(world.times_of(Action::Exit), [exit]);
    }
}

#[test]
fn a_refused_worker_exits_once_its_processes_are_gone() {
    let mut world = World::new();
    world.assign(&[100]);
    world.session.handle_refusal();
    world.run_until(secs(4));
    world.end(&[100]);
    assert_eq!((world.stopped().len(), world.times_of(Action::Exit)), (1, vec![secs(4)]));
}
