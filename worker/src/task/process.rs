//! What the types that run a process have in common: an attempt carried out by a supervisor.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
    sync::Arc,
    time::Duration,
};

use porpoise_proto::{Assignment, NoteJobRequest, Outcome, Report, Script};
use tokio::{
    sync::{mpsc, watch},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use super::{Host, Task, ended, harvest::Harvest};
use crate::{
    Stop,
    blobs::Pin,
    clock::{self, millis},
    fitness::{Fault, Need, Obstacle},
    link::{self, Side},
    pool::Supervisor,
    shipper::Shipper,
    supervisor::{
        exit::{NOT_EXECUTABLE, NOT_FOUND},
        folder::WORK,
        wire::{Job, News, Order},
    },
};

/// How long a log or a job's id that makes no progress holds its report: a lease, but at least this.
const LOG_PATIENCE: Duration = Duration::from_secs(10);
/// The same, once the attempt has been told to stop.
const STOPPED_LOG_PATIENCE: Duration = Duration::from_secs(3);

/// What sets one script type apart from another.
#[derive(Default)]
pub(super) struct Language {
    pub script_name: &'static str,
    /// Used unless the task names its own.
    pub interpreter: Vec<String>,
    /// What the worker lacks if that interpreter, or the launcher behind it, has gone.
    pub program: Option<Need>,
    pub env: Vec<(OsString, OsString)>,
    /// The variable that makes the workflow's files importable.
    pub search_path: Option<&'static str>,
    /// What a runner is given in place of a script.
    pub request: Option<Vec<u8>>,
    /// From SIGTERM to SIGKILL, if the worker's own setting is shorter.
    pub least_grace: Duration,
}

pub(super) struct Process {
    host: Arc<Host>,
    assignment: Assignment,
    language: Language,
    script: Script,
    started: Duration,
    stop: watch::Sender<Option<Stop>>,
}

/// Takes the id of each cluster job with whether it has ended, and ends once it has stored all that it was sent.
type Notary = (mpsc::UnboundedSender<(String, bool)>, AbortOnDropHandle<()>);

pub(super) struct Ran {
    report: Report,
    shipper: Shipper,
    /// `None` if it died.
    supervisor: Option<Supervisor>,
    heard: Heard,
}

/// What a supervisor has said besides its report.
#[derive(Default)]
struct Heard {
    harvest: Harvest,
    fault: Option<Fault>,
    unstarted: bool,
}

/// A variable as a supervisor takes it.
pub(super) fn entry(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Vec<u8> {
    [name.as_ref().as_bytes(), b"=", value.as_ref().as_bytes()].concat()
}

impl Process {
    pub fn new(host: Arc<Host>, assignment: Assignment, language: Language, script: Script) -> Self {
        Self { host, assignment, language, script, started: clock::now(), stop: watch::Sender::new(None) }
    }

    fn job(&self, folder: &Path) -> Job {
        let Self { host, language, script, .. } = self;
        let interpreter =
            if script.interpreter.is_empty() { &language.interpreter } else { &script.interpreter };
        Job {
            folder: folder.as_os_str().as_bytes().to_vec(),
            script_name: language.script_name.to_owned(),
            script: language
                .request
                .clone()
                .unwrap_or_else(|| script.text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").into()),
            interpreter: interpreter.clone(),
            env: self.env(folder),
            workdir: script.workdir.clone(),
            blobs: host.workspace.blobs().into_os_string().into_vec(),
            files: script.files.clone(),
            input_json: script.input_json.clone(),
            log_limit: host.log_limit,
            kill_grace: millis(host.kill_grace.max(language.least_grace)),
            secrets: self.assignment.secrets.clone(),
            artifacts: script.artifacts.clone(),
            is_runner: language.request.is_some(),
            is_check: false,
            lease: (!self.assignment.at_most_once).then(|| (*host.fence.borrow()).into()),
        }
    }

    /// From the weakest to the strongest. The supervisor adds the paths of the files that it makes.
    fn env(&self, folder: &Path) -> Vec<Vec<u8>> {
        let search_path = self.language.search_path.filter(|_| !self.script.files.is_empty());
        let context =
            [("TRACEPARENT", &self.assignment.traceparent), ("TRACESTATE", &self.assignment.tracestate)];
        (self.language.env.iter().map(|(name, value)| entry(name, value)))
            .chain(search_path.map(|name| entry(name, folder.join(WORK))))
            .chain(self.host.env.iter().map(|(name, value)| entry(name, value)))
            .chain(
                context.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| entry(name, value)),
            )
            .chain(self.script.env.iter().map(|variable| entry(&variable.name, &variable.value)))
            .chain([
                entry("PORPOISE_RUN_ID", &self.assignment.run_id),
                entry("PORPOISE_TASK", &self.assignment.task),
                entry("PORPOISE_ATTEMPT", self.assignment.attempt.to_string()),
            ])
            .collect()
    }

    /// The worker's own program that the attempt needs, unless it names another.
    fn program(&self) -> Option<Need> {
        self.language.program.filter(|_| self.script.interpreter.is_empty())
    }

    async fn gather(&self) -> Result<(Supervisor, Vec<Pin>), Obstacle> {
        self.program().map_or(Ok(()), |need| self.host.check_program(need))?;
        if self.assignment.attempt > 1 {
            // The one before may have been on this machine, under a worker that died with its sweeper.
            let host = self.host.clone();
            let _ = tokio::task::spawn_blocking(move || host.workspace.clear_abandoned()).await;
        }
        let mut files = Vec::new();
        for file in &self.script.files {
            files.push(self.host.blobs.fetch(file, self.host.side.subscribe()).await?);
        }
        Ok((self.host.pool.take(&self.host.workspace).await?, files))
    }

    /// Gives the supervisor its job, and passes renewals and stops on until it answers.
    async fn oversee(
        &self,
        supervisor: &mut Supervisor,
        folder: &Path,
        heard: &mut Heard,
        jobs: &mut Option<Notary>,
    ) -> io::Result<Report> {
        let (mut fence, mut stop) = (self.host.fence.subscribe(), self.stop.subscribe());
        stop.mark_changed();
        supervisor.send(Order::Run(self.job(folder).into())).await?;
        loop {
            let order = tokio::select! {
                news = supervisor.receive() => {
                    match news? {
                        News::Ended(report) => return Ok(report),
                        News::JobId(id) => _ = jobs.get_or_insert_with(|| self.notary()).0.send((id, false)),
                        News::JobEnded(id) => _ = jobs.get_or_insert_with(|| self.notary()).0.send((id, true)),
                        News::Data(data) => heard.harvest.add(&self.host.blobs, &data).await,
                        News::Artifact(file) => heard.harvest.close(&self.host.blobs, file).await,
                        News::Fault(fault) => heard.fault = Some(self.host.sight(fault)),
                        News::Unstarted(()) => heard.unstarted = true,
                        News::Ready(()) => {}
                    }
                    None
                }
                Ok(()) = fence.changed() => Some(Order::Renew((*fence.borrow_and_update()).into())),
                Ok(()) = stop.changed() => stop.borrow_and_update().map(|cause| Order::Halt(cause.into())),
            };
            if let Some(order) = order {
                supervisor.send(order).await?;
            }
        }
    }

    fn notary(&self) -> Notary {
        let (side, token) = (self.host.side.subscribe(), self.assignment.token.clone());
        let (sender, mut ids) = mpsc::unbounded_channel::<(String, bool)>();
        let noting = async move {
            while let Some((id, has_ended)) = ids.recv().await {
                let note = |Side { mut client, session }| {
                    let request = NoteJobRequest {
                        session: session.to_vec(),
                        token: token.clone(),
                        job_id: id.clone(),
                        has_ended,
                    };
                    async move { client.note_job(request).await }
                };
                if let Err(status) = link::persist(side.clone(), note).await {
                    tracing::warn!("cannot store the id of job {id:?}: {}", link::describe(&status));
                }
            }
        };
        (sender, AbortOnDropHandle::new(tokio::spawn(noting)))
    }

    /// Uploads the artifacts of an attempt that has succeeded so far. A stop ends that, and the attempt.
    async fn deliver(&self, harvest: Harvest, report: &mut Report) -> Option<Fault> {
        let mut stop = self.stop.subscribe();
        let stopped = async { *stop.wait_for(Option::is_some).await.expect("the sender is in `self`") };
        let failure = tokio::select! {
            biased;
            uploaded = harvest.upload(&self.host) => match uploaded {
                Ok(artifacts) => {
                    report.artifacts = artifacts;
                    return None;
                }
                Err(Obstacle::Task(reason)) => (Outcome::Failed, reason),
                Err(Obstacle::Worker(fault)) => return Some(self.host.sight(fault)),
            },
            Some(cause) = stopped => (cause.outcome(), cause.reason()),
        };
        (report.outcome, report.reason) = (failure.0.into(), failure.1);
        None
    }

    async fn log_patience(&self) {
        let stopped = async {
            let _ = self.stop.subscribe().wait_for(Option::is_some).await;
            sleep(STOPPED_LOG_PATIENCE).await;
        };
        let _ = tokio::time::timeout(self.host.lease.max(LOG_PATIENCE), stopped).await;
    }
}

/// A URL may be a secret or hold one, and comes out of its parser in lower case, with its host perhaps encoded.
fn tells_of(secrets: &[String], origin: &str) -> bool {
    let host = origin.rsplit("://").next().unwrap_or(origin);
    let mut secrets = secrets.iter().map(|secret| secret.to_lowercase());
    secrets.any(|secret| {
        secret.contains(host) || origin.contains(&secret) || secret.contains("://") || host.contains("xn--")
    })
}

impl Task for Process {
    type Prepared = (Supervisor, Vec<Pin>);
    type Ran = Ran;

    async fn prepare(&self) -> Result<Self::Prepared, Report> {
        match self.gather().await {
            Ok(prepared) => Ok(prepared),
            Err(Obstacle::Task(reason)) => Err(ended(Outcome::Failed, reason)),
            Err(Obstacle::Worker(fault)) => {
                Err(self.host.hand_back(self.host.sight(fault), Report::default(), false).await)
            }
        }
    }

    async fn run(&self, (mut supervisor, _files): Self::Prepared) -> Ran {
        let folder = self.host.workspace.next_attempt();
        let token = self.assignment.token.clone();
        let mut shipper = Shipper::new(token, self.host.side.subscribe(), supervisor.spool.clone());
        let (mut heard, mut jobs) = (Heard::default(), None);
        let answer = tokio::select! {
            answer = self.oversee(&mut supervisor, &folder, &mut heard, &mut jobs) => answer,
            never = shipper.follow() => match never {},
        };
        // After the report the gateway would drop them.
        if let Some((ids, noting)) = jobs {
            drop(ids);
            tokio::select! {
                _ = noting => {}
                () = self.log_patience() => {}
            }
        }
        if let Ok(report) = answer {
            return Ran { report, shipper, supervisor: Some(supervisor), heard };
        }
        supervisor.bury().await;
        // This follows no links. The supervisor may have died before it made the folder.
        let _ = tokio::fs::remove_dir_all(folder).await;
        let report = match *self.stop.borrow() {
            Some(cause) => ended(cause.outcome(), cause.reason()),
            None => ended(Outcome::Interrupted, "the process that supervised the task was killed"),
        };
        Ran { report, shipper, supervisor: None, heard }
    }

    async fn collect(&self, Ran { mut report, shipper, supervisor, heard }: Ran) -> Report {
        let Heard { harvest, mut fault, unstarted } = heard;
        if report.outcome() == Outcome::Succeeded {
            fault = self.deliver(harvest, &mut report).await;
        } else {
            drop(harvest);
            if report.outcome() == Outcome::Failed && report.exit_code.is_some() {
                fault =
                    fault.or_else(|| self.host.fitness.borrow().shortage_since(self.started, clock::now()));
            }
        }
        // What may be the task's doing as well as the worker's. A check tells which.
        let doubt = match report.exit_code {
            _ if supervisor.is_none() => Some(Need::Processes),
            Some(NOT_EXECUTABLE | NOT_FOUND) => self.program(),
            _ => self.program().filter(|_| unstarted),
        };
        for call in report.calls.iter_mut().filter(|call| tells_of(&self.assignment.secrets, &call.origin)) {
            call.origin.clear();
        }
        let ending = std::mem::take(&mut report.log_tail);
        (report.log_offset, report.log_tail) = shipper.finish(ending, || self.log_patience()).await;
        let silent = report.log_offset == 0 && report.log_tail.is_empty();
        if let Some(supervisor) =
            supervisor.filter(|supervisor| silent || supervisor.spool.set_len(0).is_ok())
        {
            self.host.pool.put(supervisor);
        }
        // A stop, such as its timeout, is reason enough.
        if self.stop.borrow().is_some() && !unstarted && report.outcome() != Outcome::Succeeded {
            return report;
        }
        if let (None, Some(need)) = (&fault, doubt) {
            fault = self.host.check(&[need].into()).await.err();
        }
        match fault {
            Some(fault) => self.host.hand_back(fault, report, !unstarted).await,
            None => report,
        }
    }

    fn cancel(&self, cause: Stop) {
        self.stop.send_replace(Some(cause));
    }
}
