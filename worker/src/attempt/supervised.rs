//! An attempt that a supervisor carries out, as the worker sees it.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{io, path::Path, pin::pin, sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use porpoise_proto::{Assignment, Outcome, Report};
use tokio::{sync::watch, time::sleep};

use super::{checks, shared::Shared};
use crate::fitness::{AttemptError, Fault, Need};
use crate::report::{ended, not_started};
use crate::supervisor::{Event, FILES, Instruction, NOT_EXECUTABLE, NOT_FOUND, Spec, Supervisor, env_entry};
use crate::transfer::{Artifacts, JobIdRecorder, LogShipper, Pin};
use crate::{clock, executors::Launch, session::Stop};

/// How long a log or a job's id that makes no progress holds its report: a lease, but at least this.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(10);
/// The same, once the attempt has been told to stop.
const STOPPED_TRANSFER_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Supervised {
    shared: Arc<Shared>,
    assignment: Assignment,
    launch: Launch,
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
}

impl Supervised {
    pub fn new(shared: Arc<Shared>, assignment: Assignment, launch: Launch) -> Self {
        Self { shared, assignment, launch, started: clock::now(), stop: watch::Sender::new(None) }
    }

    /// Returns once nothing of the attempt goes on. It must not be dropped: `stops` is the way to end it early.
    pub async fn run(self, stops: impl Stream<Item = Stop>) -> Report {
        let mut stops = pin!(stops);
        let prepared = tokio::select! {
            biased;
            Some(cause) = stops.next() => Err(not_started(cause.outcome(), cause.reason())),
            prepared = self.prepare() => prepared,
        };
        let mut executing = pin!(match prepared {
            Ok((supervisor, files)) => self.execute(supervisor, files),
            Err(report) => return report,
        });
        loop {
            tokio::select! {
                biased;
                report = &mut executing => return report,
                Some(cause) = stops.next() => self.stop.send_modify(|stop| *stop = Some(cause)),
            }
        }
    }

    /// Gets what the attempt needs. It has no effect that a user could see, so a stop can drop it. An error is how
    /// the attempt ends.
    async fn prepare(&self) -> Result<(Supervisor, Vec<Pin>), Report> {
        match self.acquire().await {
            Ok(prepared) => Ok(prepared),
            Err(AttemptError::Task(reason)) => Err(ended(Outcome::Failed, reason)),
            Err(AttemptError::Worker(fault)) => {
                let fault = checks::declare_unfit(&self.shared, fault);
                Err(checks::hand_back(&self.shared, fault, Report::default(), false).await)
            }
        }
    }

    async fn acquire(&self) -> Result<(Supervisor, Vec<Pin>), AttemptError> {
        self.need().map_or(Ok(()), |need| checks::check_program(&self.shared, need))?;
        if self.assignment.attempt > 1 {
            // The one before may have been on this machine, under a worker that died with its sweeper.
            let shared = self.shared.clone();
            let _ = tokio::task::spawn_blocking(move || shared.workspace.clear_abandoned()).await;
        }
        let mut files = Vec::new();
        for file in &self.launch.script.files {
            files.push(self.shared.blobs.fetch(file, self.shared.side.subscribe()).await?);
        }
        Ok((self.shared.supervisors.take(&self.shared.workspace).await?, files))
    }

    async fn execute(&self, mut supervisor: Supervisor, files: Vec<Pin>) -> Report {
        let folder = self.shared.workspace.next_attempt();
        let token = self.assignment.token.clone();
        let mut shipper = LogShipper::new(token, self.shared.side.subscribe(), supervisor.spool.clone());
        let mut received = Received::default();
        let answer = tokio::select! {
            answer = self.exchange(&mut supervisor, &folder, &mut received) => answer,
            never = shipper.follow() => match never {},
        };
        // After the report the gateway would drop them.
        if let Some(recorder) = received.job_ids.take() {
            tokio::select! {
                () = recorder.finish() => {}
                () = self.transfer_timeout() => {}
            }
        }
        let (report, supervisor) = match answer {
            Ok(report) => (report, Some(supervisor)),
            Err(_) => (self.clean_up_after(supervisor, &folder).await, None),
        };
        drop(files);
        self.collect(report, shipper, supervisor, received).await
    }

    /// Gives the supervisor the attempt, and passes renewals and stops on until it reports.
    async fn exchange(
        &self,
        supervisor: &mut Supervisor,
        folder: &Path,
        received: &mut Received,
    ) -> io::Result<Report> {
        let shared = &*self.shared;
        let (mut deadlines, mut stop) = (shared.deadlines.subscribe(), self.stop.subscribe());
        let recorder = || JobIdRecorder::start(self.assignment.token.clone(), shared.side.subscribe());
        stop.mark_changed();
        supervisor.send(Instruction::Run(self.spec(folder).into())).await?;
        loop {
            let instruction = tokio::select! {
                event = supervisor.receive() => {
                    match event? {
                        Event::Ended(report) => return Ok(report),
                        Event::JobSubmitted(id) => received.job_ids.get_or_insert_with(recorder).record(id, false),
                        Event::JobEnded(id) => received.job_ids.get_or_insert_with(recorder).record(id, true),
                        Event::ArtifactData(data) => received.artifacts.add(&shared.blobs, &data).await,
                        Event::Artifact(file) => received.artifacts.close(&shared.blobs, file).await,
                        Event::Fault(fault) => received.fault = Some(checks::declare_unfit(shared, fault.into())),
                        Event::NotStarted(()) => received.not_started = true,
                        Event::Ready(()) => {}
                    }
                    None
                }
                Ok(()) = deadlines.changed() => Some(Instruction::Renew((*deadlines.borrow_and_update()).into())),
                Ok(()) = stop.changed() => stop.borrow_and_update().map(|it| Instruction::Terminate(it.into())),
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
        match *self.stop.borrow() {
            Some(cause) => ended(cause.outcome(), cause.reason()),
            None => ended(Outcome::Interrupted, "the process that supervised the task was killed"),
        }
    }

    /// Completes the report with the artifacts, the log and any fault. There is no `supervisor` if it died.
    async fn collect(
        &self,
        mut report: Report,
        shipper: LogShipper,
        supervisor: Option<Supervisor>,
        received: Received,
    ) -> Report {
        let Received { artifacts, mut fault, not_started, .. } = received;
        if report.outcome() == Outcome::Succeeded {
            fault = self.upload(artifacts, &mut report).await;
        } else {
            drop(artifacts);
            if fault.is_none() && report.outcome() == Outcome::Failed && report.exit_code.is_some() {
                fault = self.shared.fitness.borrow().shortage_since(self.started, clock::now());
            }
        }
        // What may be the task's doing as well as the worker's. A check tells which.
        let suspect = match report.exit_code {
            _ if supervisor.is_none() => Some(Need::Processes),
            Some(NOT_EXECUTABLE | NOT_FOUND) => self.need(),
            _ => self.need().filter(|_| not_started),
        };
        let secrets = &self.assignment.secrets;
        for call in report.calls.iter_mut().filter(|call| reveals_secret(secrets, &call.origin)) {
            call.origin.clear();
        }
        let ending = std::mem::take(&mut report.log_tail);
        (report.log_offset, report.log_tail) = shipper.finish(ending, || self.transfer_timeout()).await;
        let silent = report.log_offset == 0 && report.log_tail.is_empty();
        if let Some(supervisor) = supervisor.filter(|it| silent || it.spool.set_len(0).is_ok()) {
            self.shared.supervisors.put(supervisor);
        }
        // A stop, such as its timeout, is reason enough.
        if self.stop.borrow().is_some() && !not_started && report.outcome() != Outcome::Succeeded {
            return report;
        }
        if let (None, Some(need)) = (&fault, suspect) {
            fault = checks::check(&self.shared, &[need].into()).await.err();
        }
        match fault {
            Some(fault) => checks::hand_back(&self.shared, fault, report, !not_started).await,
            None => report,
        }
    }

    fn spec(&self, folder: &Path) -> Spec {
        let Self { shared, launch, .. } = self;
        let script = &launch.script;
        let interpreter =
            if script.interpreter.is_empty() { &launch.interpreter } else { &script.interpreter };
        let text = || script.text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").into();
        Spec {
            folder: folder.as_os_str().as_bytes().to_vec(),
            script_name: launch.script_name.to_owned(),
            script: launch.request.clone().unwrap_or_else(text),
            interpreter: interpreter.clone(),
            env: self.env(folder),
            workdir: script.workdir.clone(),
            blobs: shared.workspace.blobs().into_os_string().into_vec(),
            files: script.files.clone(),
            input_json: script.input_json.clone(),
            log_limit: shared.config.log_limit,
            kill_grace: clock::millis(shared.config.kill_grace.max(launch.least_grace)),
            secrets: self.assignment.secrets.clone(),
            artifacts: script.artifacts.clone(),
            is_runner: launch.request.is_some(),
            is_check: false,
            lease: (!self.assignment.at_most_once).then(|| (*shared.deadlines.borrow()).into()),
        }
    }

    /// From the weakest to the strongest. The supervisor adds the paths of the files that it makes.
    fn env(&self, folder: &Path) -> Vec<Vec<u8>> {
        let Self { shared, assignment, launch, .. } = self;
        let search_path = launch.search_path.filter(|_| !launch.script.files.is_empty());
        let trace = [("TRACEPARENT", &assignment.traceparent), ("TRACESTATE", &assignment.tracestate)];
        let trace = trace.iter().filter(|(_, value)| !value.is_empty());
        (launch.env.iter().map(|(name, value)| env_entry(name, value)))
            .chain(search_path.map(|name| env_entry(name, folder.join(FILES))))
            .chain(shared.env.iter().cloned())
            .chain(trace.map(|(name, value)| env_entry(name, value)))
            .chain(launch.script.env.iter().map(|variable| env_entry(&variable.name, &variable.value)))
            .chain([
                env_entry("PORPOISE_RUN_ID", &assignment.run_id),
                env_entry("PORPOISE_TASK", &assignment.task),
                env_entry("PORPOISE_ATTEMPT", assignment.attempt.to_string()),
            ])
            .collect()
    }

    /// The worker's own program that the attempt needs, unless it names another.
    fn need(&self) -> Option<Need> {
        self.launch.need.filter(|_| self.launch.script.interpreter.is_empty())
    }

    /// Uploads the artifacts of an attempt that has succeeded so far. A stop ends that, and the attempt.
    async fn upload(&self, artifacts: Artifacts, report: &mut Report) -> Option<Fault> {
        let mut stop = self.stop.subscribe();
        let stopped = async { *stop.wait_for(Option::is_some).await.expect("the sender is in `self`") };
        let failure = tokio::select! {
            biased;
            uploaded = artifacts.upload(&self.shared.blobs, self.shared.side.subscribe()) => match uploaded {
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

/// A URL may be a secret or hold one, and comes out of its parser in lower case, with its host perhaps encoded.
fn reveals_secret(secrets: &[String], origin: &str) -> bool {
    let host = origin.rsplit("://").next().unwrap_or(origin);
    let mut secrets = secrets.iter().map(|secret| secret.to_lowercase());
    secrets.any(|secret| {
        secret.contains(host) || origin.contains(&secret) || secret.contains("://") || host.contains("xn--")
    })
}
