//! Starts copies of the worker's binary.

use std::ffi::{CStr, OsStr};
use std::{env, os::unix::ffi::OsStrExt};

use tokio::process::Command;

/// This path still works after an upgrade has replaced the file.
pub(crate) const PATH: &str = "/proc/self/exe";
/// The first argument that tells the binary to call [`sweeper_main`](crate::sweeper_main).
pub const SWEEPER_ARG: &str = "--sweep-tasks";
/// The binary may need it to start at all. Scripts do not inherit it.
pub(crate) const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
/// A supervisor's process name. It does not say "porpoise", so that killing every process of that name spares the
/// supervisors, which then end the tasks.
pub(crate) const SUPERVISOR_NAME: &CStr = c"task-keeper";

/// Starts this binary under another name, with none of the worker's settings.
pub(crate) fn command(name: &CStr, role: &str) -> Command {
    let mut command = Command::new(PATH);
    command.arg0(OsStr::from_bytes(name.to_bytes())).arg(role);
    command.env_clear().envs(env::var_os(LIBRARY_PATH).map(|path| (LIBRARY_PATH, path)));
    command
}
