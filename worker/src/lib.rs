//! The Porpoise worker: it dials a gateway, runs the attempts that it is given and reports how they
//! ended. Linux only.
//!
//! [`run`] is the whole worker. Its decisions are made by [`Session`], which does no I/O and can be
//! driven on virtual time. Processes are run by supervisors: copies of the same binary, which must call
//! [`supervisor_main`] before anything else when its first argument is [`SUPERVISOR_ARG`]. A request, a query or
//! a cluster job is such a process too: another copy, which calls [`runner_main`] for [`RUNNER_ARG`].
//! One more, which calls [`sweeper_main`] for [`SWEEPER_ARG`], ends the tasks of a worker that dies with its supervisors.

mod account;
mod blobs;
mod clock;
mod config;
mod driver;
mod error;
mod fitness;
mod gate;
mod link;
mod pool;
mod released;
mod runner;
mod session;
mod shipper;
mod supervisor;
mod sweeper;
mod task;
mod tree;
mod workspace;

pub use config::{
    Config, DEFAULT_DRAIN_GRACE, DEFAULT_KILL_GRACE, DEFAULT_LEASE, DEFAULT_LOG_LIMIT,
    DEFAULT_RESERVE_MEMORY, DEFAULT_SLOTS,
};
pub use driver::run;
pub use error::{Error, with_causes};
pub use released::*;
pub use runner::{RUNNER_ARG, runner_main};
pub use session::{Action, LeaseDeadlines, Session, Settings, Stop};
pub use supervisor::{SUPERVISOR_ARG, supervisor_main};
pub use sweeper::{SWEEPER_ARG, sweeper_main};
