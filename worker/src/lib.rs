//! The Porpoise worker: it dials a gateway, runs the attempts that it is given and reports how they
//! ended. Linux only.
//!
//! [`run`] is the whole worker. It starts copies of its own binary, whose `main` must look at its first argument
//! before anything else: [`SUPERVISOR_ARG`] calls for [`supervisor_main`], [`RUNNER_ARG`] for [`runner_main`] and
//! [`SWEEPER_ARG`] for [`sweeper_main`].
//!
//! From the bottom up:
//! 1. `clock`, `error`, `report`: what every part uses
//! 2. `session`, `report_delay`: the dispatch protocol, as a [state machine](Session) that can be driven on virtual
//!    time, and when reports are given to it
//! 3. `machine`: Linux's processes, users, programs, control groups and load
//! 4. `containers`, `config`, `fitness`: Docker and Podman, the worker's settings, and how many tasks it can take
//! 5. `workspace`, `sweeper`, `environments`: the worker's folder, the process that cleans up if the worker is killed,
//!    and the packages that tasks require
//! 6. `supervisor`: the process that starts, logs and stops one attempt's processes
//! 7. `warm`, `link`, `transfer`: the processes that are kept between calls, connections to gateways, and the files,
//!    logs and job ids that travel beside the stream
//! 8. `runner`: the process in which a request, a query or a cluster job is carried out
//! 9. `executors`: one file for each task type
//! 10. `attempt`: an attempt of any type, from its assignment to its report
//! 11. `driver`, `released`: the main loop, and the names of the first release

mod attempt;
mod clock;
mod config;
mod containers;
mod driver;
mod environments;
mod error;
mod executors;
mod fitness;
mod link;
mod machine;
mod released;
mod report;
mod report_delay;
mod runner;
mod session;
mod supervisor;
mod sweeper;
mod transfer;
mod warm;
mod workspace;

pub use config::{
    Config, DEFAULT_DRAIN_GRACE, DEFAULT_KILL_GRACE, DEFAULT_LEASE, DEFAULT_LOG_LIMIT,
    DEFAULT_RESERVE_MEMORY, DEFAULT_SLOTS, DEFAULT_WARM_FOR, DEFAULT_WARM_MEMORY,
};
pub use containers::ContainerEngine;
pub use driver::run;
pub use error::{Error, with_causes};
pub use executors::runner_main;
pub use machine::own_binary::SWEEPER_ARG;
pub use released::*;
pub use runner::RUNNER_ARG;
pub use session::{Action, LeaseDeadlines, Session, Settings, Stop};
pub use supervisor::{SUPERVISOR_ARG, supervisor_main};
pub use sweeper::sweeper_main;
