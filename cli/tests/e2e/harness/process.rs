//! A child process whose output goes to files.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::wait_for;

/// How much of each stream a failed test shows.
const SHOWN_BYTES: usize = 16 << 10;

pub struct Process {
    child: Child,
    label: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// How a process ended.
#[derive(Debug)]
pub struct Outcome {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    /// Starts a command in a process group of its own, with no input.
    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let label = command.get_args().map(|arg| arg.to_string_lossy()).collect::<Vec<_>>().join(" ");
        Self { child: command.process_group(0).spawn().unwrap(), label, stdout, stderr }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// For example `Signal::TERM`, `Signal::STOP` or `Signal::CONT`.
    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "`{}` has already ended", self.label);
        kill_process(self.pid(), signal).unwrap();
    }

    /// `kill -9`, and waits until it is gone. Does nothing to a process that has ended.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// SIGTERM, and waits for the end.
    pub fn terminate(&mut self) -> Outcome {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        let status = wait_for(&format!("the end of `{}`", self.label), || self.child.try_wait().unwrap());
        Outcome { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    pub fn stdout(&self) -> String {
        read(self.stdout.path())
    }

    pub fn stderr(&self) -> String {
        read(self.stderr.path())
    }

    /// Waits for a whole line of either stream that holds `part`, and returns what follows `part` on it.
    #[track_caller]
    pub fn wait_for_line(&mut self, part: &str) -> String {
        wait_for(&format!("{part:?} from `{}`", self.label), || {
            let running = self.is_running();
            let found = [self.stdout(), self.stderr()]
                .iter()
                .find_map(|text| Some(text.split_once(part)?.1.split_once('\n')?.0.to_owned()));
            assert!(running || found.is_some(), "`{}` ended without printing {part:?}", self.label);
            found
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let tail = |text: String| {
                text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES))..].to_owned()
            };
            eprintln!("---- {} ----\n{}{}", self.label, tail(self.stdout()), tail(self.stderr()));
        }
    }
}

impl Outcome {
    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }
}

/// Whether a process exists and is not a zombie.
pub fn is_alive(pid: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}
