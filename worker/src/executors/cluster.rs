//! What `spark`, `flink` and `mr` share: a launcher, and the jobs that it submits, which may outlive it.
//!
//! A type says in its [`Submission`] how its launcher is called and read, and passes that to [`run`]. Jobs are asked
//! about and killed by the [`Kind`] of their ids, since a job of any engine may be on YARN, and a retry with a new
//! version of the workflow may have changed the task's type.

mod commands;
mod control;
mod jobs;
mod launcher;
mod reattach;
mod run;
mod scanner;
mod settings;
mod submission;

pub(super) use jobs::{Job, Kind, State, id_after, kind, parse_state, word_after};
pub(super) use launcher::{Invocation, Launcher};
pub(super) use run::{RUNNER_OPTIONS, run};
#[cfg(test)]
pub(super) use scanner::{MAX_JOBS, Scanner};
pub(super) use settings::{Pairs, Settings, assignments, conf, definitions, flatten, given, key, read_text};
pub(super) use submission::{Address, Submission};
