//! Starts an attempt's first process.

use std::io::{self, PipeReader};
use std::process::{Command, Stdio};
use std::{os::unix::process::CommandExt, path::Path};

use rustix::io::Errno;
use rustix::process::{Pid, geteuid, getuid};

use super::protocol::Spec;

pub(super) struct Spawned {
    pub pid: Pid,
    /// One pipe for both streams keeps their order.
    pub output: PipeReader,
    /// A runner writes its events to what is its standard input, the one descriptor that it has no other use for.
    pub events: Option<PipeReader>,
}

pub(super) fn spawn(mut command: Command, is_runner: bool) -> io::Result<Spawned> {
    let (output, writer) = io::pipe()?;
    let (events, stdin) = is_runner.then(io::pipe).transpose()?.unzip();
    let start = |command: &mut Command| {
        if geteuid() != getuid() {
            // The supervisor's real user is root, and the task's must not be.
            command.uid(geteuid().as_raw());
        }
        let stdin = stdin.as_ref().map(|pipe| pipe.try_clone()).transpose()?;
        command.stdin(stdin.map_or_else(Stdio::null, Stdio::from));
        // A group of its own, or a script's `kill 0` would reach the supervisor.
        command.stdout(writer.try_clone()?).stderr(writer.try_clone()?).process_group(0).spawn()
    };
    let child = match start(&mut command) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => start(&mut under_sh(&command)),
        started => started,
    };
    Ok(Spawned { pid: Pid::from_child(&child?), output, events })
}

/// How a shell and `execvp` run an executable script that has no `#!` line. `posix_spawn` does not.
fn under_sh(command: &Command) -> Command {
    let mut sh = Command::new("/bin/sh");
    // `exec` finds the program as the first try did.
    sh.args(["-c", r#"exec "$0" "$@""#]).arg(command.get_program()).args(command.get_args());
    sh.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    sh.current_dir(command.get_current_dir().expect("an attempt has a folder to run in"));
    sh
}

/// Why the attempt fails, if the error is not its worker's.
pub(super) fn failure(spec: &Spec, workdir: &Path, error: &io::Error) -> String {
    let program = &spec.interpreter[0];
    match error.kind() {
        io::ErrorKind::NotFound if program.contains('/') && workdir.join(program).is_file() => format!(
            "the interpreter {program} needs a program that was not found on the worker: check its `#!` line, \
             which must not end in CRLF"
        ),
        io::ErrorKind::NotFound => format!("the interpreter {program} was not found on the worker"),
        io::ErrorKind::ArgumentListTooLong => {
            "the params and env together are over the worker's limit for an environment (ARG_MAX)".to_owned()
        }
        _ => format!("cannot start the interpreter {program}: {error}"),
    }
}
