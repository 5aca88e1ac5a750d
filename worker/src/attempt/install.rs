//! Gets one environment for all the attempts that wait for it: from the cache, or by running the installer.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::{ffi::OsStringExt, fs::FileExt};
use std::{path::PathBuf, sync::Arc, time::Duration};

use porpoise_proto::{Outcome, Report};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::{interval, sleep, timeout};

use super::{shared::Shared, users::TaskUser};
use crate::environments::{self, Build, Claim, Environments, INSTALL_SCRIPT, Recipe, Settings, Unbuilt};
use crate::fitness::{AttemptError, Fault, Need};
use crate::supervisor::{Event, Instruction, Spec, Supervisor, env_entry};

const TIMEOUT: Duration = Duration::from_secs(3600);
const LOG_LIMIT: u64 = 256 << 10;
/// How often the installer's output is passed on, and another worker's build is looked at.
const TICK: Duration = Duration::from_millis(100);
const REASON_CHARACTERS: usize = 400;
const NO_ROOM: [&str; 2] = ["No space left on device", "Disk quota exceeded"];

pub(super) async fn run(shared: Arc<Shared>, recipe: Recipe, build: Build) {
    let user = shared.users.of(&recipe.project);
    let settings = blocking(user, |_| Settings::read()).await;
    let mut installer =
        Installer { shared: &shared, user, recipe, settings, log: build.log.clone(), running: None };
    // It outlives the installer's processes, so that nobody removes it under them.
    let mut claimed = None;
    let mut has_built = false;
    let outcome = tokio::select! {
        outcome = timeout(TIMEOUT, installer.provide(&mut claimed, &mut has_built)) => {
            Some(outcome.unwrap_or_else(|_| Err(failure("it takes over the limit of 1 hour"))))
        }
        () = user.environments.abandoned(&build) => None,
    };
    if let Some((supervisor, folder)) = installer.running.take() {
        supervisor.kill().await;
        // This follows no links. The supervisor may not have made the folder.
        let _ = tokio::fs::remove_dir_all(folder).await;
    }
    drop(claimed);
    if has_built {
        blocking(user, Environments::prune).await;
    }
    if let Some(outcome) = outcome {
        user.environments.finish(build, outcome);
    }
}

async fn blocking<T: Send + 'static>(
    user: &Arc<TaskUser>,
    work: impl FnOnce(&Environments) -> T + Send + 'static,
) -> T {
    let user = user.clone();
    tokio::task::spawn_blocking(move || work(&user.environments)).await.expect("it does not panic")
}

fn failure(why: &str) -> AttemptError {
    AttemptError::Task(format!("cannot install the requirements: {why}"))
}

fn disk_fault(error: io::Error) -> Fault {
    Fault::disk("keep an environment in the --work-dir", &error)
}

struct Installer<'a> {
    shared: &'a Shared,
    user: &'a Arc<TaskUser>,
    recipe: Recipe,
    settings: Settings,
    log: Arc<File>,
    /// With the folder of its script.
    running: Option<(Supervisor, PathBuf)>,
}

impl Installer<'_> {
    async fn provide(
        &mut self,
        claimed: &mut Option<Unbuilt>,
        has_built: &mut bool,
    ) -> environments::Outcome {
        let identity = self.script(Value::Null, Vec::new()).await?;
        let key = hex::encode(
            &Sha256::new().chain_update(self.recipe.key()).chain_update(identity).finalize()[..16],
        );
        let mut has_waited = false;
        let unbuilt = loop {
            let key = key.clone();
            match blocking(self.user, move |it| it.claim(&key)).await.map_err(disk_fault)? {
                Claim::Ready(environment) => return Ok(Arc::new(environment)),
                Claim::Unbuilt(unbuilt) => break claimed.insert(unbuilt),
                Claim::Busy if has_waited => sleep(TICK).await,
                Claim::Busy => {
                    self.write(b"[porpoise: waiting for another worker to install the requirements]\n");
                    has_waited = true;
                }
            }
        };
        *has_built = true;
        let (files, mut pins) = (Vec::from_iter(self.recipe.files.values().cloned()), Vec::new());
        for file in &files {
            pins.push(self.user.blobs.fetch(file, self.shared.side.subscribe()).await?);
        }
        let texts = BTreeMap::from_iter(self.recipe.texts.iter().map(|(path, file)| (path, &file.text)));
        let build = json!({
            "venv": unbuilt.venv().to_string_lossy(),
            "first": self.recipe.first,
            "texts": texts,
            // The settings name one folder for them, in which a build could leave packages for another project's.
            "keeps_downloads": self.recipe.project.is_empty(),
        });
        self.script(build, files).await.map_err(|error| match (error, &self.recipe.absent) {
            (AttemptError::Task(reason), Some(path)) => {
                format!("{reason}; {path} is not among the workflow's `files`").into()
            }
            (error, _) => error,
        })?;
        let built = claimed.take().expect("it was claimed above");
        Ok(Arc::new(blocking(self.user, |it| it.complete(built)).await.map_err(disk_fault)?))
    }

    /// Runs `install.py` as any task's script would be run, and gives its outputs.
    async fn script(
        &mut self,
        build: Value,
        files: Vec<porpoise_proto::File>,
    ) -> Result<Vec<u8>, AttemptError> {
        let Self { shared, user, settings, .. } = self;
        let variables = settings.variables.iter().map(|(name, value)| env_entry(name, value));
        let folder = user.folders.next_attempt();
        let spec = Spec {
            folder: folder.clone().into_os_string().into_vec(),
            script_name: "porpoise-install.py".into(),
            script: INSTALL_SCRIPT.into(),
            interpreter: self.recipe.python.clone(),
            env: user.env.iter().cloned().chain(variables).collect(),
            blobs: user.folders.blobs.clone().into_os_string().into_vec(),
            files,
            input_json: json!({ "settings": settings.files(), "build": build }).to_string().into(),
            log_limit: LOG_LIMIT.min(shared.config.log_limit),
            secrets: settings.credentials(),
            project: self.recipe.project.clone(),
            ..Spec::default()
        };
        self.running = Some((shared.supervisors.take(&shared.workspace, &user.folders).await?, folder));
        let mut output = Vec::new();
        let ended = self.exchange(spec, &mut output).await;
        let (report, fault) = ended.map_err(|_| {
            Fault::new(Need::Processes, "the process that supervised an installer was killed")
        })?;
        if let Some((supervisor, _)) = self.running.take().filter(|(it, _)| it.spool.set_len(0).is_ok()) {
            self.shared.supervisors.put(supervisor);
        }
        self.write(&report.log_tail);
        output.extend(&report.log_tail);
        let output = String::from_utf8_lossy(&output);
        match fault {
            Some(fault) => Err(fault.into()),
            None if report.outcome() == Outcome::Succeeded => Ok(report.outputs_json),
            // An installer frees its temporary files as it fails, so the disk may look sound again.
            None if NO_ROOM.iter().any(|it| output.contains(it)) => {
                Err(Fault::new(Need::Disk, "an environment does not fit in the --work-dir").into())
            }
            None => Err(failure(&complaint(&output).unwrap_or(report.reason))),
        }
    }

    /// Passes the script's output on to the log and to `output` until it ends.
    async fn exchange(&mut self, spec: Spec, output: &mut Vec<u8>) -> io::Result<(Report, Option<Fault>)> {
        let (supervisor, _) = self.running.as_mut().expect("one was taken");
        supervisor.send(Instruction::Run(spec.into())).await?;
        let (mut fault, mut ticks) = (None, interval(TICK));
        loop {
            let event = tokio::select! {
                event = supervisor.receive() => Some(event?),
                _ = ticks.tick() => None,
            };
            let seen = output.len();
            output.resize(supervisor.spool.metadata()?.len() as usize, 0);
            supervisor.spool.read_exact_at(&mut output[seen..], seen as u64)?;
            // A full disk cuts the log, and fails the installer.
            let _ = (&*self.log).write_all(&output[seen..]);
            match event {
                Some(Event::Ended(report)) => return Ok((report, fault)),
                Some(Event::Fault(found)) => fault = Some(found.into()),
                _ => {}
            }
        }
    }

    fn write(&self, bytes: &[u8]) {
        let _ = (&*self.log).write_all(bytes);
    }
}

/// An installer's first error and what follows it, on one line.
fn complaint(output: &str) -> Option<String> {
    let is_error = |word: &str| word.eq_ignore_ascii_case("error:") || word == "×";
    let lines = output.lines().skip_while(|line| !line.split_whitespace().next().is_some_and(is_error));
    let words =
        lines.flat_map(str::split_whitespace).filter(|word| !is_error(word) && !word.ends_with(['▶', '│']));
    let mut text = Vec::from_iter(words).join(" ");
    if let Some((end, _)) = text.char_indices().nth(REASON_CHARACTERS) {
        text.replace_range(end.., "...");
    }
    Some(text).filter(|text| !text.is_empty())
}
