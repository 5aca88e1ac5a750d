//! What follows from an assignment alone: what its supervisor is told, and which attempts may share its host.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{path::Path, sync::Arc};

use porpoise_proto::{Assignment, Report, VALUES_FOLDER, Variable};
use prost::Message;

use super::users::{TaskUser, project_name};
use super::{confinement::Confinement, shared::Shared};
use crate::supervisor::{Call, FILES, Instruction, Spec, env_entry};
use crate::{clock, executors::Launch, fitness::Need, warm::Key};

/// How the names start or end, in upper case, of variables that the loader, Python, a native library or a runner reads
/// only once. Other values need another process.
const READ_ONCE_STARTS: [&str; 9] =
    ["LD_", "PYTHON", "LC_", "SSL_CERT_", "SQLITE_", "CUDA_", "OMP_", "MALLOC_", "JAVA_"];
const READ_ONCE_ENDS: [&str; 3] = ["_PROXY", "_THREADS", "_VISIBLE_DEVICES"];
const READ_ONCE: [&str; 6] = ["PATH", "HOME", "LANG", "LANGUAGE", "TZ", "TMPDIR"];

const MAX_BATCHED_BYTES: usize = 16 << 10;

fn is_read_once(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    READ_ONCE.contains(&name)
        || READ_ONCE_STARTS.iter().any(|start| name.starts_with(start))
        || READ_ONCE_ENDS.iter().any(|end| upper.ends_with(end) && (upper == name || *end == "_PROXY"))
}

pub(super) struct Parts<'a> {
    pub shared: &'a Arc<Shared>,
    pub user: &'a Arc<TaskUser>,
    pub assignment: &'a Assignment,
    pub launch: &'a Launch,
    pub confinement: Option<&'a Confinement>,
}

impl Parts<'_> {
    /// Attempts with equal keys may be given the same host. One without has a process of its own.
    ///
    /// The secrets count, since a host may remember one and print it in a later call, which must then mask it.
    pub fn pool_key(&self) -> Option<Key> {
        let Self { assignment, launch, .. } = self;
        let host = launch.host.as_ref()?;
        let variables = Vec::from_iter(self.task_variables(true).flat_map(|it| [&it.name, &it.value]));
        let lists = [
            vec![&assignment.project, self.shared_by()?, &launch.script.workdir],
            self.interpreter().iter().collect(),
            variables,
        ];
        let mut identity = assignment.version.clone();
        for list in lists.into_iter().chain([assignment.secrets.iter().collect()]) {
            identity.extend(list.len().to_le_bytes());
            for text in list {
                identity.extend(text.len().to_le_bytes());
                identity.extend(text.as_bytes());
            }
        }
        Some(Key { identity: identity.into(), is_quick_to_start: host.is_quick_to_start })
    }

    /// A gateway that names no version is older than shared hosts. A process cannot change what confines it.
    fn shared_by(&self) -> Option<&String> {
        let may_share = !self.assignment.version.is_empty() && self.confinement.is_none();
        self.launch.host.as_ref()?.shared_by.as_ref().filter(|_| may_share)
    }

    /// With `is_warm`, the supervisor has a host from an attempt with the same key.
    pub fn instruction(&self, folder: &Path, is_warm: bool) -> Instruction {
        let Self { shared, assignment, launch, .. } = self;
        let script = &launch.script;
        let lease = (!assignment.at_most_once).then(|| (*shared.deadlines.borrow()).into());
        let (files, input_json, artifacts) =
            (script.files.clone(), script.input_json.clone(), script.artifacts.clone());
        let Some(host) = &launch.host else {
            let script = script.text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").into();
            return Instruction::Run(
                Spec { script, files, input_json, artifacts, lease, ..self.spec(folder) }.into(),
            );
        };
        let is_last = self.shared_by().is_none();
        let call = Call {
            host: (!is_warm).then(|| Spec { script: host.source.into(), ..self.spec(folder) }),
            files,
            input_json,
            artifacts,
            lease,
            request: host.request.clone(),
            env: if is_last { Vec::new() } else { self.attempt_env().collect() },
            is_last,
        };
        Instruction::Call(call.into())
    }

    /// The encoded call, if a batch may make it. All in a batch are lost with its supervisor, so a task that cannot
    /// bear a loss, or may have caused one, stays out. So does one that needs the worker or a new folder anyway.
    pub fn batched_call(&self) -> Option<Vec<u8>> {
        let Self { assignment, launch, .. } = self;
        let script = &launch.script;
        let has_files =
            !script.artifacts.is_empty() || script.files.iter().any(|it| it.path.starts_with(VALUES_FOLDER));
        let is_large = script.input_json.len() + launch.host.as_ref()?.request.len() > MAX_BATCHED_BYTES;
        if assignment.at_most_once || assignment.attempt > 1 || has_files || is_large {
            return None;
        }
        let Instruction::Call(call) = self.instruction(Path::new(""), true) else { return None };
        Some(call.encode_to_vec())
    }

    /// How to start the process.
    fn spec(&self, folder: &Path) -> Spec {
        let Self { shared, user, assignment, launch, confinement } = self;
        let container = confinement.and_then(Confinement::container);
        let search_path = launch.search_path.filter(|_| !launch.script.files.is_empty());
        // From the weakest to the strongest. The supervisor adds the paths of the files that it makes.
        let mut env = Vec::from_iter(launch.env.iter().map(|(name, value)| env_entry(name, value)));
        env.extend(search_path.map(|name| env_entry(name, folder.join(FILES))));
        // An image has its own `PATH`, `HOME` and language.
        let is_passed = |entry: &&Vec<u8>| {
            shared.config.pass_env.iter().any(|name| entry.starts_with(&env_entry(name, "")))
        };
        env.extend(user.env.iter().filter(|entry| container.is_none() || is_passed(entry)).cloned());
        env.extend(self.task_variables(true).map(|it| env_entry(&it.name, &it.value)));
        // Not `PORPOISE_PROJECT`, which would choose the project of every `porpoise` command in a script.
        env.push(env_entry("PORPOISE_RUN_PROJECT", project_name(&assignment.project)));
        if self.shared_by().is_none() {
            env.extend(self.attempt_env());
        }
        env.extend(confinement.and_then(Confinement::gpus_variable));
        Spec {
            container: container.cloned().map(Box::new),
            watched_memory: confinement.and_then(Confinement::watched_memory),
            tells_start: confinement.is_some_and(Confinement::has_group),
            folder: folder.as_os_str().as_bytes().to_vec(),
            script_name: launch.script_name.to_owned(),
            interpreter: self.interpreter().to_vec(),
            env,
            workdir: launch.script.workdir.clone(),
            blobs: user.folders.blobs.clone().into_os_string().into_vec(),
            log_limit: shared.config.log_limit,
            kill_grace: clock::millis(shared.config.kill_grace.max(launch.least_grace)),
            secrets: assignment.secrets.clone(),
            project: assignment.project.clone(),
            ..Spec::default()
        }
    }

    /// The worker's own program that the attempt needs, unless it names another.
    pub fn need(&self) -> Option<Need> {
        self.launch.need.filter(|_| self.launch.script.interpreter.is_empty())
    }

    pub fn without_secret_origins(&self, mut report: Report) -> Report {
        for call in
            report.calls.iter_mut().filter(|call| reveals_secret(&self.assignment.secrets, &call.origin))
        {
            call.origin.clear();
        }
        report
    }

    fn interpreter(&self) -> &[String] {
        let own = &self.launch.script.interpreter;
        if own.is_empty() { &self.launch.interpreter } else { own }
    }

    /// The params and `env` that hold for all of a host's life, or the others.
    fn task_variables(&self, of_process: bool) -> impl Iterator<Item = &Variable> {
        let script = &self.launch.script;
        let lasts = |it: &Variable| script.constant_env.contains(&it.name) || is_read_once(&it.name);
        script.env.iter().filter(move |it| lasts(it) == of_process)
    }

    /// The variables that differ from attempt to attempt.
    fn attempt_env(&self) -> impl Iterator<Item = Vec<u8>> {
        let Self { assignment, launch, .. } = self;
        let is_replaced = |name: &str| launch.script.env.iter().any(|it| it.name == name);
        let trace = [("TRACEPARENT", &assignment.traceparent), ("TRACESTATE", &assignment.tracestate)];
        let trace = trace.into_iter().filter(move |(name, value)| !value.is_empty() && !is_replaced(name));
        (trace.map(|(name, value)| env_entry(name, value)))
            .chain(self.task_variables(false).map(|it| env_entry(&it.name, &it.value)))
            .chain([
                env_entry("PORPOISE_RUN_ID", &assignment.run_id),
                env_entry("PORPOISE_TASK", &assignment.task),
                env_entry("PORPOISE_ATTEMPT", assignment.attempt.to_string()),
            ])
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_param_needs_no_process_of_its_own() {
        assert!(["OPENBLAS_NUM_THREADS", "https_proxy", "TZ", "LD_PRELOAD"].into_iter().all(is_read_once));
        assert!(!["day", "path", "lang", "max_threads", "ROWS"].into_iter().any(is_read_once));
    }
}
