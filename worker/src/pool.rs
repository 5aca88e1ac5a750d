//! The worker's keepers: started on demand, used again, and retired when idle.

use std::{
    collections::BTreeSet,
    env,
    ffi::{CStr, OsStr},
    fs::File,
    io,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, net::UnixStream as StdUnixStream},
    },
    sync::{Arc, Mutex},
    time::Duration,
};

use rustix::process::{Pid, Signal, WaitOptions, waitpid};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    process::{Child, Command},
    time::Instant,
};

use crate::{
    account::Account,
    fitness::{Fault, Need},
    keeper::{
        self, KEEPER_ARG,
        wire::{Bulletin, Envelope, News, Order, Setup, frame, unframe},
    },
    sweeper::Sweeper,
    tree::{self, Process},
    workspace::Workspace,
};

const IDLE_LIFE: Duration = Duration::from_secs(5);
/// This path still works after an upgrade has replaced the file.
pub(crate) const OWN_BINARY: &str = "/proc/self/exe";
/// The binary may need it to start at all. Scripts do not inherit it.
pub(crate) const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// The ids of this process's keepers, which tells them from the orphans of one that died. It is held
/// while a keeper starts and while orphans are chosen.
static KEEPERS: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

pub(crate) struct Pool {
    account: Option<Account>,
    /// The longest idle first.
    idle: Mutex<Vec<(Instant, Keeper)>>,
    /// It starts with the first keeper.
    sweeper: Mutex<Option<Sweeper>>,
}

impl Pool {
    /// Makes this process a subreaper, so that a dead keeper's tree passes to it.
    pub fn new(account: Option<Account>) -> io::Result<Self> {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Ok(Self { account, idle: Mutex::default(), sweeper: Mutex::default() })
    }

    pub async fn take(&self, workspace: &Workspace) -> Result<Keeper, Fault> {
        self.keep_sweeper(workspace).map_err(|error| Fault::process(&error))?;
        loop {
            let Some((_, mut keeper)) = self.idle.lock().unwrap().pop() else { break };
            if matches!(keeper.child.try_wait(), Ok(None)) {
                return Ok(keeper);
            }
        }
        let mut keeper = Keeper::start(workspace.spool()?).map_err(|error| Fault::process(&error))?;
        let setup = Order::Setup(Setup { mark: workspace.mark(), account: self.account.clone() });
        match keeper.send(setup).await.and(keeper.receive().await) {
            Ok(News::Ready(())) => Ok(keeper),
            Ok(News::Fault(fault)) => Err(fault),
            _ => {
                let _ = keeper.child.start_kill();
                let how =
                    keeper.child.wait().await.map_or_else(|error| error.to_string(), |end| end.to_string());
                Err(Fault::new(Need::Processes, format!("a keeper ended as it started, with {how}")))
            }
        }
    }

    fn keep_sweeper(&self, workspace: &Workspace) -> io::Result<()> {
        let mut sweeper = self.sweeper.lock().unwrap();
        if !sweeper.as_mut().is_some_and(Sweeper::is_alive) {
            *sweeper = Some(Sweeper::start(workspace.root())?);
        }
        Ok(())
    }

    /// Takes back a keeper that has answered its job and whose spool is empty.
    pub fn put(&self, keeper: Keeper) {
        self.idle.lock().unwrap().push((Instant::now(), keeper));
    }

    /// Retires the keepers that have long been idle, and replaces a sweeper that was killed.
    pub fn tend(&self, workspace: &Workspace) {
        if self.sweeper.lock().unwrap().is_some() {
            // The next attempt meets the same error, and reports it.
            let _ = self.keep_sweeper(workspace);
        }
        for (_, keeper) in self.idle.lock().unwrap().extract_if(.., |(since, _)| since.elapsed() > IDLE_LIFE)
        {
            tokio::spawn(keeper.retire());
        }
    }

    pub async fn retire_all(&self) {
        let idle = std::mem::take(&mut *self.idle.lock().unwrap());
        futures::future::join_all(idle.into_iter().map(|(_, keeper)| keeper.retire())).await;
    }

    /// For a worker that has no attempt left.
    pub async fn close(&self) {
        self.retire_all().await;
        let sweeper = self.sweeper.lock().unwrap().take();
        if let Some(sweeper) = sweeper {
            sweeper.dismiss().await;
        }
    }
}

/// Starts this binary under another name, with none of the worker's settings.
pub(crate) fn own_copy(name: &CStr, role: &str) -> Command {
    let mut command = Command::new(OWN_BINARY);
    command.arg0(OsStr::from_bytes(name.to_bytes())).arg(role);
    command.env_clear().envs(env::var_os(LIBRARY_PATH).map(|path| (LIBRARY_PATH, path)));
    command
}

/// The worker's handle on one keeper. Dropping it closes the socket, which ends the keeper and its job.
pub(crate) struct Keeper {
    child: Child,
    process: Process,
    socket: UnixStream,
    buffer: Vec<u8>,
    pub spool: Arc<File>,
}

impl Keeper {
    fn start(spool: File) -> io::Result<Self> {
        let (ours, theirs) = StdUnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = UnixStream::from_std(ours)?;
        let mut command = own_copy(keeper::NAME, KEEPER_ARG);
        command.stdin(OwnedFd::from(theirs)).stdout(spool.try_clone()?);
        let mut keepers = KEEPERS.lock().unwrap();
        let child = command.spawn()?;
        let process = Process::try_read(child.id().expect("it has not been waited for") as i32)?;
        keepers.insert(process.pid);
        Ok(Self { child, process, socket, buffer: Vec::new(), spool: Arc::new(spool) })
    }

    pub async fn send(&mut self, order: Order) -> io::Result<()> {
        if matches!(order, Order::Halt(_)) {
            // Without `--task-user`, a task can suspend its keeper.
            self.process.signal(Signal::CONT);
        }
        self.socket.write_all(&frame(&Envelope { order: Some(order) })).await
    }

    /// An error if the keeper died. Safe to cancel.
    pub async fn receive(&mut self) -> io::Result<News> {
        loop {
            if let Some(Bulletin { news }) = unframe(&mut self.buffer)? {
                return news.ok_or_else(|| io::ErrorKind::InvalidData.into());
            }
            self.buffer.reserve(4 << 10);
            if self.socket.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// Ends a keeper that failed, and returns once the tree that it left has gone too.
    pub async fn bury(mut self) {
        // An error means that it has been reaped already.
        let _ = self.child.kill().await;
        let since = self.process.started;
        while !matches!(tokio::task::spawn_blocking(move || kill_orphans(since)).await, Ok(Ok(0))) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    async fn retire(mut self) {
        self.process.signal(Signal::CONT);
        let _ = self.socket.shutdown().await;
        let _ = self.child.wait().await;
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        KEEPERS.lock().unwrap().remove(&self.process.pid);
    }
}

/// Kills and reaps what has passed to this process from a keeper that started at `since`, and returns
/// how many processes it found. Children that the worker had from whatever started it are spared: they
/// are older, or in the worker's own session, which no task can join.
fn kill_orphans(since: u64) -> io::Result<usize> {
    let worker = Process::read(std::process::id() as i32).ok_or(io::ErrorKind::NotFound)?;
    let all = tree::scan()?;
    let keepers = KEEPERS.lock().unwrap();
    let orphans = tree::below(&all, worker.pid, |child| {
        child.started >= since && child.session != worker.session && !keepers.contains(&child.pid)
    });
    for orphan in &orphans {
        orphan.signal(Signal::KILL);
        if let Some(pid) = Pid::from_raw(orphan.pid).filter(|_| orphan.parent == worker.pid) {
            let _ = waitpid(Some(pid), WaitOptions::NOHANG);
        }
    }
    Ok(orphans.len())
}
