//! What the types that run a script have in common: an attempt carried out by a keeper.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
    sync::Arc,
    time::Duration,
};

use porpoise_proto::{Assignment, Outcome, Report, Script};
use tokio::{sync::watch, time::sleep};

use super::{Host, Task, ended};
use crate::{
    Stop,
    blobs::Pin,
    clock::millis,
    keeper::{
        folder::WORK,
        wire::{Job, Order},
    },
    pool::Keeper,
    shipper::Shipper,
};

/// How long a log that makes no progress holds its report: a lease, but at least this.
const LOG_PATIENCE: Duration = Duration::from_secs(10);
/// The same, once the attempt has been told to stop.
const STOPPED_LOG_PATIENCE: Duration = Duration::from_secs(3);

/// What sets one script type apart from another.
pub(super) struct Language {
    pub script_name: &'static str,
    /// Used unless the task names its own.
    pub interpreter: Vec<String>,
    pub env: &'static [(&'static str, &'static str)],
    /// The variable that makes the workflow's files importable.
    pub search_path: Option<&'static str>,
}

pub(super) struct Process {
    host: Arc<Host>,
    assignment: Assignment,
    language: Language,
    script: Script,
    stop: watch::Sender<Option<Stop>>,
}

pub(super) struct Ran {
    report: Report,
    shipper: Shipper,
    /// `None` if it died.
    keeper: Option<Keeper>,
}

impl Process {
    pub fn new(host: Arc<Host>, assignment: Assignment, language: Language, script: Script) -> Self {
        Self { host, assignment, language, script, stop: watch::Sender::new(None) }
    }

    fn job(&self, folder: &Path) -> Job {
        let Self { host, language, script, .. } = self;
        let interpreter =
            if script.interpreter.is_empty() { &language.interpreter } else { &script.interpreter };
        Job {
            folder: folder.as_os_str().as_bytes().to_vec(),
            script_name: language.script_name.to_owned(),
            script: script.text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n"),
            interpreter: interpreter.clone(),
            env: self.env(folder),
            workdir: script.workdir.clone(),
            blobs: host.workspace.blobs().into_os_string().into_vec(),
            files: script.files.clone(),
            input_json: script.input_json.clone(),
            log_limit: host.log_limit,
            kill_grace: millis(host.kill_grace),
            lease: (!self.assignment.at_most_once).then(|| (*host.fence.borrow()).into()),
        }
    }

    /// From the weakest to the strongest. The keeper adds the paths of the files that it makes.
    fn env(&self, folder: &Path) -> Vec<Vec<u8>> {
        fn entry(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Vec<u8> {
            [name.as_ref().as_bytes(), b"=", value.as_ref().as_bytes()].concat()
        }
        let search_path = self.language.search_path.filter(|_| !self.script.files.is_empty());
        (self.language.env.iter().map(|(name, value)| entry(name, value)))
            .chain(search_path.map(|name| entry(name, folder.join(WORK))))
            .chain(self.host.env.iter().map(|(name, value)| entry(name, value)))
            .chain(self.script.env.iter().map(|variable| entry(&variable.name, &variable.value)))
            .chain([
                entry("PORPOISE_RUN_ID", &self.assignment.run_id),
                entry("PORPOISE_TASK", &self.assignment.task),
                entry("PORPOISE_ATTEMPT", self.assignment.attempt.to_string()),
            ])
            .collect()
    }

    /// Gives the keeper its job, and passes renewals and stops on until it answers.
    async fn oversee(&self, keeper: &mut Keeper, folder: &Path) -> io::Result<Report> {
        let (mut fence, mut stop) = (self.host.fence.subscribe(), self.stop.subscribe());
        stop.mark_changed();
        keeper.send(Order::Run(self.job(folder))).await?;
        loop {
            let order = tokio::select! {
                report = keeper.receive() => return report,
                Ok(()) = fence.changed() => Some(Order::Renew((*fence.borrow_and_update()).into())),
                Ok(()) = stop.changed() => stop.borrow_and_update().map(|cause| Order::Halt(cause.into())),
            };
            if let Some(order) = order {
                keeper.send(order).await?;
            }
        }
    }

    async fn log_patience(&self) {
        let stopped = async {
            let _ = self.stop.subscribe().wait_for(Option::is_some).await;
            sleep(STOPPED_LOG_PATIENCE).await;
        };
        let _ = tokio::time::timeout(self.host.lease.max(LOG_PATIENCE), stopped).await;
    }
}

impl Task for Process {
    type Prepared = (Keeper, Vec<Pin>);
    type Ran = Ran;

    async fn prepare(&self) -> Result<Self::Prepared, String> {
        let mut files = Vec::new();
        for file in &self.script.files {
            files.push(self.host.blobs.fetch(file, self.host.side.subscribe()).await?);
        }
        let keeper = self.host.pool.take(&self.host.workspace).await;
        Ok((keeper.map_err(|error| format!("the worker cannot start a process: {error}"))?, files))
    }

    async fn run(&self, (mut keeper, _files): Self::Prepared) -> Ran {
        let folder = self.host.workspace.next_attempt();
        let token = self.assignment.token.clone();
        let mut shipper = Shipper::new(token, self.host.side.subscribe(), keeper.spool.clone());
        let answer = tokio::select! {
            answer = self.oversee(&mut keeper, &folder) => answer,
            never = shipper.follow() => match never {},
        };
        if let Ok(report) = answer {
            return Ran { report, shipper, keeper: Some(keeper) };
        }
        keeper.bury().await;
        // This follows no links. The keeper may have died before it made the folder.
        let _ = tokio::fs::remove_dir_all(folder).await;
        let report = match *self.stop.borrow() {
            Some(cause) => ended(cause.outcome(), cause.reason()),
            None => ended(Outcome::Interrupted, "the process that supervised the task was killed"),
        };
        Ran { report, shipper, keeper: None }
    }

    async fn collect(&self, Ran { mut report, shipper, keeper }: Ran) -> Report {
        let ending = std::mem::take(&mut report.log_tail);
        (report.log_offset, report.log_tail) = shipper.finish(ending, || self.log_patience()).await;
        let silent = report.log_offset == 0 && report.log_tail.is_empty();
        if let Some(keeper) = keeper.filter(|keeper| silent || keeper.spool.set_len(0).is_ok()) {
            self.host.pool.put(keeper);
        }
        report
    }

    fn cancel(&self, cause: Stop) {
        self.stop.send_replace(Some(cause));
    }
}
