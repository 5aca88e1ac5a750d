//! What a task type declares, and what follows from that.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, time::Duration};

use futures::future::LocalBoxFuture;
use porpoise_proto::{Assignment, Report, Script, assignment::Body};
use prost::Message;
use serde_json::Value;

use crate::fitness::Need;
use crate::machine::{Program, own_binary};
use crate::runner::{Context, NEEDS_NO_RUNNER, RUNNER_ARG, Result, fail};

/// The worker's variables that every runner gets. The last two name the authorities that it trusts.
const RUNNER_VARIABLES: [&str; 3] = [own_binary::LIBRARY_PATH, "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// A task type whose body on the wire is a `B`.
pub(super) struct Executor<B> {
    /// As workflow files spell it.
    pub name: &'static str,
    /// A worker that lacks it does not announce the type.
    pub program: Option<Program>,
    pub mode: Mode<B>,
}

/// Where an attempt runs.
pub(super) enum Mode<B> {
    /// In the worker, at once. It must not block. Nothing masks its report, so it is for types without expressions.
    Inline(fn(B) -> Report),
    /// As a script, in a new process under a supervisor.
    Script(fn(B, &Installed) -> Launch),
    /// By a program of the worker's own that an interpreter runs under a supervisor: a [`Host`], or a script.
    Hosted(fn(B, Script) -> Launch),
    /// As this function, which gives the outputs, in a [runner](crate::runner) under a supervisor.
    Runner(RunnerOptions, for<'a> fn(&'a B, &'a mut Context) -> LocalBoxFuture<'a, Result<Value>>),
}

pub(super) struct RunnerOptions {
    /// How the names start of the worker's variables that this type gets too.
    pub variables: &'static [&'static str],
    pub least_grace: Duration,
    /// Attempts for which this gives the same may share a runner, which then has only some of a task's variables.
    pub shared_by: Option<fn(&Body) -> &str>,
}

impl RunnerOptions {
    pub const SHARED: Self = Self { variables: &[], least_grace: Duration::ZERO, shared_by: Some(|_| "") };
}

/// Where programs were as the worker started, and the variables that it had.
pub(crate) struct Installed {
    pub variables: Vec<(OsString, OsString)>,
    pub bash: Option<String>,
    pub programs: BTreeMap<Program, PathBuf>,
}

/// What the worker does with an assignment.
#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub(crate) enum Plan {
    Ended(Report),
    Supervised(Launch),
}

/// The process that a supervisor is to start.
#[derive(Default)]
pub(crate) struct Launch {
    pub script: Script,
    pub script_name: &'static str,
    /// Used unless the script names its own.
    pub interpreter: Vec<String>,
    /// What the worker lacks if that interpreter, or the launcher behind it, has gone.
    pub need: Option<Need>,
    pub env: Vec<(OsString, OsString)>,
    /// The variable that makes the workflow's files importable.
    pub search_path: Option<&'static str>,
    /// Absent for a script.
    pub host: Option<Host>,
    /// From SIGTERM to SIGKILL, if the worker's own setting is shorter.
    pub least_grace: Duration,
}

/// A process that takes attempts as requests.
pub(crate) struct Host {
    /// It stands in place of the script's text.
    pub source: &'static str,
    pub request: Vec<u8>,
    /// What attempts must have in common, besides their version and settings, to be given the same process.
    /// Without it the attempt has a process of its own.
    pub shared_by: Option<String>,
    /// It is then not worth keeping for long.
    pub is_quick_to_start: bool,
}

impl<B> Executor<B> {
    /// The worker's half. `wrap` makes a body of a `B` again, and `process` is the assignment's field of that name.
    pub fn plan(
        &self,
        body: B,
        wrap: fn(B) -> Body,
        process: Option<Box<Script>>,
        installed: &Installed,
    ) -> Plan {
        let process = || *process.unwrap_or_default();
        let options = match &self.mode {
            Mode::Inline(run) => return Plan::Ended(run(body)),
            Mode::Script(launch) => return Plan::Supervised(launch(body, installed)),
            Mode::Hosted(launch) => return Plan::Supervised(launch(body, process())),
            Mode::Runner(options, _) => options,
        };
        let passed = |name: &str| {
            RUNNER_VARIABLES.contains(&name) || options.variables.iter().any(|start| name.starts_with(start))
        };
        let body = wrap(body);
        let shared_by = options.shared_by.map(|kind| [self.name, " ", kind(&body)].concat());
        let env = installed.variables.iter().filter(|(name, _)| name.to_str().is_some_and(passed));
        Plan::Supervised(Launch {
            script: if shared_by.is_some() {
                Script { input_json: Vec::new(), ..process() }
            } else {
                process()
            },
            script_name: "runner",
            interpreter: vec![own_binary::PATH.into(), RUNNER_ARG.into()],
            need: self.program.map(Need::Program),
            env: env.cloned().collect(),
            search_path: None,
            host: Some(Host {
                source: "",
                request: Assignment { body: Some(body), ..Assignment::default() }.encode_to_vec(),
                shared_by,
                is_quick_to_start: true,
            }),
            least_grace: options.least_grace,
        })
    }

    /// The runner's half.
    pub async fn run(&self, body: &B, context: &mut Context) -> Result<Value> {
        match self.mode {
            Mode::Runner(_, run) => run(body, context).await,
            Mode::Inline(_) | Mode::Script(_) | Mode::Hosted(_) => fail(NEEDS_NO_RUNNER),
        }
    }
}
