//! The supervisor: a small process that stands between the worker and one attempt at a time.
//!
//! It exists because a worker that is killed or frozen cannot stop its own tasks. The supervisor can: it
//! sees the worker's socket close, and it knows when the lease runs out. So while a task is alive it
//! never waits for the worker, and writes the log to a spool file instead of the socket.
//!
//! Where tasks have a user of their own the supervisor acts with its rights, so a path that a task has replaced with
//! a link leads nowhere that the task could not go.
//!
//! An attempt is a script, or a call to a *host*: a Python process or a runner, which the supervisor keeps for the
//! next call unless this one has left something behind.
//!
//! `handles` runs in the worker, `protocol` there too, and `channel` in a runner too. The rest runs in the
//! supervisor, starting from `process`.

mod artifacts;
mod attempt;
pub(crate) mod channel;

mod control;
mod diagnose;
mod exit;
mod folder;
mod handles;
mod host;
mod host_usage;
mod log;
mod log_limit;
mod mask;
mod meter;
mod outputs;
mod pace;
mod process;
mod protocol;
mod script;
mod signals;
mod spawn;
mod tree;
mod watch;

pub(crate) use artifacts::expand as expand_pattern;
pub(crate) use exit::{NOT_EXECUTABLE, NOT_FOUND, explain_exit_code};
pub(crate) use folder::FILES;
pub(crate) use handles::{SUPERVISOR_KILLED, Supervisor, Supervisors};
pub(crate) use log_limit::whole_characters;
pub use process::{SUPERVISOR_ARG, supervisor_main};
pub(crate) use protocol::{Batch, Batched, Call, Event, Instruction, Spec, Termination, env_entry};
