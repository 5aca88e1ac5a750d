//! A container, and the commands by which its engine is asked about it.

use std::io::{self, Read, Seek};
use std::os::unix::{ffi::OsStrExt, process::CommandExt};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{ffi::OsStr, path::PathBuf, str::FromStr, thread};

use porpoise_proto::Resources;
use rustix::process::geteuid;

use crate::machine::{Account, Program};

/// An engine that takes longer to answer counts as out of reach.
const PATIENCE: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerEngine {
    Docker,
    Podman,
}

impl ContainerEngine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }

    pub(crate) fn find(self) -> Option<PathBuf> {
        Program::Interpreter(self.name()).find()
    }
}

impl FromStr for ContainerEngine {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let known = [Self::Docker, Self::Podman].into_iter().find(|it| it.name().eq_ignore_ascii_case(text));
        known.ok_or("expected docker or podman")
    }
}

/// Whether the engine's command gets this variable of the worker's.
pub(crate) fn is_for_engine(name: &str) -> bool {
    ["DOCKER_", "CONTAINER_", "CONTAINERS_"].iter().any(|start| name.starts_with(start))
        || ["REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"].contains(&name)
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Container {
    #[prost(string, tag = "1")]
    pub name: String,
    /// The path of the engine's command, and its variables as `NAME=value`.
    #[prost(bytes, tag = "2")]
    pub program: Vec<u8>,
    #[prost(bytes, repeated, tag = "3")]
    pub env: Vec<Vec<u8>>,
    #[prost(bool, tag = "4")]
    pub is_podman: bool,
    /// The user that the command runs as, if not the worker's.
    #[prost(message, optional, tag = "5")]
    pub account: Option<Account>,
    #[prost(string, tag = "6")]
    pub image: String,
    #[prost(message, required, tag = "7")]
    pub resources: Resources,
    /// The worker's names for them.
    #[prost(string, repeated, tag = "8")]
    pub gpus: Vec<String>,
}

impl Container {
    pub fn engine(&self) -> &'static str {
        if self.is_podman { ContainerEngine::Podman } else { ContainerEngine::Docker }.name()
    }

    /// For a process whose effective user is the container's.
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(OsStr::from_bytes(&self.program));
        let variables = self.env.iter().filter_map(|entry| {
            let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
            Some((OsStr::from_bytes(name), OsStr::from_bytes(&value[1..])))
        });
        command.env_clear().envs(variables).current_dir("/");
        command
    }

    /// What the engine prints, or else its complaint.
    pub(super) fn ask(&self, args: &[&str]) -> Result<String, String> {
        let run = || -> io::Result<_> {
            // A pipe could be kept open by what the engine leaves running.
            let [mut out, mut errors] = [scratch()?, scratch()?];
            let mut command = self.command();
            command.args(args).arg(&self.name).uid(geteuid().as_raw());
            let mut child =
                command.stdin(Stdio::null()).stdout(out.try_clone()?).stderr(errors.try_clone()?).spawn()?;
            let began = Instant::now();
            while child.try_wait()?.is_none() {
                if began.elapsed() > PATIENCE {
                    child.kill().and_then(|()| child.wait())?;
                    return Err(io::ErrorKind::TimedOut.into());
                }
                thread::sleep(TICK);
            }
            let (has_succeeded, mut bytes) = (child.wait()?.success(), Vec::new());
            let file = if has_succeeded { &mut out } else { &mut errors };
            file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
            let text = String::from_utf8_lossy(&bytes).trim().to_owned();
            Ok(if has_succeeded { Ok(text) } else { Err(text) })
        };
        run().unwrap_or_else(|error| Err(format!("{}: {error}", self.engine())))
    }

    /// Kills it first. It is no error if there is none.
    pub fn remove(&self) -> Result<(), String> {
        match self.ask(&["rm", "--force", "--volumes"]) {
            Err(complaint) if !is_absent(&complaint) => Err(complaint),
            _ => Ok(()),
        }
    }
}

pub(super) fn is_absent(complaint: &str) -> bool {
    complaint.to_lowercase().contains("no such container")
}

fn scratch() -> io::Result<std::fs::File> {
    Ok(rustix::fs::memfd_create("answer", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}
