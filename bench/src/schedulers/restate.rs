//! Restate as a [`Scheduler`]: its server, and one of the services in `bench/restate`.

use std::fmt;
use std::fs::File;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use hyper::Method;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::client::Client;
use crate::error::Result;
use crate::load::{Driver, Scheduler};
use crate::shape::Shape;
use crate::system::scratch_folder;

const HOME: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/restate");
// Its defaults, which are free in a network namespace of one's own.
const INGRESS: &str = "127.0.0.1:8080";
const ADMIN: &str = "127.0.0.1:9070";
const SERVICE: &str = "127.0.0.1:9080";
const TIMEOUT: Duration = Duration::from_secs(60);
/// On two cores, two processes serve Python best, and one JavaScript.
const PYTHON_PROCESSES: &str = "2";

/// Every way to run a workload on Restate.
pub const VARIANTS: [Variant; 4] = [
    Variant { language: Language::JavaScript, handler: "inline" },
    Variant { language: Language::JavaScript, handler: "dispatched" },
    Variant { language: Language::Python, handler: "inline" },
    Variant { language: Language::Python, handler: "dispatched" },
];

#[derive(Clone, Copy)]
pub struct Variant {
    language: Language,
    /// In `inline` every task is a durable step of the run's own invocation, and in `dispatched` every task is an
    /// invocation.
    handler: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Language {
    JavaScript,
    Python,
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Restate {:?} {}", self.language, self.handler)
    }
}

/// Dropping it kills the processes, and then removes their folder.
pub struct Restate<'a> {
    language: Language,
    python: &'a Path,
    /// Each leads a process group.
    processes: Vec<Child>,
    call: Call,
    folder: TempDir,
}

#[derive(Clone, Default)]
struct Call {
    path: String,
    body: Bytes,
    /// The last task's result.
    answer: u64,
}

pub struct Invocations(Client, Call);

pub async fn install() -> Result<()> {
    let mut npm = Command::new("npm");
    npm.args(["ci", "--no-audit", "--no-fund", "--engine-strict"]).current_dir(HOME).stdout(Stdio::null());
    let status = npm.status().await.map_err(|error| format!("cannot run npm: {error}"))?;
    Ok(status.success().then_some(()).ok_or("npm did not install Restate, which needs Node 22 or later")?)
}

impl<'a> Restate<'a> {
    /// `python` has the pinned packages.
    pub fn new(
        Variant { language, handler }: Variant,
        python: &'a Path,
        scratch: Option<&Path>,
    ) -> Result<Self> {
        let call = Call { path: format!("/runs/{handler}"), ..Call::default() };
        Ok(Self { language, python, processes: Vec::new(), call, folder: scratch_folder(scratch)? })
    }

    pub async fn stop(&mut self) -> Result<()> {
        self.kill();
        for mut process in self.processes.drain(..) {
            process.wait().await?;
        }
        // The next service needs the port, which a child of this one may hold for a moment longer.
        while TcpStream::connect(SERVICE).await.is_ok() {
            sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    }

    fn kill(&self) {
        for group in self.pids().into_iter().filter_map(|id| Pid::from_raw(id.cast_signed())) {
            // It fails only if all of the group have ended.
            let _ = kill_process_group(group, Signal::KILL);
        }
    }

    fn service(&self) -> Command {
        let mut command;
        match self.language {
            Language::JavaScript => {
                command = Command::new("node");
                command.arg(format!("{HOME}/service.js"));
                command.envs([("RESTATE_LOGGING", "WARN"), ("NODE_ENV", "production")]);
            }
            Language::Python => {
                command = Command::new(self.python);
                command.args(["-m", "granian", "--interface", "asginl", "--http", "2", "--loop", "uvloop"]);
                command.args(["--port", "9080", "--workers", PYTHON_PROCESSES, "service:app"]);
                command.envs([("PYTHONPATH", HOME), ("RESTATE_CORE_LOG", "WARN")]);
            }
        }
        command
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    fn spawn(&mut self, command: &mut Command) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.folder.path().join("log"))?;
        // Cargo's search path for libraries would slow each of its scripts, and Porpoise's tasks do not get it.
        command.env_remove("LD_LIBRARY_PATH");
        command.current_dir(&self.folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        self.processes.push(command.process_group(0).spawn()?);
        Ok(())
    }
}

impl Drop for Restate<'_> {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Scheduler for Restate<'_> {
    type Driver = Invocations;

    async fn launch(&mut self, shape: &Shape) -> Result<()> {
        (self.call.body, self.call.answer) = (shape.outline().into(), shape.result());
        let machine = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        let server =
            format!("{HOME}/node_modules/@restatedev/restate-server-linux-{machine}/bin/restate-server");
        // On two cores, one partition is faster than the default 24.
        let flags =
            ["--default-num-partitions", "1", "--listen-mode", "tcp", "--log-filter", "warn", "--no-logo"];
        let mut server = Command::new(server);
        server.args(flags).env("RESTATE_DISABLE_TELEMETRY", "true");
        if self.language == Language::Python {
            // By default one connection carries all the runs in flight, and so reaches only one of the processes.
            server.env("RESTATE_WORKER__INVOKER__HTTP2_STREAMS_PER_CONNECTION_LIMIT", "8");
        }
        self.spawn(&mut server)?;
        self.spawn(&mut self.service())?;

        let registration = Bytes::from(format!(r#"{{"uri": "http://{SERVICE}"}}"#));
        let ready = async || {
            TcpStream::connect(SERVICE).await?;
            let mut admin = Client::connect(ADMIN, "none").await?;
            admin.send(Method::POST, "/deployments", registration.clone()).await?;
            let mut ingress = Client::connect(INGRESS, "none").await?;
            let known = ingress.send(Method::GET, "/restate/health", Bytes::new()).await?;
            Result::Ok(String::from_utf8_lossy(&known).contains("runs"))
        };
        let starting = async {
            while !ready().await.unwrap_or(false) {
                sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(TIMEOUT, starting).await.map_err(|_| format!("not ready after {TIMEOUT:?}").into())
    }

    async fn driver(&self, _: usize) -> Result<Invocations> {
        Ok(Invocations(Client::connect(INGRESS, "none").await?, self.call.clone()))
    }

    fn pids(&self) -> Vec<u32> {
        self.processes.iter().filter_map(Child::id).collect()
    }
}

impl Driver for Invocations {
    async fn run(&mut self) -> Result<()> {
        let Self(client, Call { path, body, answer }) = self;
        let given: u64 = serde_json::from_slice(&client.send(Method::POST, path, body.clone()).await?)?;
        if given != *answer {
            return Err(format!("a run answered {given}, not {answer}").into());
        }
        Ok(())
    }
}
