//! The sweeper: a process that ends a worker's tasks if the worker and their supervisors die together.
//!
//! With its supervisor gone, nothing ties a task's processes to each other. So every supervisor gives itself a mark that
//! they inherit: a number of its worker's, as the soft limit on file locks. Linux has not enforced that limit
//! since 2.4, and it outlasts a new session, a cleared environment and closed descriptors.

use std::{
    collections::BTreeSet,
    ffi::{CStr, OsStr},
    fs,
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
    process::{ExitCode, Stdio},
};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::process::Child;

use crate::{
    pool, supervisor,
    tree::{self, Process},
    workspace,
};

/// The first argument that tells the binary to call [`sweeper_main`].
pub const SWEEPER_ARG: &str = "--sweep-tasks";

/// Killing every process that is named like the worker, or like its supervisors, spares it.
const NAME: &CStr = c"task-sweeper";

/// The whole life of a sweeper process. Its standard input names the worker's folder, and ends with the worker.
pub fn sweeper_main() -> ExitCode {
    let mut folder = Vec::new();
    let swept = (rustix::thread::set_name(NAME).map_err(io::Error::from))
        .and_then(|()| io::stdin().read_to_end(&mut folder))
        .and_then(|_| workspace::clear(Path::new(OsStr::from_bytes(&folder))));
    if swept.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The worker's handle on its sweeper. Dropping it ends all the worker's tasks.
pub(crate) struct Sweeper {
    child: Child,
    _alive: io::PipeWriter,
}

impl Sweeper {
    pub fn start(folder: &Path) -> io::Result<Self> {
        let (theirs, mut ours) = io::pipe()?;
        ours.write_all(folder.as_os_str().as_bytes())?;
        let mut command = pool::own_copy(NAME, SWEEPER_ARG);
        // Out of reach of signals to the worker's process group.
        command.stdin(theirs).stdout(Stdio::null()).process_group(0);
        Ok(Self { child: command.spawn()?, _alive: ours })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Ends it without a sweep.
    pub async fn dismiss(mut self) {
        // An error means that it has been reaped already.
        let _ = self.child.kill().await;
    }
}

/// Marks this process, and all that it starts. Under a hard limit on file locks they stay unmarked.
pub(crate) fn take_mark(mark: u64) {
    let _ = setrlimit(Resource::Locks, Rlimit { current: Some(mark), ..getrlimit(Resource::Locks) });
}

/// Kills every process that has the mark, and their descendants. Supervisors are left to end by themselves.
pub(crate) fn sweep(mark: u64) -> io::Result<()> {
    let read =
        |process: &Process, file| fs::read(format!("/proc/{}/{file}", process.pid)).unwrap_or_default();
    let is_task = |process: &&Process| {
        mark_in(&read(process, "limits")) == Some(mark)
            && read(process, "comm").trim_ascii_end() != supervisor::NAME.to_bytes()
    };
    let mut killed = BTreeSet::new();
    // A process that has been sent SIGKILL starts no other, so it is over when a look finds none that is new.
    loop {
        let (all, before) = (tree::scan()?, killed.len());
        let marked = BTreeSet::from_iter(all.iter().filter(is_task).map(|process| process.pid));
        let tops = all.iter().filter(|it| marked.contains(&it.pid) && !marked.contains(&it.parent));
        for process in tree::with_descendants(&all, tops.copied().collect()) {
            if killed.insert((process.pid, process.started)) {
                process.signal(Signal::KILL);
            }
        }
        if killed.len() == before {
            return Ok(());
        }
    }
}

fn mark_in(limits: &[u8]) -> Option<u64> {
    let line = str::from_utf8(limits).ok()?.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
    line.split_whitespace().next()?.parse().ok()
}
