//! The runner: a process that carries out one `http`, `sql`, `procedure`, `spark`, `flink` or `mr` attempt.
//!
//! Being a process under a supervisor gives it all that a script has: the task's user, folder and environment,
//! a masked log, and an end that does not depend on the worker. No connection or setting outlives it, and
//! no driver's fault or hunger for memory can reach the worker.
//!
//! It prints the attempt's log, and tells its supervisor the result.

mod cluster;
mod http;
mod sql;

use std::{
    env,
    error::Error,
    fs::{self, File},
    io::{self, Write},
    os::fd::AsFd,
    path::Path,
    process::ExitCode,
};

use porpoise_proto::{Assignment, Call, MAX_OUTPUTS_BYTES, Outcome, Report, assignment::Body};
use prost::Message;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use serde_json::Value;
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::cluster::Engine;
pub(crate) use self::cluster::Launcher;
use crate::{clock, supervisor::wire::News, task::ended, with_causes};

/// The first argument that tells the binary to call [`runner_main`].
pub const RUNNER_ARG: &str = "--run-task";

/// The reason why the attempt fails.
#[derive(Debug)]
struct Failure(String);

type Result<T> = std::result::Result<T, Failure>;

impl<E: Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(with_causes(&error))
    }
}

impl Failure {
    fn during(self, doing: &str) -> Self {
        Self(format!("{doing}: {}", self.0))
    }
}

fn fail<T>(reason: impl Into<String>) -> Result<T> {
    Err(Failure(reason.into()))
}

/// The whole life of a runner process. A TLS provider must have been installed.
pub fn runner_main() -> ExitCode {
    let mut calls = Vec::new();
    let report = match run(&mut calls) {
        Ok(outputs) => Report { outputs_json: outputs, ..ended(Outcome::Succeeded, "") },
        Err(Failure(reason)) => ended(Outcome::Failed, reason),
    };
    if tell(News::Ended(Report { calls, ..report })).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(calls: &mut Vec<Call>) -> Result<Vec<u8>> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::thread::set_name(c"task-runner")?;
    let Some(path) = env::args_os().nth(2) else { return fail("a runner is started by a worker") };
    let request = Assignment::decode(&fs::read(&path)?[..])?;
    // It holds secrets.
    fs::remove_file(&path)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outputs = runtime.block_on(async {
        let sql_file = &Path::new(&path).with_extension("sql");
        match request.body {
            Some(Body::Http(request)) => http::run(&request, calls).await,
            Some(Body::Sql(query)) => sql::run(&query, false, calls).await,
            Some(Body::Procedure(call)) => sql::run(&call, true, calls).await,
            Some(Body::Spark(job)) => cluster::run(Engine::Spark, &job, sql_file).await,
            Some(Body::Flink(job)) => cluster::run(Engine::Flink, &job, sql_file).await,
            Some(Body::Mr(job)) => cluster::run(Engine::MapReduce, &job, sql_file).await,
            _ => fail("the task's type needs no runner"),
        }
    });
    runtime.shutdown_background();
    let json = Value::to_string(&outputs?).into_bytes();
    if json.len() > MAX_OUTPUTS_BYTES { Err(too_large()) } else { Ok(json) }
}

/// Does `work`, and describes it for the attempt's trace.
async fn timed<T>(name: &str, work: impl Future<Output = Result<T>>) -> (Result<T>, Call) {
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

fn too_large() -> Failure {
    Failure("the result is over the limit of 1 MiB for outputs: have `into` write it to a file".into())
}

fn tell(news: News) -> io::Result<()> {
    File::from(io::stdin().as_fd().try_clone_to_owned()?).write_all(&news.frame())
}

/// From this call on, the supervisor's SIGTERM no longer ends the process by itself.
fn stop_signal() -> Result<Signal> {
    Ok(signal(SignalKind::terminate())?)
}

/// Makes the file that `into` names, and the folders above it, if they are all beneath the task's folder.
fn create(into: &str) -> Result<File> {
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
