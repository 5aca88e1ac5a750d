//! The runner: a process that carries out one attempt of a task type that is written in Rust, such as `http`.
//!
//! Being a process under a supervisor gives it all that a script has: the task's user, folder and environment,
//! a masked log, and an end that does not depend on the worker. No connection or setting outlives it, and
//! no driver's fault or use of memory can reach the worker.
//!
//! It prints the attempt's log, and sends its supervisor the result.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, error::Error, os::fd::AsFd, process::ExitCode};

use porpoise_proto::{Assignment, Call, MAX_OUTPUTS_BYTES, Outcome, Report, assignment::Body};
use prost::Message;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use serde_json::Value;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{clock, error::with_causes, report::ended, supervisor::Event};

/// The first argument that tells the binary to call [`runner_main`](crate::runner_main).
pub const RUNNER_ARG: &str = "--run-task";
pub(crate) const NEEDS_NO_RUNNER: &str = "the task's type needs no runner";

/// The reason why the attempt fails.
#[derive(Debug)]
pub(crate) struct Failure(pub String);

pub(crate) type Result<T> = std::result::Result<T, Failure>;

impl<E: Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(with_causes(&error))
    }
}

impl Failure {
    pub fn during(self, doing: &str) -> Self {
        Self(format!("{doing}: {}", self.0))
    }
}

pub(crate) fn fail<T>(reason: impl Into<String>) -> Result<T> {
    Err(Failure(reason.into()))
}

/// What a task type's code is given besides its body.
#[derive(Default)]
pub(crate) struct Context {
    /// The requests and queries that it has made, for the attempt's trace.
    pub calls: Vec<Call>,
    /// Where the request was read from, in the attempt's private folder.
    pub request_path: PathBuf,
}

/// The whole life of a runner process, in which `execute` gives the outputs of the body that the worker wrote.
pub(crate) fn serve(execute: impl AsyncFnOnce(&Body, &mut Context) -> Result<Value>) -> ExitCode {
    let mut context = Context::default();
    let report = match run(execute, &mut context) {
        Ok(outputs) => Report { outputs_json: outputs, ..ended(Outcome::Succeeded, "") },
        Err(Failure(reason)) => ended(Outcome::Failed, reason),
    };
    send(Event::Ended(Report { calls: context.calls, ..report }))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(
    execute: impl AsyncFnOnce(&Body, &mut Context) -> Result<Value>,
    context: &mut Context,
) -> Result<Vec<u8>> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::thread::set_name(c"task-runner")?;
    let Some(path) = env::args_os().nth(2) else { return fail("a runner is started by a worker") };
    let request = Assignment::decode(&fs::read(&path)?[..])?;
    // It holds secrets.
    fs::remove_file(&path)?;
    let Some(body) = request.body else { return fail(NEEDS_NO_RUNNER) };
    context.request_path = path.into();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outputs = runtime.block_on(execute(&body, context));
    runtime.shutdown_background();
    let json = Value::to_string(&outputs?).into_bytes();
    if json.len() > MAX_OUTPUTS_BYTES { Err(too_large()) } else { Ok(json) }
}

/// Does `work`, and describes it for the attempt's trace.
pub(crate) async fn timed<T>(name: &str, work: impl Future<Output = Result<T>>) -> (Result<T>, Call) {
    let (started_us, result) = (clock::wall(), work.await);
    let call = Call {
        started_us,
        ended_us: clock::wall(),
        name: name.into(),
        failed: result.is_err(),
        ..Call::default()
    };
    (result, call)
}

pub(crate) fn too_large() -> Failure {
    Failure("the result is over the limit of 1 MiB for outputs: have `into` write it to a file".into())
}

pub(crate) fn send(event: Event) -> io::Result<()> {
    File::from(io::stdin().as_fd().try_clone_to_owned()?).write_all(&event.frame())
}

/// From this call on, the supervisor's SIGTERM no longer ends the process by itself.
pub(crate) fn stop_signal() -> Result<Signal> {
    Ok(signal(SignalKind::terminate())?)
}

/// Makes the file that `into` names, and the folders above it, if they are all beneath the task's folder.
pub(crate) fn create(into: &str) -> Result<File> {
    let made = || {
        let (root, path) = (env::current_dir()?, Path::new(into));
        // A link that leads nowhere counts as existing, and then fails to resolve.
        let existing = path.ancestors().find(|above| above.symlink_metadata().is_ok());
        if !root.join(existing.unwrap_or(&root)).canonicalize()?.starts_with(&root) {
            return fail("it leads outside the task's folder");
        }
        fs::create_dir_all(root.join(path).parent().unwrap_or(&root))?;
        Ok(File::create(path)?)
    };
    made().map_err(|failure| failure.during(&format!("cannot write {into:?}")))
}
