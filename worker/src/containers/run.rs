//! The command that runs an attempt's container, and what the container's end means.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io, process::Command};

use rustix::process::{getegid, geteuid, getpid};
use serde_json::Value;

use super::engine::{Container, is_absent};
use crate::machine::{Process, all_processes};
use crate::report::out_of_memory;

/// Both engines read a file of variables with Go's `bufio.Scanner`, whose lines end at 64 KiB.
const MAX_LINE_BYTES: usize = 60 << 10;
/// How much of the engine's last output is searched for its complaint.
const KEPT_BYTES: usize = 4 << 10;
const ENV_FILE: &str = "env";
const ID_FILE: &str = "id";
/// Podman 4 leaves `OOMKilled` false, but its monitor makes this file in the folder that the command has run in.
const OOM_FILE: &str = "oom";
/// The exit code of a container whose command got SIGKILL.
const KILLED: i32 = 137;
/// What Podman's and Docker's init processes say of a program that is not there.
const NO_PROGRAM: [&str; 2] = ["failed to exec pid1", "[FATAL tini"];

/// A container that a supervisor runs.
pub(crate) struct Running<'a> {
    container: &'a Container,
    /// The one folder that it sees.
    folder: &'a Path,
    /// Where the engine's command runs and has its files. It is beside that, and so out of the container's reach.
    scratch: PathBuf,
    last_output: Vec<u8>,
}

impl<'a> Running<'a> {
    pub fn new(container: &'a Container, folder: &'a Path) -> Self {
        Self { container, folder, scratch: Self::scratch_of(folder), last_output: Vec::new() }
    }

    /// It has the task's variables, and so must not outlive the attempt.
    pub fn scratch_of(folder: &Path) -> PathBuf {
        folder.with_extension("engine")
    }

    /// Has the container do what `inner` would. No value of a variable is among the arguments.
    pub fn command(&self, inner: &Command, has_input: bool) -> io::Result<Command> {
        let Container { name, image, resources, gpus, is_podman, .. } = self.container;
        let mut command = self.container.command();
        fs::create_dir_all(&self.scratch)?;
        command.current_dir(&self.scratch);
        command.args(["run", "--name", name, "--init", "--log-driver=none", "--stop-timeout=0"]);
        command.arg("--security-opt=no-new-privileges").args(has_input.then_some("--interactive"));
        // Without root, Podman's root is the user that runs it.
        let user =
            if *is_podman { "0:0".into() } else { format!("{}:{}", geteuid().as_raw(), getegid().as_raw()) };
        let volume = OsString::from_iter([
            self.folder.as_os_str(),
            ":".as_ref(),
            self.folder.as_os_str(),
            ":Z".as_ref(),
        ]);
        command
            .args(["--user", &user, "--volume"])
            .arg(volume)
            .arg("--cidfile")
            .arg(self.scratch.join(ID_FILE));
        command.arg("--workdir").args(inner.get_current_dir());
        if resources.memory > 0 {
            command.args(["--memory", "--memory-swap"].map(|flag| format!("{flag}={}", resources.memory)));
        }
        command.args(
            (resources.millicores > 0).then(|| format!("--cpus={}", resources.millicores as f64 / 1000.0)),
        );
        match is_podman {
            true => command.args(gpus.iter().map(|gpu| format!("--device=nvidia.com/gpu={gpu}"))),
            false => {
                command.args((!gpus.is_empty()).then(|| format!("--gpus=\"device={}\"", gpus.join(","))))
            }
        };

        // The command's own variables would steer it, so only what no line can hold goes that way.
        let variables =
            BTreeMap::from_iter(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let (in_file, rest): (Vec<_>, Vec<_>) =
            variables.into_iter().partition(|(_, value)| fits_a_line(value));
        let lines = in_file.iter().flat_map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\n"]);
        fs::write(self.scratch.join(ENV_FILE), Vec::from_iter(lines).concat())?;
        command.arg("--env-file").arg(self.scratch.join(ENV_FILE));
        for (name, value) in rest {
            command.arg("--env").arg(name).env(name, value);
        }
        command.arg("--entrypoint").arg(inner.get_program()).arg(image).args(inner.get_args());
        Ok(command)
    }

    pub fn handle_output(&mut self, bytes: &[u8]) {
        self.last_output.extend(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        self.last_output.drain(..self.last_output.len().saturating_sub(KEPT_BYTES));
    }

    /// Its processes, if they are on this machine. The name of their control group has its id.
    pub fn processes(&self) -> io::Result<Vec<i32>> {
        let (id, since) =
            (fs::read_to_string(self.scratch.join(ID_FILE))?, Process::read(getpid().as_raw_pid())?.started);
        let is_inside = |process: &Process| {
            let groups = fs::read_to_string(format!("/proc/{}/cgroup", process.pid)).unwrap_or_default();
            id.len() > 1 && groups.contains(id.trim()) && !groups.contains("libpod-conmon-")
        };
        Ok(all_processes()?
            .into_iter()
            .filter(|it| it.started >= since && is_inside(it))
            .map(|it| it.pid)
            .collect())
    }

    /// Why the attempt fails, if that is for the engine to say. Call it once the engine's command has ended by
    /// itself. `program` is what the container was to run.
    pub fn failure(&self, program: &str, has_succeeded: bool) -> Option<String> {
        let Container { image, resources, .. } = self.container;
        if has_succeeded && resources.memory == 0 {
            return None;
        }
        let engine = self.container.engine();
        let cannot_start =
            |why: &str| Some(format!("{engine} cannot start a container of the image {image}: {why}"));
        let state = match self.container.ask(&["container", "inspect", "--format", "{{json .State}}"]) {
            Ok(state) => serde_json::from_str::<Value>(&state).ok()?,
            Err(_) if has_succeeded => return None,
            Err(complaint) if is_absent(&complaint) => return cannot_start(&self.complaint()),
            Err(complaint) => return Some(format!("{engine} cannot be reached: {complaint}")),
        };
        let has_run_out = state["OOMKilled"] == true || self.scratch.join(OOM_FILE).exists();
        match state["Status"].as_str()? {
            _ if has_run_out && resources.memory > 0 => Some(out_of_memory(resources.memory)),
            // That monitor can miss it.
            _ if state["ExitCode"] == KILLED && resources.memory > 0 => {
                Some(format!("killed by signal 9, most likely {}", out_of_memory(resources.memory)))
            }
            "created" | "configured" | "initialized" => cannot_start(&self.complaint()),
            "running" => Some(format!("{engine} has lost touch with its container, which was then killed")),
            _ if !has_succeeded && NO_PROGRAM.iter().any(|it| self.complaint().contains(it)) => {
                Some(format!("the image {image} has no `{program}` that can be run"))
            }
            _ => None,
        }
    }

    /// Docker ends with a line of advice.
    fn complaint(&self) -> String {
        let output = String::from_utf8_lossy(&self.last_output);
        let mut lines = output.lines().rev().map(str::trim).filter(|it| !it.is_empty());
        let found = lines.clone().find(|it| it.starts_with("Error") || it.starts_with("docker:"));
        found.or_else(|| lines.next()).unwrap_or("it gave no reason").trim_start_matches("docker: ").into()
    }

    pub fn remove(&self) -> Result<(), String> {
        self.container.remove()
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.scratch);
    }
}

fn fits_a_line(value: &OsStr) -> bool {
    value.to_str().is_some_and(|text| text.len() < MAX_LINE_BYTES && !text.contains(['\n', '\r']))
}
