//! Restate as a [`Scheduler`]: its server, and the Node service in `bench/restate`.

use std::fs::File;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use hyper::Method;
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
/// The service's handlers. In `inline` every task is a durable step of the run's own invocation, and in
/// `dispatched` every task is an invocation.
pub const HANDLERS: [&str; 2] = ["inline", "dispatched"];

pub struct Restate {
    processes: Vec<Child>,
    call: Call,
    folder: TempDir,
}

#[derive(Clone, Default)]
struct Call {
    path: String,
    body: Bytes,
    /// The sum of the tasks' numbers.
    answer: usize,
}

pub struct Invocations(Client, Call);

pub async fn install() -> Result<()> {
    let mut npm = Command::new("npm");
    npm.args(["ci", "--no-check_runs", "--no-fund", "--engine-strict"])
        .current_dir(HOME)
        .stdout(Stdio::null());
    let status = npm.status().await.map_err(|error| format!("cannot run npm: {error}"))?;
    Ok(status.success().then_some(()).ok_or("npm did not install Restate, which needs Node 22 or later")?)
}

impl Restate {
    pub fn new(scratch: Option<&Path>, handler: &str) -> Result<Self> {
        let call = Call { path: format!("/runs/{handler}"), ..Call::default() };
        Ok(Self { processes: Vec::new(), call, folder: scratch_folder(scratch)? })
    }

    pub async fn stop(&mut self) -> Result<()> {
        for mut process in self.processes.drain(..) {
            process.kill().await?;
        }
        Ok(())
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    fn spawn(&mut self, command: &mut Command) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.folder.path().join("log"))?;
        // Cargo's search path for libraries would slow each of its scripts, and Porpoise's tasks do not get it.
        command.env_remove("LD_LIBRARY_PATH");
        command.current_dir(&self.folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        self.processes.push(command.kill_on_drop(true).spawn()?);
        Ok(())
    }
}

impl Scheduler for Restate {
    type Driver = Invocations;

    async fn launch(&mut self, shape: &Shape) -> Result<()> {
        (self.call.body, self.call.answer) = (shape.outline().into(), (1..=shape.tasks()).sum());
        let machine = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        let server =
            format!("{HOME}/node_modules/@restatedev/restate-server-linux-{machine}/bin/restate-server");
        // On two cores, one partition is faster than the default 24.
        let flags =
            ["--default-num-partitions", "1", "--listen-mode", "tcp", "--log-filter", "warn", "--no-logo"];
        self.spawn(Command::new(server).args(flags).env("RESTATE_DISABLE_TELEMETRY", "true"))?;
        let settings = [("RESTATE_LOGGING", "WARN"), ("NODE_ENV", "production")];
        self.spawn(Command::new("node").arg(format!("{HOME}/service.js")).envs(settings))?;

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
        let given: usize = serde_json::from_slice(&client.send(Method::POST, path, body.clone()).await?)?;
        if given != *answer {
            return Err(format!("a run answered {given}, not {answer}").into());
        }
        Ok(())
    }
}
