//! The processes under measurement, on a fresh store.
//!
//! Workloads see only a list of gateways and a list of workers, whatever the [`Layout`] and the [`Store`].

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use porpoise_testbed::Cluster;
use rustix::process::{Pid, Signal, kill_process};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::client::{Client, Transactions};
use crate::error::Result;
use crate::{delay, usage};

/// The longest wait for a process to start or to stop.
const TIMEOUT: Duration = Duration::from_secs(30);
/// What all the processes print, in their folder.
const LOG: &str = "log";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    /// One `porpoise server`
    Server,
    /// A `porpoise gateway` and a `porpoise worker` for each gateway
    Split,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Store {
    /// The embedded store
    Embedded,
    /// FoundationDB: one `fdbserver` from PATH, on loopback
    Fdb,
}

pub struct Setup<'a> {
    pub binary: &'a Path,
    pub scratch: Option<&'a Path>,
    pub store: Store,
    pub gateways: u32,
    pub layout: Layout,
    /// Of all workers together.
    pub slots: u32,
}

/// Dropping it kills the processes, and then removes their folder.
pub struct System {
    /// In the order started, each with whether it runs tasks.
    processes: Vec<(Child, bool)>,
    /// Each `host:port`.
    gateways: Vec<String>,
    token: String,
    /// For the processes that are started from now on.
    pub variables: Vec<(String, String)>,
    cluster: Option<Cluster>,
    folder: TempDir,
}

/// What a gateway prints under `--json` once it listens.
#[derive(Deserialize)]
struct Listening {
    url: String,
}

impl System {
    /// An empty folder, with nothing running in it yet but FoundationDB, if that is the store.
    pub fn new(setup: &Setup<'_>) -> Result<Self> {
        Self::at_a_distance(setup, None)
    }

    /// The same, with FoundationDB behind a proxy that adds `delay` each way, if that is given.
    pub fn at_a_distance(setup: &Setup<'_>, delay: Option<Duration>) -> Result<Self> {
        let folder = scratch_folder(setup.scratch)?;
        let token = format!("{:032x}", rand::random::<u128>());
        let start = || {
            let listen = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
            let public = delay.map_or(Ok(listen), |delay| delay::start(listen, delay))?;
            Cluster::start_behind(&folder.path().join("fdb"), public, listen)
        };
        let cluster = (setup.store == Store::Fdb).then(start).transpose()?;
        // Hexadecimal digits are base64 too.
        let variables = vec![("PORPOISE_SECRET_KEY".into(), format!("{token:A<43}="))];
        Ok(Self { processes: Vec::new(), gateways: Vec::new(), token, variables, cluster, folder })
    }

    /// Returns once every gateway is ready and every worker has joined.
    pub async fn start(&mut self, setup: &Setup<'_>) -> Result<()> {
        let store = store_flags(self.cluster.as_ref(), self.folder.path());
        let gateway = [&store[0], &store[1], "--listen", "127.0.0.1:0", "--json"];
        let starting = async {
            for number in 0..setup.gateways {
                let work = self.folder.path().join(format!("work-{number}")).display().to_string();
                fs::create_dir_all(&work)?;
                // These shares add up to the whole.
                let slots = ((setup.slots + number) / setup.gateways).to_string();
                let worker = ["--slots", &slots, "--max-load", "inf", "--work-dir", &work];
                match setup.layout {
                    Layout::Server => {
                        self.start_gateway(setup, &[&["server"], &gateway[..], &worker].concat(), true)
                            .await?
                    }
                    Layout::Split => {
                        self.start_gateway(setup, &[&["gateway"], &gateway[..]].concat(), false).await?;
                        let url = format!("http://{}", self.gateways[number as usize]);
                        self.spawn(setup, &[&["worker", "--url", &url], &worker[..]].concat(), true)?;
                    }
                }
            }
            for index in 0..self.gateways.len() {
                self.connect(index).await?.check_ready().await?;
            }
            self.wait_for_workers().await
        };
        timeout(TIMEOUT, starting).await.map_err(|_| format!("not ready after {TIMEOUT:?}"))?
    }

    /// One more on the first gateway, which serves this group alone.
    pub async fn add_worker(&mut self, setup: &Setup<'_>, group: &str) -> Result<()> {
        self.grow_workers(setup, self.worker_pids().len() + 1, group, &["--group", group, "--exclusive"])
            .await
    }

    /// More on the first gateway, until there are `count`.
    pub async fn add_workers(&mut self, setup: &Setup<'_>, count: usize, slots: u32) -> Result<()> {
        self.grow_workers(setup, count, "work", &["--slots", &slots.to_string()]).await
    }

    async fn grow_workers(
        &mut self,
        setup: &Setup<'_>,
        to: usize,
        folder: &str,
        flags: &[&str],
    ) -> Result<()> {
        let (url, work) = (self.first_gateway().0, self.folder.path().join(folder).display().to_string());
        let common = ["worker", "--url", &url, "--max-load", "inf", "--work-dir", &work];
        while self.worker_pids().len() < to {
            self.spawn(setup, &[&common, flags].concat(), true)?;
        }
        timeout(TIMEOUT, self.wait_for_workers()).await?
    }

    /// Stops them all, and leaves the gateways.
    pub async fn remove_workers(&mut self) -> Result<()> {
        for (child, _) in self.processes.extract_if(.., |(_, works)| *works).collect::<Vec<_>>() {
            terminate(child).await?;
        }
        Ok(())
    }

    /// Kills every process, and keeps the store for the next [`Self::start`].
    pub async fn crash(&mut self) -> Result<()> {
        self.gateways.clear();
        for (mut child, _) in self.processes.drain(..) {
            child.kill().await?;
        }
        Ok(())
    }

    /// The size of the embedded store's files.
    pub fn stored_mebibytes(&self) -> Result<f64> {
        let mut bytes = 0;
        for file in fs::read_dir(self.folder.path().join("data"))? {
            bytes += file?.metadata()?.len();
        }
        Ok(bytes as f64 / f64::from(1 << 20))
    }

    async fn wait_for_workers(&self) -> Result<()> {
        let mut client = self.connect(0).await?;
        while client.list::<IgnoredAny>("/v1/workers").await?.len() < self.worker_pids().len() {
            sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }

    /// A new connection. Consecutive numbers go to the gateways in turn.
    pub async fn connect(&self, number: usize) -> Result<Client> {
        Client::connect(&self.gateways[number % self.gateways.len()], &self.token).await
    }

    /// Summed over the gateways.
    pub async fn transactions(&self) -> Result<Transactions> {
        let mut sum = Transactions::default();
        for number in 0..self.gateways.len() {
            let Transactions { commits, conflicts } = self.connect(number).await?.get("/v1/store").await?;
            sum.commits += commits;
            sum.conflicts += conflicts;
        }
        Ok(sum)
    }

    /// The first gateway's URL, and its token.
    pub fn first_gateway(&self) -> (String, &str) {
        (format!("http://{}", self.gateways[0]), &self.token)
    }

    pub fn pids(&self) -> Vec<u32> {
        self.processes.iter().filter_map(|(child, _)| child.id()).collect()
    }

    /// The most resident memory that the first gateway has had, and what it has now, in MiB.
    pub fn gateway_memory(&self) -> Result<(f64, f64)> {
        let usage = &usage::memory(&self.pids()[..1], 0)?[0];
        Ok((usage.peak, usage.resident))
    }

    pub fn worker_pids(&self) -> Vec<u32> {
        self.processes.iter().filter(|(_, works)| *works).filter_map(|(child, _)| child.id()).collect()
    }

    /// Stops the workers and then the gateways, and checks that each ends well.
    pub async fn stop(&mut self) -> Result<()> {
        while let Some((child, _)) = self.processes.pop() {
            terminate(child).await?;
        }
        Ok(())
    }

    /// The last lines that the processes printed.
    pub fn log_tail(&self) -> String {
        let log = fs::read_to_string(self.folder.path().join(LOG)).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(20)..].iter().map(|line| format!("\n  {line}")).collect()
    }

    async fn start_gateway(&mut self, setup: &Setup<'_>, arguments: &[&str], works: bool) -> Result<()> {
        let address = listening_address(self.spawn(setup, arguments, works)?).await?;
        self.gateways.push(address.ok_or("the gateway exited at its start")?);
        Ok(())
    }

    fn spawn(&mut self, setup: &Setup<'_>, arguments: &[&str], works: bool) -> Result<&mut Child> {
        let child = command(setup.binary, self.folder.path(), &self.token)
            .args(arguments)
            .envs(self.variables.clone())
            .stdout(Stdio::piped())
            .stderr(File::options().create(true).append(true).open(self.folder.path().join(LOG))?)
            .spawn()
            .map_err(|error| format!("cannot start {}: {error}", setup.binary.display()))?;
        Ok(&mut self.processes.push_mut((child, works)).0)
    }
}

async fn terminate(mut child: Child) -> Result<()> {
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        kill_process(pid, Signal::TERM)?;
    }
    let status = timeout(TIMEOUT, child.wait()).await.map_err(|_| "a process did not stop on SIGTERM")??;
    Ok(status.success().then_some(()).ok_or_else(|| format!("a process ended with {status}"))?)
}

/// The flag and its value that put a gateway on the cluster, or else on an embedded store in the folder.
pub fn store_flags(cluster: Option<&Cluster>, folder: &Path) -> [String; 2] {
    match cluster {
        Some(cluster) => ["--fdb".into(), cluster.file().display().to_string()],
        None => ["--data".into(), folder.join("data").display().to_string()],
    }
}

/// A `porpoise` that keeps all its files in the folder, and is killed when it is dropped.
pub fn command(binary: &Path, folder: &Path, token: &str) -> Command {
    // Every flag has a variable, and none of the caller's may point a process at another system.
    let is_setting = |name: &[u8]| name.starts_with(b"PORPOISE_") || name.starts_with(b"AWS_");
    let inherited = std::env::vars_os().filter(|(name, _)| !is_setting(name.as_encoded_bytes()));
    let mut command = Command::new(binary);
    command
        .env_clear()
        .envs(inherited)
        .env("PORPOISE_TOKEN", token)
        .envs(["XDG_DATA_HOME", "XDG_STATE_HOME"].map(|name| (name, folder)))
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

/// The `host:port` of a gateway that was started with `--json`, or `None` if it exits before it listens.
pub async fn listening_address(gateway: &mut Child) -> Result<Option<String>> {
    let stdout = gateway.stdout.as_mut().expect("standard output is piped");
    let Some(line) = BufReader::new(stdout).lines().next_line().await? else { return Ok(None) };
    let Listening { url } = serde_json::from_str(&line)?;
    Ok(Some(url.trim_start_matches("http://").to_owned()))
}

/// A new folder in `scratch`, or else beside this program.
pub fn scratch_folder(scratch: Option<&Path>) -> Result<TempDir> {
    let parent = match scratch {
        Some(path) => std::path::absolute(path)?,
        None => std::env::current_exe()?.with_file_name(""),
    };
    let folder = tempfile::Builder::new().prefix("porpoise-bench-").tempdir_in(parent);
    Ok(folder.map_err(|error| format!("cannot make a folder for the store: {error}"))?)
}
