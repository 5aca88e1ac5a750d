//! What sets one engine apart from another.

use tokio::process::Command;

use super::jobs::{Job, Kind, State};
use super::launcher::Invocation;
use crate::runner::Result;

/// One attempt's use of its engine's launcher. Each line that the launcher prints goes to every `read_` method.
pub(crate) trait Submission {
    /// The launcher's command line. `sql_file` will hold the task's `sql`.
    fn launcher(&self, sql_file: &str) -> Result<Invocation>;

    /// Called just before the launcher starts.
    fn handle_start(&mut self, _launcher: &mut Command) {}

    /// What fails the task whatever the launcher's exit code is.
    fn read_error(&self, _line: &str) -> Option<&'static str> {
        None
    }

    /// The id of a job, which need not be a new one.
    fn read_id(&mut self, line: &str) -> Option<String>;

    /// The state of one of the `jobs` that have been named so far.
    fn read_state(&mut self, line: &str, jobs: &[Job]) -> Option<(String, State)>;

    /// Whether a launcher that exits with 0 has thereby seen a job of this kind succeed, or with `None`, any job that
    /// it did not name.
    fn exit_code_decides(&self, kind: Option<Kind>) -> bool;

    /// Whether the task itself says that its main program runs in the cluster. Nothing else is sure enough to pass
    /// over a launcher's failure.
    fn is_sent_to_the_cluster(&self) -> bool {
        false
    }

    /// Whether a job is all the task's work, so that another attempt can follow it in place of its launcher.
    fn may_reattach(&self) -> bool {
        false
    }

    /// Whether the cluster ends a job of this kind by itself once the launcher has gone.
    fn ends_without_launcher(&self, _kind: Option<Kind>) -> bool {
        false
    }

    /// How to reach a job of this kind. `None` if it has no life of its own.
    fn address(&self, _kind: Kind) -> Option<Address> {
        Some(Address::default())
    }
}

/// What a question or a kill needs, to reach the cluster that has the job.
#[derive(Default)]
pub(crate) struct Address {
    pub master: String,
    /// Whether the job went to the master's REST server, or may have.
    pub uses_rest: bool,
    pub arguments: Vec<String>,
}
