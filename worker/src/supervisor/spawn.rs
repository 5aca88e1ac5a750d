//! Starts an attempt's first process.

use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;
use std::os::unix::{ffi::OsStrExt, net::UnixStream, process::CommandExt};
use std::process::{Command, Stdio};
use std::{ffi::OsStr, path::Path};

use rustix::io::Errno;
use rustix::process::{Pid, geteuid, getuid};

use super::folder::{FILES, Folder, INPUT, OUTPUT};
use super::protocol::Spec;
use crate::machine::resolve_program;

/// Linux's `MAX_ARG_STRLEN` with 4 KiB pages: `NAME=value` and its closing NUL.
const MAX_VARIABLE_BYTES: usize = 128 << 10;

pub(super) struct Spawned {
    pub pid: Pid,
    /// One pipe for both streams keeps their order.
    pub output: PipeReader,
    /// A host has the other end as its standard input, the one descriptor that it has no other use for.
    pub socket: Option<UnixStream>,
}

/// An error is why the attempt fails.
pub(super) fn command(spec: &Spec, folder: &Folder) -> Result<Command, String> {
    let (program, arguments) = spec.interpreter.split_first().expect("every task type has an interpreter");
    let env = spec.env.iter().map(|entry| variable(entry)).collect::<Result<Vec<_>, _>>()?;
    // Left to search another PATH, the standard library would fork, which costs far more than `posix_spawn`.
    let path = env.iter().rfind(|(name, _)| *name == "PATH");
    let found =
        path.filter(|_| spec.container.is_none()).and_then(|(_, path)| resolve_program(program, path));
    let mut command = Command::new(found.unwrap_or_else(|| program.into()));
    command.arg0(program).args(arguments).arg(folder.path().join(&spec.script_name));
    let own = [("PORPOISE_INPUT", INPUT), ("PORPOISE_OUTPUT", OUTPUT), ("PORPOISE_FILES", FILES)];
    command.env_clear().envs(env).envs(own.map(|(name, part)| (name, folder.path().join(part))));
    command.current_dir(folder.workdir());
    Ok(command)
}

pub(super) fn variable(entry: &[u8]) -> Result<(&OsStr, &OsStr), String> {
    let mut parts = entry.splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
    let (name, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    if entry.contains(&0) {
        Err(format!("the variable {} holds a NUL character; read it from PORPOISE_INPUT", name.display()))
    } else if entry.len() >= MAX_VARIABLE_BYTES {
        Err(format!(
            "the variable {} is over the limit of 128 KiB; read it from PORPOISE_INPUT",
            name.display()
        ))
    } else {
        Ok((name, value))
    }
}

/// A host in a container answers on its standard output.
pub(super) fn spawn(mut command: Command, is_host: bool, is_contained: bool) -> io::Result<Spawned> {
    let (output, writer) = io::pipe()?;
    let (socket, stdin) = is_host.then(UnixStream::pair).transpose()?.unzip();
    let start = |command: &mut Command| {
        if geteuid() != getuid() {
            // The supervisor's real user is the worker's, and the task's must not be.
            command.uid(geteuid().as_raw());
        }
        let copy = |socket: &UnixStream| Ok::<Stdio, io::Error>(OwnedFd::from(socket.try_clone()?).into());
        command.stdin(stdin.as_ref().map_or_else(|| Ok(Stdio::null()), copy)?);
        let answers = stdin.as_ref().filter(|_| is_contained);
        command.stdout(answers.map_or_else(|| Ok(writer.try_clone()?.into()), copy)?);
        // A group of its own, or a script's `kill 0` would reach the supervisor.
        command.stderr(writer.try_clone()?).process_group(0).spawn()
    };
    let child = match start(&mut command) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => start(&mut under_sh(&command)),
        started => started,
    };
    Ok(Spawned { pid: Pid::from_child(&child?), output, socket })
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
    if let Some(container) = &spec.container {
        return format!("cannot start {}: {error}", container.engine());
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_that_no_process_could_get_is_refused_by_name() {
        let entry = |length: usize| format!("big={}", "=".repeat(length - 4)).into_bytes();
        assert_eq!(variable(&entry(MAX_VARIABLE_BYTES - 1)).unwrap().0, "big");
        assert!(variable(&entry(MAX_VARIABLE_BYTES)).unwrap_err().contains("big is over"));
        assert!(variable(b"odd=a\0b").unwrap_err().contains("odd holds a NUL"));
    }
}
