//! The worker's supervisors: started on demand, used again, and retired when idle.

use std::os::{fd::OwnedFd, unix::ffi::OsStrExt, unix::net::UnixStream as StdUnixStream};
use std::{collections::BTreeSet, fs::File, io, path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitOptions, waitpid};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::{net::UnixStream, process::Child, time::Instant};

use super::process::SUPERVISOR_ARG;
use super::protocol::{Event, EventFrame, Instruction, InstructionFrame, Setup, frame, unframe};
use crate::fitness::{Fault, Need};
use crate::machine::{Process, all_processes, descendants, own_binary};
use crate::sweeper::Sweeper;
use crate::workspace::{UserFolders, Workspace};

pub(crate) const SUPERVISOR_KILLED: &str = "the process that supervised the task was killed";
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

/// The ids of this process's supervisors, which tells them from the orphans of one that died. It is held
/// while a supervisor starts and while orphans are chosen.
static LIVE: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

pub(crate) struct Supervisors {
    /// The longest idle first.
    idle: Mutex<Vec<(Instant, Supervisor)>>,
    /// It starts with the first supervisor.
    sweeper: Mutex<Option<Sweeper>>,
}

impl Supervisors {
    /// Makes this process a subreaper, so that a dead supervisor's tree passes to it.
    pub fn new() -> io::Result<Self> {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Ok(Self { idle: Mutex::default(), sweeper: Mutex::default() })
    }

    /// One that acts as the user whose `folders` these are.
    pub async fn take(&self, workspace: &Workspace, folders: &UserFolders) -> Result<Supervisor, Fault> {
        self.ensure_sweeper(workspace).map_err(|error| Fault::process(&error))?;
        let user = folders.account.as_ref().map(|account| account.uid);
        while let Some(supervisor) = self.take_idle(user) {
            if let Some(supervisor) = supervisor.if_alive() {
                return Ok(supervisor);
            }
        }
        let mut supervisor = Supervisor::start(workspace.spool()?, folders.next_attempt(), user)
            .map_err(|error| Fault::process(&error))?;
        let own_folder = supervisor.own_folder.as_os_str().as_bytes().into();
        let setup =
            Instruction::Setup(Setup { tag: workspace.tag(), account: folders.account.clone(), own_folder });
        match supervisor.send(setup).await.and(supervisor.receive().await) {
            Ok(Event::Ready(())) => Ok(supervisor),
            Ok(Event::Fault(fault)) => Err(fault.into()),
            _ => {
                let _ = supervisor.child.start_kill();
                let ended = supervisor.child.wait().await;
                let how = ended.map_or_else(|error| error.to_string(), |status| status.to_string());
                Err(Fault::new(Need::Processes, format!("a supervisor ended as it started, with {how}")))
            }
        }
    }

    fn take_idle(&self, user: Option<u32>) -> Option<Supervisor> {
        let mut idle = self.idle.lock();
        let latest = idle.iter().rposition(|(_, supervisor)| supervisor.user == user)?;
        Some(idle.remove(latest).1)
    }

    fn ensure_sweeper(&self, workspace: &Workspace) -> io::Result<()> {
        let mut sweeper = self.sweeper.lock();
        if !sweeper.as_mut().is_some_and(Sweeper::is_alive) {
            *sweeper = Some(Sweeper::start(workspace.root())?);
        }
        Ok(())
    }

    /// Takes back a supervisor that has reported its attempt and whose spool is empty.
    pub fn put(&self, supervisor: Supervisor) {
        self.idle.lock().push((Instant::now(), supervisor));
    }

    /// Retires the supervisors that have long been idle, and replaces a sweeper that was killed.
    pub fn maintain(&self, workspace: &Workspace) {
        if self.sweeper.lock().is_some() {
            // The next attempt meets the same error, and reports it.
            let _ = self.ensure_sweeper(workspace);
        }
        for (_, supervisor) in self.idle.lock().extract_if(.., |(since, _)| since.elapsed() > IDLE_TIMEOUT) {
            tokio::spawn(supervisor.retire());
        }
    }

    pub async fn retire_all(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        futures::future::join_all(idle.into_iter().map(|(_, supervisor)| supervisor.retire())).await;
    }

    /// For a worker that has no attempt left.
    pub async fn close(&self) {
        self.retire_all().await;
        let sweeper = self.sweeper.lock().take();
        if let Some(sweeper) = sweeper {
            sweeper.stop().await;
        }
    }
}

/// The worker's handle on one supervisor. Dropping it closes the socket, which ends the supervisor and its attempt.
pub(crate) struct Supervisor {
    child: Child,
    process: Process,
    /// The one that it acts as for all its life, if not the worker's.
    user: Option<u32>,
    socket: UnixStream,
    buffer: Vec<u8>,
    pub spool: Arc<File>,
    /// Where it has its folder between attempts, and where a warm host runs.
    pub own_folder: PathBuf,
}

impl Supervisor {
    fn start(spool: File, own_folder: PathBuf, user: Option<u32>) -> io::Result<Self> {
        let (ours, theirs) = StdUnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = UnixStream::from_std(ours)?;
        let mut command = own_binary::command(own_binary::SUPERVISOR_NAME, SUPERVISOR_ARG);
        command.stdin(OwnedFd::from(theirs)).stdout(spool.try_clone()?);
        let mut live = LIVE.lock();
        let child = command.spawn()?;
        let process = Process::read(child.id().expect("it has not been waited for") as i32)?;
        live.insert(process.pid);
        Ok(Self { child, process, user, socket, buffer: Vec::new(), spool: Arc::new(spool), own_folder })
    }

    /// Cleans up after one that has died while it was idle.
    pub fn if_alive(mut self) -> Option<Self> {
        if matches!(self.child.try_wait(), Ok(None)) {
            return Some(self);
        }
        tokio::spawn(self.kill());
        None
    }

    pub fn pid(&self) -> i32 {
        self.process.pid
    }

    /// Without `--task-user`, a task can suspend its supervisor.
    pub fn resume(&self) {
        self.process.signal(Signal::CONT);
    }

    pub async fn send(&mut self, instruction: Instruction) -> io::Result<()> {
        if matches!(instruction, Instruction::Terminate(_)) {
            self.resume();
        }
        self.socket.write_all(&frame(&InstructionFrame { instruction: Some(instruction) })).await
    }

    /// An error if the supervisor died. Safe to cancel.
    pub async fn receive(&mut self) -> io::Result<Event> {
        loop {
            if let Some(EventFrame { event }) = unframe(&mut self.buffer)? {
                return event.ok_or_else(|| io::ErrorKind::InvalidData.into());
            }
            self.buffer.reserve(4 << 10);
            if self.socket.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// Ends a supervisor that failed, and returns once the tree that it left has gone too.
    pub async fn kill(mut self) {
        // An error means that it has been reaped already.
        let _ = self.child.kill().await;
        let since = self.process.started;
        while !matches!(tokio::task::spawn_blocking(move || kill_orphans(since)).await, Ok(Ok(0))) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        // This follows no links. There may be no such folder.
        let _ = tokio::fs::remove_dir_all(&self.own_folder).await;
    }

    /// Returns once it has gone, with any host that it kept.
    pub async fn retire(mut self) {
        self.resume();
        let _ = self.socket.shutdown().await;
        if !self.child.wait().await.is_ok_and(|status| status.success()) {
            self.kill().await;
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        LIVE.lock().remove(&self.process.pid);
    }
}

/// Kills and reaps what has passed to this process from a supervisor that started at `since`, and returns
/// how many processes it found. Children that the worker had from whatever started it are spared: they
/// are older, or in the worker's own session, which no task can join.
fn kill_orphans(since: u64) -> io::Result<usize> {
    let worker = Process::read(std::process::id() as i32)?;
    let all = all_processes()?;
    let live = LIVE.lock();
    let orphans = descendants(&all, worker.pid, |child| {
        child.started >= since && child.session != worker.session && !live.contains(&child.pid)
    });
    for orphan in &orphans {
        orphan.signal(Signal::KILL);
        if let Some(pid) = Pid::from_raw(orphan.pid).filter(|_| orphan.parent == worker.pid) {
            let _ = waitpid(Some(pid), WaitOptions::NOHANG);
        }
    }
    Ok(orphans.len())
}
