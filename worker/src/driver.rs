//! Runs a [`Session`] against real gateways, processes and time.

use std::{collections::BTreeMap, num::NonZeroUsize, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, future::OptionFuture};
use porpoise_proto::{AttachResponse, Report, attach_response::Message as Down};
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tonic::{Code, Status};

use crate::attempt::{self, Shared, Started};
use crate::link::{self, Gateways, SideChannel, Stream};
use crate::report_delay::{Backlog, ReportDelay};
use crate::session::{Action, Session, Settings, Stop};
use crate::{clock, config::Config, error::Error, executors, fitness::allowed_credit, machine::Sampler};

const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const WARN_EVERY: Duration = Duration::from_secs(60);

/// Works until `drain` is cancelled, then finishes what is running and ends its session. `abort` does
/// the same with no grace. A gateway that cannot be reached is tried for ever.
///
/// When it returns, with an error or without, none of its tasks' processes is alive. It makes the
/// calling process a child subreaper, and starts copies of its binary with
/// [`SUPERVISOR_ARG`](crate::SUPERVISOR_ARG) and [`SWEEPER_ARG`](crate::SWEEPER_ARG).
pub async fn run(config: Config, drain: CancellationToken, abort: CancellationToken) -> Result<(), Error> {
    config.validate()?;
    let mut driver = Driver::new(config)?;
    let mut fitness = driver.shared.fitness.subscribe();
    let watching = AbortOnDropHandle::new(tokio::spawn(attempt::watch_fitness(driver.shared.clone())));
    let mut samples = tokio::time::interval(SAMPLE_EVERY);
    samples.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // The first sample comes before the first credit.
    samples.tick().await;
    driver.sample_load();
    driver.session.handle_timeout(clock::now());

    let (mut drain, mut abort) = (pin!(drain.cancelled().fuse()), pin!(abort.cancelled().fuse()));
    let (mut timer, mut armed) = (pin!(tokio::time::sleep(Duration::ZERO)), None);
    while driver.act() {
        let deadline = driver.session.next_deadline().into_iter().chain(driver.delay.deadline()).min();
        if let Some(at) = deadline.filter(|_| deadline != armed) {
            timer.as_mut().reset(Instant::now() + at.saturating_sub(clock::now()));
        }
        armed = deadline;
        let receiving = OptionFuture::from(driver.stream.as_mut().map(Stream::receive));
        tokio::select! {
            Some(received) = receiving => driver.handle_received(received),
            Some(joined) = driver.attempts.join_next() => driver.handle_joined(joined),
            () = &mut timer, if armed.is_some() => {
                armed = None;
                driver.session.handle_timeout(clock::now());
            }
            Ok(()) = fitness.changed() => driver.pass_on_fitness(),
            _ = samples.tick() => {
                driver.sample_load();
                driver.shared.supervisors.maintain(&driver.shared.workspace);
                driver.give_up_if_unfit();
            }
            () = &mut drain => {
                tracing::info!(running = driver.stops.len(), "the worker is draining");
                driver.session.handle_drain(clock::now());
            }
            () = &mut abort => driver.session.handle_abort(clock::now()),
        }
    }
    watching.abort();
    let _ = watching.await;
    driver.shared.warm.retire_all().await;
    for user in driver.shared.users.all() {
        user.environments.close().await;
    }
    driver.shared.supervisors.close().await;
    driver.failure.map_or(Ok(()), Err)
}

struct Driver {
    session: Session,
    shared: Arc<Shared>,
    sampler: Sampler,
    gateways: Gateways,
    /// The one that was dialled last.
    gateway: usize,
    stream: Option<Stream>,
    attempts: JoinSet<Report>,
    delay: ReportDelay,
    stops: BTreeMap<Vec<u8>, mpsc::UnboundedSender<Stop>>,
    /// When this outage was last logged.
    warned: Option<Instant>,
    /// The gateways that have not yet refused this worker's version, until one has welcomed it.
    untried: Option<usize>,
    /// Why the worker is unfit, as the session last heard.
    unfit: Option<String>,
    failure: Option<Error>,
}

impl Driver {
    fn new(config: Config) -> Result<Self, Error> {
        let mut sampler = Sampler::new().map_err(|cause| Error::host("measure the machine's load", cause))?;
        let gateways = Gateways::new(&config)?;
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let room = attempt::Room::new(&config, sampler.sample());
        match &room.groups {
            Ok(_) => tracing::info!("control groups hold tasks to their `resources`"),
            Err(why) => {
                tracing::info!("tasks with `resources` have their memory watched, and not enforced: {why}")
            }
        }
        let mut task_types = executors::announced_types(config.every_type);
        task_types.extend(
            (config.containers.is_some() || config.every_type).then(|| porpoise_proto::IMAGE_TYPE.into()),
        );
        let settings = Settings {
            name: config.name.clone().unwrap_or_else(|| host.clone()),
            host,
            groups: config.groups.clone(),
            task_types,
            resources: room.total.or_more(config.accepts).into(),
            enforces_resources: room.groups.is_ok(),
            slots: config.slots,
            lease: config.lease,
            drain_grace: config.drain_grace,
            gateways: NonZeroUsize::new(config.urls.len()).expect("a valid config has a URL"),
        };
        let session = Session::new(settings, rand::random(), clock::now());
        let shared =
            Shared::new(config, room, SideChannel { client: gateways.client(0), session: session.id() })?;
        Ok(Self {
            session,
            untried: Some(shared.config.urls.len()),
            shared: Arc::new(shared),
            sampler,
            gateways,
            gateway: 0,
            stream: None,
            attempts: JoinSet::new(),
            delay: ReportDelay::default(),
            stops: BTreeMap::new(),
            warned: None,
            unfit: None,
            failure: None,
        })
    }

    /// Does all that the session asks, and says whether the worker goes on.
    fn act(&mut self) -> bool {
        while let Some(joined) = self.attempts.try_join_next() {
            self.handle_joined(joined);
        }
        let backlog = || Backlog { attempts: self.attempts.len(), waiting: self.shared.warm.waiting() };
        for report in self.delay.poll_reports(clock::now(), backlog) {
            self.session.handle_ended(clock::now(), report);
        }
        while let Some(action) = self.session.poll_action() {
            match action {
                Action::Dial { gateway, hello } => {
                    // No error ends a stream that stalls, so this is the first sign of it.
                    if hello.heartbeat.as_ref().is_some_and(|heartbeat| heartbeat.sequence > 1) {
                        self.warn_unreachable("it stopped answering");
                    }
                    self.gateway = gateway;
                    self.stream = Some(self.gateways.attach(gateway, hello));
                }
                Action::HangUp => self.stream = None,
                Action::Send(message) => {
                    if let Some(stream) = &self.stream {
                        stream.send(message);
                    }
                }
                Action::Start(assignment) => {
                    let token = assignment.token.clone();
                    match attempt::start(&self.shared, assignment) {
                        Started::Ended(report) => self.session.handle_ended(clock::now(), report),
                        Started::Running { stop, report } => {
                            self.stops.insert(token, stop);
                            self.attempts.spawn(report);
                        }
                    }
                }
                Action::Stop { token, cause } => {
                    // An attempt that has just ended no longer listens.
                    let _ = self.stops.get(&token).map(|stop| stop.send(cause));
                }
                Action::Fence(deadlines) => _ = self.shared.deadlines.send_replace(deadlines),
                Action::Exit => return false,
            }
        }
        true
    }

    fn handle_received(&mut self, received: Result<AttachResponse, Status>) {
        let url = &self.shared.config.urls[self.gateway];
        match received {
            Ok(AttachResponse { message: Some(message) }) => {
                match message {
                    Down::Welcome(ref welcome) => {
                        tracing::info!(version = ?welcome.version, "the worker is attached to {url}");
                        (self.warned, self.untried) = (None, None);
                        let side = SideChannel {
                            client: self.gateways.client(self.gateway),
                            session: self.session.id(),
                        };
                        self.shared.side.send_replace(side);
                    }
                    Down::Expired(_) => {
                        tracing::info!(stopping = self.stops.len(), "the worker's session has ended");
                        self.warned = Some(Instant::now());
                    }
                    _ => {}
                }
                self.session.handle_message(clock::now(), message);
            }
            // A kind of message from a later version.
            Ok(AttachResponse { message: None }) => {}
            Err(status) => {
                // In a rolling upgrade the next gateway may fit, so a worker that may have tasks goes on.
                if status.code() == Code::FailedPrecondition {
                    self.untried = self.untried.map(|count| count.saturating_sub(1));
                }
                let message = link::describe(&status);
                if link::is_refusal(&status) || self.untried == Some(0) {
                    self.failure = Some(Error::Refused { url: url.clone(), message });
                    self.session.handle_refusal();
                } else {
                    self.warn_unreachable(&message);
                    self.session.handle_disconnect(clock::now());
                }
            }
        }
    }

    fn handle_joined(&mut self, joined: Result<Report, JoinError>) {
        // Without its report the slot would be held for ever. Dying hands everything to other workers.
        let report = joined.expect("an attempt's supervision neither panics nor is aborted");
        self.stops.remove(&report.token);
        // First, or an attempt that is handed back would be given to this worker again.
        self.pass_on_fitness();
        self.delay.handle_ended(clock::now(), report);
    }

    fn sample_load(&mut self) {
        let load = self.sampler.sample();
        self.shared.warm.maintain(load.memory_available < self.shared.config.reserve_memory);
        self.delay.handle_load(&load);
        self.session.handle_load(load, allowed_credit(&self.shared.config, &load));
    }

    fn pass_on_fitness(&mut self) {
        let cause = self.shared.fitness.borrow().cause().map(str::to_owned);
        if cause == self.unfit {
            return;
        }
        match &cause {
            Some(cause) => {
                tracing::warn!(?cause, "the worker is unfit, and takes no tasks until that has passed")
            }
            None => tracing::info!("the worker is fit again"),
        }
        self.session.handle_fitness(clock::now(), cause.as_deref());
        self.unfit = cause;
    }

    fn give_up_if_unfit(&mut self) {
        let Some(timeout) = self.shared.config.unfit_timeout else { return };
        let failing_for = self.shared.fitness.borrow().failing_for(clock::now());
        if failing_for >= Some(timeout) && self.stops.is_empty() {
            self.failure = self.unfit.clone().map(Error::Unfit);
            self.session.handle_refusal();
        }
    }

    fn warn_unreachable(&mut self, cause: &str) {
        if self.warned.is_none_or(|at| at.elapsed() > WARN_EVERY) {
            self.warned = Some(Instant::now());
            let url = &self.shared.config.urls[self.gateway];
            tracing::warn!("cannot reach the gateway at {url}: {cause}; trying again");
        }
    }
}
