//! The sweeper: a process that ends a worker's tasks if the worker and its supervisors die together.

use std::ffi::{CStr, OsStr};
use std::io::{self, Read, Write};
use std::process::{ExitCode, Stdio};
use std::{os::unix::ffi::OsStrExt, path::Path};

use tokio::process::Child;

use crate::machine::own_binary::{self, SWEEPER_ARG};
use crate::{containers, workspace};

/// Killing every process that is named like the worker, or like its supervisors, spares it.
const NAME: &CStr = c"task-sweeper";

/// The whole life of a sweeper process. Its standard input names the worker's folder, and ends with the worker.
/// With a second argument, it only removes the container whose file that is.
pub fn sweeper_main() -> ExitCode {
    if let Some(file) = std::env::args_os().nth(2) {
        let removed =
            containers::stored::remove_here(file.as_ref()).inspect_err(|error| eprintln!("{error}"));
        return if removed.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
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
        let mut command = own_binary::command(NAME, SWEEPER_ARG);
        // Out of reach of signals to the worker's process group.
        command.stdin(theirs).stdout(Stdio::null()).process_group(0);
        Ok(Self { child: command.spawn()?, _alive: ours })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Ends it without a sweep.
    pub async fn stop(mut self) {
        // An error means that it has been reaped already.
        let _ = self.child.kill().await;
    }
}
