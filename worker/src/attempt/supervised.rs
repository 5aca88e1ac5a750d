//! An attempt that a supervisor carries out, as the worker sees it.

use std::{io, path::Path, slice, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use porpoise_proto::{Assignment, Outcome, Report};
use tokio::{sync::watch, time::sleep};

use super::acquire::{Acquired, Acquirer, HostState, cannot_start};
use super::confinement::Confinement;
use super::{checks, instruction::Parts, requirements, shared::Shared, stops::Stops, users::TaskUser};
use crate::containers::Running;
use crate::environments::Environment;
use crate::fitness::{AttemptError, Fault, Need};
use crate::report::ended;
use crate::supervisor::{
    Event, Instruction, NOT_EXECUTABLE, NOT_FOUND, SUPERVISOR_KILLED, Supervisor, Termination,
};
use crate::transfer::{Artifacts, JobIdRecorder, LogShipper};
use crate::warm::Turn;
use crate::{clock, executors::Launch, session::Stop};

/// How long a log or a job's id that makes no progress holds its report: a lease, but at least this.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(10);
/// The same, once the attempt has been told to stop.
const STOPPED_TRANSFER_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Supervised {
    shared: Arc<Shared>,
    user: Arc<TaskUser>,
    assignment: Assignment,
    launch: Launch,
    environment: Option<Arc<Environment>>,
    confinement: Option<Box<Confinement>>,
    started: Duration,
    stop: watch::Sender<Option<Stop>>,
}

/// What a supervisor has sent besides its report.
#[derive(Default)]
struct Received {
    artifacts: Artifacts,
    /// It starts with the first id.
    job_ids: Option<JobIdRecorder>,
    fault: Option<Fault>,
    not_started: bool,
    /// The memory of the host, if that was kept.
    kept: Option<u64>,
    is_spent: bool,
    has_removed_container: bool,
    is_in_group: bool,
}

impl Supervised {
    pub fn new(shared: Arc<Shared>, assignment: Assignment, launch: Launch) -> Self {
        Self {
            user: shared.users.of(&assignment.project).clone(),
            shared,
            assignment,
            launch,
            environment: None,
            confinement: None,
            started: clock::now(),
            stop: watch::Sender::new(None),
        }
    }

    /// Returns once nothing of the attempt goes on. It must not be dropped: `stops` is the way to end it early.
    pub async fn run(mut self, mut stops: Stops) -> Report {
        let mut install_log = None;
        // Steps that a call in a batch skips are boxed: every attempt pays for the size of this future.
        let installed = match self.launch.script.requirements {
            Some(_) => stops.guard(Box::pin(self.install(&mut install_log))).await,
            None => Ok(()),
        };
        let is_confined = self.assignment.resources.is_some() || !self.launch.script.image.is_empty();
        let installed = match installed {
            Ok(()) if is_confined => {
                stops.pause();
                let confined = stops.guard(Box::pin(self.confine())).await;
                stops.resume();
                confined
            }
            other => other,
        };
        let prepared = match installed {
            Ok(()) => {
                let acquirer =
                    Acquirer { parts: self.parts(), environment: &self.environment, stop: &self.stop };
                acquirer.acquire(install_log.is_none(), &mut stops).await
            }
            Err(report) => Err(report),
        };
        if let (Err(_), Some(confinement)) = (&prepared, &self.confinement) {
            confinement.forget_container();
        }
        let mut executing = match prepared {
            Ok(acquired) => Box::pin(self.execute(acquired, install_log)),
            Err(report) if install_log.is_none() => return report,
            Err(report) => return Box::pin(with_log(report, install_log)).await,
        };
        loop {
            tokio::select! {
                biased;
                report = &mut executing => return report,
                Some(cause) = stops.next() => self.stop.send_modify(|stop| *stop = Some(cause)),
            }
        }
    }

    /// Gets the environment of its `requirements`. A stop can drop it, and an error is how the attempt ends.
    async fn install(&mut self, log: &mut Option<LogShipper>) -> Result<(), Report> {
        match requirements::provide(&self.shared, &mut self.launch, &self.assignment, log).await {
            Ok(environment) => self.environment = environment,
            Err(error) => return Err(cannot_start(&self.shared, &self.user, error).await),
        }
        Ok(())
    }

    /// The same for its `resources` and its `image`.
    async fn confine(&mut self) -> Result<(), Report> {
        let grant = self.shared.room.take(self.assignment.resources.unwrap_or_default().into()).await;
        let made = grant.map_err(AttemptError::Task);
        match made
            .and_then(|grant| Confinement::new(&self.shared, &self.user, grant, &self.launch.script.image))
        {
            Ok(confinement) => self.confinement = Some(Box::new(confinement)),
            Err(error) => return Err(cannot_start(&self.shared, &self.user, error).await),
        }
        Ok(())
    }

    fn parts(&self) -> Parts<'_> {
        let Self { shared, user, assignment, launch, confinement, .. } = self;
        Parts { shared, user, assignment, launch, confinement: confinement.as_deref() }
    }

    async fn execute(
        &self,
        Acquired { mut supervisor, mut turn, state, files }: Acquired<'_>,
        install_log: Option<LogShipper>,
    ) -> Report {
        let folder =
            if turn.is_some() { supervisor.own_folder.clone() } else { self.user.folders.next_attempt() };
        let spool = supervisor.spool.clone();
        let mut shipper = match install_log {
            Some(shipper) => Box::pin(shipper.followed_by(spool)).await,
            None => LogShipper::new(self.assignment.token.clone(), self.shared.side.subscribe(), spool),
        };
        let mut received = Received::default();
        let answer = tokio::select! {
            answer = self.exchange(&mut supervisor, &folder, state, &mut turn, &mut received) => answer,
            never = shipper.follow() => match never {},
        };
        // After the report the gateway would drop them.
        if let Some(recorder) = received.job_ids.take() {
            tokio::select! {
                () = recorder.finish() => {}
                () = self.transfer_timeout() => {}
            }
        }
        let (mut report, supervisor) = match answer {
            Ok(report) => (report, Some(supervisor)),
            Err(_) => (self.clean_up_after(supervisor, &folder).await, None),
        };
        drop(files);
        if let Some(confinement) = &self.confinement {
            if let Some(supervisor) = supervisor.as_ref().filter(|_| received.is_in_group) {
                received.is_spent |= confinement.place(supervisor.pid(), false).await.is_err();
            }
            Box::pin(confinement.conclude(&mut report, received.has_removed_container)).await;
        }
        self.collect(report, shipper, supervisor, turn, received).await
    }

    /// Gives the supervisor the attempt, and passes renewals and stops on until it reports.
    async fn exchange(
        &self,
        supervisor: &mut Supervisor,
        folder: &Path,
        state: HostState,
        turn: &mut Option<Turn<'_>>,
        received: &mut Received,
    ) -> io::Result<Report> {
        let shared = &*self.shared;
        let (mut deadlines, mut stop) = (shared.deadlines.subscribe(), self.stop.subscribe());
        let recorder = || JobIdRecorder::start(self.assignment.token.clone(), shared.side.subscribe());
        let (mut exhausted, mut leaves_job) = (None, false);
        if let Some(confinement) = &self.confinement {
            confinement.place(supervisor.pid(), true).await?;
            (received.is_in_group, exhausted) = (true, Some(Box::pin(confinement.exhausted())));
        }
        stop.mark_changed();
        match state {
            HostState::Running => deadlines.mark_changed(),
            _ => supervisor.send(self.parts().instruction(folder, state == HostState::Idle)).await?,
        }
        loop {
            let instruction = tokio::select! {
                event = supervisor.receive() => {
                    match event? {
                        Event::Ended(report) => return Ok(report),
                        Event::JobSubmitted(id) => received.job_ids.get_or_insert_with(recorder).record(id, false),
                        Event::JobEnded(id) => received.job_ids.get_or_insert_with(recorder).record(id, true),
                        Event::ArtifactData(data) => {
                            turn.iter_mut().for_each(Turn::handle_slow);
                            received.artifacts.add(&self.user.blobs, &data).await;
                        }
                        Event::Artifact(file) => received.artifacts.close(&self.user.blobs, file).await,
                        Event::Fault(fault) => received.fault = Some(checks::declare_unfit(shared, fault.into())),
                        Event::NotStarted(()) => received.not_started = true,
                        Event::HostReady(()) => turn.iter_mut().for_each(Turn::handle_ready),
                        Event::Slow(()) => turn.iter_mut().for_each(Turn::handle_slow),
                        Event::HostKept(resident) => received.kept = Some(resident),
                        Event::Spent(()) => received.is_spent = true,
                        Event::JobDetachable(is_so) => leaves_job = is_so && !self.assignment.at_most_once,
                        Event::ContainerRemoved(()) => received.has_removed_container = true,
                        Event::Started(()) => {
                            if let Some(confinement) = &self.confinement {
                                received.is_in_group = confinement.place(supervisor.pid(), false).await.is_err();
                            }
                        }
                        Event::Ready(()) | Event::Batched(_) => {}
                    }
                    None
                }
                Some(reason) = OptionFuture::from(exhausted.as_mut()) => {
                    exhausted = None;
                    Some(Instruction::Terminate(Termination { at_once: true, ..reason.into() }))
                }
                Ok(()) = deadlines.changed() => Some(Instruction::Renew((*deadlines.borrow_and_update()).into())),
                Ok(()) = stop.changed() => stop.borrow_and_update().map(|cause| {
                    // Given no time, a runner leaves its job to the attempt that follows a drain.
                    // After an earlier stop, such as a timeout, none may follow.
                    let is_handed_over = std::mem::take(&mut leaves_job) && cause == Stop::Drained;
                    let usual = Termination::from(cause);
                    Instruction::Terminate(Termination { at_once: usual.at_once || is_handed_over, ..usual })
                }),
            };
            if let Some(instruction) = instruction {
                supervisor.send(instruction).await?;
            }
        }
    }

    /// Removes what a supervisor that failed has left.
    async fn clean_up_after(&self, supervisor: Supervisor, folder: &Path) -> Report {
        supervisor.kill().await;
        // This follows no links. The supervisor may have died before it made the folder.
        let _ = tokio::fs::remove_dir_all(folder).await;
        let _ = tokio::fs::remove_dir_all(Running::scratch_of(folder)).await;
        match *self.stop.borrow() {
            Some(cause) => ended(cause.outcome(), cause.reason()),
            None => ended(Outcome::Interrupted, SUPERVISOR_KILLED),
        }
    }

    /// Completes the report with the artifacts, the log and any fault. There is no `supervisor` if it died.
    async fn collect(
        &self,
        mut report: Report,
        mut shipper: LogShipper,
        supervisor: Option<Supervisor>,
        mut turn: Option<Turn<'_>>,
        received: Received,
    ) -> Report {
        let Received { artifacts, mut fault, not_started, kept, is_spent, .. } = received;
        let is_unused = !shipper.has_spooled();
        if !is_unused || !artifacts.is_empty() {
            // The host is not free until these have been sent.
            turn.iter_mut().for_each(Turn::handle_slow);
        }
        if report.outcome() == Outcome::Succeeded {
            fault = match artifacts.is_empty() {
                true => None,
                false => Box::pin(self.upload(artifacts, &mut report)).await,
            };
        } else {
            drop(artifacts);
            if fault.is_none() && report.outcome() == Outcome::Failed && report.exit_code.is_some() {
                fault = self.shared.fitness.borrow().shortage_since(self.started, clock::now());
            }
        }
        // What may be the task's doing as well as the worker's. A check tells which.
        let suspect = match report.exit_code {
            _ if supervisor.is_none() => Some(Need::Processes),
            Some(NOT_EXECUTABLE | NOT_FOUND) => self.parts().need(),
            _ => self.parts().need().filter(|_| not_started),
        };
        let mut report = self.parts().without_secret_origins(report);
        let ending = std::mem::take(&mut report.log_tail);

        (report.log_offset, report.log_tail) = shipper.finish(ending, || self.transfer_timeout()).await;
        match (
            supervisor.filter(|it| !is_spent && (is_unused || it.spool.set_len(0).is_ok())),
            turn.zip(kept),
        ) {
            (Some(supervisor), Some((turn, resident))) => turn.keep(supervisor, resident),
            (Some(supervisor), None) => self.shared.supervisors.put(supervisor),
            (None, _) => {}
        }
        // A stop, such as its timeout, is reason enough.
        if self.stop.borrow().is_some() && !not_started && report.outcome() != Outcome::Succeeded {
            return report;
        }
        if let (None, Some(need)) = (&fault, suspect) {
            fault = Box::pin(checks::check(&self.shared, slice::from_ref(&self.user), &[need].into()))
                .await
                .err();
        }
        match fault {
            Some(fault) => {
                Box::pin(checks::hand_back(&self.shared, &self.user, fault, report, !not_started)).await
            }
            None => report,
        }
    }

    /// Uploads the artifacts of an attempt that has succeeded so far. A stop ends that, and the attempt.
    async fn upload(&self, artifacts: Artifacts, report: &mut Report) -> Option<Fault> {
        let mut stop = self.stop.subscribe();
        let stopped = async { *stop.wait_for(Option::is_some).await.expect("the sender is in `self`") };
        let failure = tokio::select! {
            biased;
            uploaded = artifacts.upload(&self.user.blobs, self.shared.side.subscribe()) => match uploaded {
                Ok(artifacts) => {
                    report.artifacts = artifacts;
                    return None;
                }
                Err(AttemptError::Task(reason)) => (Outcome::Failed, reason),
                Err(AttemptError::Worker(fault)) => return Some(checks::declare_unfit(&self.shared, fault)),
            },
            Some(cause) = stopped => (cause.outcome(), cause.reason()),
        };
        (report.outcome, report.reason) = (failure.0.into(), failure.1);
        None
    }

    async fn transfer_timeout(&self) {
        let stopped = async {
            let _ = self.stop.subscribe().wait_for(Option::is_some).await;
            sleep(STOPPED_TRANSFER_TIMEOUT).await;
        };
        let _ = tokio::time::timeout(self.shared.config.lease.max(TRANSFER_TIMEOUT), stopped).await;
    }
}

/// Completes the report of an attempt that has had no process of its own.
async fn with_log(mut report: Report, log: Option<LogShipper>) -> Report {
    if let Some(log) = log {
        (report.log_offset, report.log_tail) =
            log.finish(Vec::new(), || sleep(STOPPED_TRANSFER_TIMEOUT)).await;
    }
    report
}
