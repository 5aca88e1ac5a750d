//! The processes of the fault run, each behind its proxies, and what a fault does to one.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use porpoise_testbed::Cluster;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use super::clients::Api;
use super::plan::{Fault, Kind, LEASE, Role};
use super::proxy::{self, Flow, Port};
use crate::error::Result;
use crate::system::{Store, command, listening_address, store_flags};
use crate::{python, usage};

const WORKERS: usize = 5;
const SLOTS: &str = "6";
/// The name of a supervisor's process.
const SUPERVISOR: &str = "task-keeper";

/// Dropping it kills the process, paused or not.
pub struct Member {
    pub name: String,
    pub role: Role,
    port: Port,
    process: Process,
}

enum Process {
    Fdbserver { cluster: Cluster, listen: SocketAddr },
    Porpoise { command: Box<Command>, child: Option<Child> },
}

/// Starts the store, the gateways and the workers, in that order. Each logs to a file in the folder.
pub async fn start(binary: &Path, store: Store, folder: &Path) -> Result<(Vec<Member>, Api)> {
    let mut api = Api { gateways: Vec::new(), token: format!("{:032x}", rand::random::<u128>()) };
    let mut members = Vec::new();
    let mut flags = store_flags(None, folder);
    if store == Store::Fdb {
        let ports = <[Port; 3]>::default();
        let addresses =
            [behind_proxy(&ports[0]).await?, behind_proxy(&ports[1]).await?, behind_proxy(&ports[2]).await?];
        let processes = Cluster::start_double(&folder.join("fdb"), addresses)?;
        flags = store_flags(processes.first(), folder);
        for (number, (cluster, port)) in processes.into_iter().zip(ports).enumerate() {
            let process = Process::Fdbserver { cluster, listen: addresses[number].1 };
            members.push(Member {
                name: format!("fdbserver-{number}"),
                role: Role::Fdbserver,
                port,
                process,
            });
        }
    }

    let (variable, path) = python::first_on_path(&python::interpreter().await?)?;
    let porpoise = |name: String, role, port, arguments: &[&str]| {
        let log = File::options().create(true).append(true).open(folder.join(format!("{name}.log")))?;
        let mut command = Box::new(command(binary, folder, &api.token));
        command.args(arguments).env(&variable, &path).stdout(Stdio::piped()).stderr(log);
        Result::Ok(Member { name, role, port, process: Process::Porpoise { command, child: None } })
    };
    let gateways: Vec<_> = (0..if store == Store::Fdb { 3 } else { 1 }).map(|_| Port::default()).collect();
    for (number, port) in gateways.iter().enumerate() {
        let arguments = ["gateway", &flags[0], &flags[1], "--listen", "127.0.0.1:0", "--json"];
        let mut gateway = porpoise(format!("gateway-{number}"), Role::Gateway, port.clone(), &arguments)?;
        if !gateway.launch().await? {
            return Err(format!("{} exited at its start", gateway.name).into());
        }
        members.push(gateway);
        api.gateways.push(proxy::start(&Port::default(), port).await?);
    }
    for number in 0..WORKERS {
        let (name, port) = (format!("worker-{number}"), Port::default());
        let mut urls = Vec::new();
        for gateway in gateways.iter().cycle().skip(number).take(gateways.len()) {
            urls.push(format!("http://{}", proxy::start(&port, gateway).await?));
        }
        let (work, lease) = (folder.join(&name).display().to_string(), format!("{}ms", LEASE.as_millis()));
        fs::create_dir(&work)?;
        let identity = ["worker", "--name", &name, "--url", &urls.join(","), "--work-dir", &work];
        let limits = ["--slots", SLOTS, "--lease", &lease, "--max-load", "inf"];
        let mut worker = porpoise(name.clone(), Role::Worker, port, &[&identity[..], &limits].concat())?;
        worker.launch().await?;
        members.push(worker);
    }
    Ok((members, api))
}

/// The public and the own address of an `fdbserver`. Others dial the one that it announces, so the proxy has to own that.
async fn behind_proxy(port: &Port) -> Result<(SocketAddr, SocketAddr)> {
    let public = proxy::start(&Port::default(), port).await?;
    let listen = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    port.set_address(Some(listen));
    Ok((public, listen))
}

impl Member {
    /// Returns once the fault is over and the process is running again.
    pub async fn inject(&mut self, fault: Fault) -> Result<()> {
        sleep(fault.after).await;
        self.check_alive()?;
        match fault.kind {
            Kind::Kill => {
                self.kill().await?;
                sleep(fault.lasts).await;
                // A gateway may refuse to start while the store is away, and a service manager would try again.
                while !self.launch().await? {
                    sleep(Duration::from_millis(200)).await;
                }
            }
            Kind::Pause => {
                self.signal(Signal::STOP)?;
                sleep(fault.lasts).await;
                self.signal(Signal::CONT)?;
            }
            Kind::Stall | Kind::Reset => {
                self.port.set_flow(if fault.kind == Kind::Stall { Flow::Stalled } else { Flow::Reset });
                sleep(fault.lasts).await;
                self.port.set_flow(Flow::Open);
            }
            Kind::Supervisors => {
                let (start, mut killed) = (Instant::now(), 0);
                while let Some(left) = fault.lasts.checked_sub(start.elapsed()) {
                    killed += self.kill_supervisors()?;
                    sleep(left.min(Duration::from_secs(1))).await;
                }
                eprintln!("     {killed} supervisors of {} were killed", self.name);
            }
        }
        Ok(())
    }

    /// No fault of another process is a reason for a gateway or a worker to exit.
    pub fn check_alive(&mut self) -> Result<()> {
        if let Process::Porpoise { child: Some(child), .. } = &mut self.process
            && let Some(status) = child.try_wait()?
        {
            return Err(format!("{} ended by itself, with {status}", self.name).into());
        }
        Ok(())
    }

    pub async fn kill(&mut self) -> Result<()> {
        self.port.set_address(None);
        match &mut self.process {
            Process::Fdbserver { cluster, .. } => cluster.kill(),
            Process::Porpoise { child, .. } => {
                child.take().ok_or("the process is not running")?.kill().await?
            }
        }
        Ok(())
    }

    /// False if a gateway exited before it listened.
    async fn launch(&mut self) -> Result<bool> {
        match &mut self.process {
            Process::Fdbserver { cluster, listen } => {
                cluster.restart()?;
                self.port.set_address(Some(*listen));
            }
            Process::Porpoise { command, child } => {
                let started =
                    command.spawn().map_err(|error| format!("cannot start {}: {error}", self.name))?;
                let child = child.insert(started);
                if self.role == Role::Gateway {
                    let Some(address) = listening_address(child).await? else { return Ok(false) };
                    self.port.set_address(Some(address.parse()?));
                }
            }
        }
        Ok(true)
    }

    /// Returns how many. One may have ended since it was listed.
    fn kill_supervisors(&self) -> Result<usize> {
        let family = usage::memory(&[self.pid()?.as_raw_pid().cast_unsigned()], 1)?;
        let supervisors = family.iter().filter(|process| process.name == SUPERVISOR);
        let pids = supervisors.filter_map(|process| Pid::from_raw(process.pid.cast_signed()));
        Ok(pids.filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).count())
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(self.pid()?, signal)?)
    }

    fn pid(&self) -> Result<Pid> {
        let id = match &self.process {
            Process::Fdbserver { cluster, .. } => Some(cluster.pid()),
            Process::Porpoise { child, .. } => child.as_ref().and_then(Child::id),
        };
        Ok(id.and_then(|id| Pid::from_raw(id.cast_signed())).ok_or("the process is not running")?)
    }
}
