//! The runner: a process that carries out attempts of a task type that is written in Rust, such as `http`.
//!
//! Being a process under a supervisor gives it all that a script has: the task's user, folder and environment,
//! a masked log, and an end that does not depend on the worker. No connection or setting outlives an attempt, and
//! no driver's fault or use of memory can reach the worker.
//!
//! It is a [host](crate::supervisor::channel): it prints each attempt's log, and sends its supervisor the result.

use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::{env, error::Error, mem};

use porpoise_proto::{Assignment, Call, MAX_OUTPUTS_BYTES, Outcome, Report, assignment::Body};
use prost::Message;
use rustix::io::{retry_on_intr, write};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::supervisor::{Event, channel};
use crate::{clock, error::with_causes, report::ended};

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
    /// The one above the attempt's files.
    pub private_folder: PathBuf,
    /// Those of the attempt's variables that a shared runner does not have in its environment.
    variables: Vec<(String, String)>,
}

impl Context {
    /// What a process that it starts must be given, besides the runner's own environment.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let own = self.variables.iter().rfind(|(own, _)| own == name);
        own.map(|(_, value)| value.clone()).or_else(|| env::var(name).ok())
    }
}

/// The whole life of a runner process, in which `execute` gives the outputs of each body that the worker sends.
pub(crate) fn serve(execute: impl AsyncFn(&Body, &mut Context) -> Result<Value>) -> ExitCode {
    match take_attempts(execute) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure(reason)) => {
            eprintln!("porpoise: a task runner failed: {reason}");
            ExitCode::FAILURE
        }
    }
}

fn take_attempts(execute: impl AsyncFn(&Body, &mut Context) -> Result<Value>) -> Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::thread::set_name(c"task-runner")?;
    let script = PathBuf::from(env::args_os().nth(2).unwrap_or_default());
    let Some(private_folder) = script.parent() else { return fail("a runner is started by a worker") };
    let (workdir, mut is_ready, mut runtime) = (env::current_dir()?, false, None);
    while let Some(request) = receive()? {
        if !mem::replace(&mut is_ready, true) {
            reply(&channel::reply(channel::READY, process::id().to_string().as_bytes()))?;
            receive()?;
        }
        let (variables, body) = channel::parse_request(&request);
        let mut context = Context { calls: Vec::new(), private_folder: private_folder.into(), variables };
        let report = match attempt(&execute, body, &workdir, &mut runtime, &mut context) {
            Ok(outputs) => Report { outputs_json: outputs, ..ended(Outcome::Succeeded, "") },
            Err(Failure(reason)) => ended(Outcome::Failed, reason),
        };
        io::stdout().flush()?;
        send(Event::Ended(Report { calls: context.calls, ..report }))?;
    }
    Ok(())
}

fn attempt(
    execute: impl AsyncFn(&Body, &mut Context) -> Result<Value>,
    body: &[u8],
    workdir: &Path,
    kept: &mut Option<Runtime>,
    context: &mut Context,
) -> Result<Vec<u8>> {
    let Some(body) = Assignment::decode(body)?.body else { return fail(NEEDS_NO_RUNNER) };
    // The folder may have been made again.
    env::set_current_dir(workdir)?;
    let runtime = kept.take().map_or_else(|| Builder::new_current_thread().enable_all().build(), Ok)?;
    let outputs = runtime.block_on(async {
        let outputs = execute(&body, context).await;
        // A connection that has been dropped needs a turn to close.
        tokio::task::yield_now().await;
        outputs
    });
    // Whatever else the attempt has left running ends with the runtime.
    if runtime.metrics().num_alive_tasks() == 0 {
        *kept = Some(runtime)
    } else {
        runtime.shutdown_background()
    }
    let json = Value::to_string(&outputs?).into_bytes();
    if json.len() > MAX_OUTPUTS_BYTES { Err(too_large()) } else { Ok(json) }
}

/// The supervisor's next message, or `None` once it has closed the socket.
fn receive() -> io::Result<Option<Vec<u8>>> {
    let (mut socket, mut length) = (io::stdin().lock(), [0; 4]);
    if socket.fill_buf()?.is_empty() {
        return Ok(None);
    }
    socket.read_exact(&mut length)?;
    let mut message = vec![0; u32::from_le_bytes(length) as usize];
    socket.read_exact(&mut message).map(|()| Some(message))
}

fn reply(mut message: &[u8]) -> io::Result<()> {
    while !message.is_empty() {
        message = &message[retry_on_intr(|| write(io::stdin(), message))?..];
    }
    Ok(())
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
    reply(&channel::event_reply(event))
}

/// For an attempt that changes what a later one in this process would inherit.
pub(crate) fn make_last() -> io::Result<()> {
    reply(&channel::reply(channel::LAST, &[]))
}

/// From the first call on, the supervisor's SIGTERM no longer ends the process by itself. So every attempt of a
/// shared runner that uses it must call it before it first waits, and must heed it throughout.
pub(crate) fn stop_signal() -> Result<Signal> {
    Ok(signal(SignalKind::terminate())?)
}

pub(crate) async fn unless_stopped<T>(stop: &mut Signal, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        done = work => done,
        _ = stop.recv() => fail("stopped"),
    }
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
