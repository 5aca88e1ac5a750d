//! The argument tree: every command's name and summary, its arguments, and the function that carries it out.

use std::path::Path;

use clap::{Parser, Subcommand};

use crate::commands::{admin, author, manual, people, runs, serve, store, workflows};
use crate::error::Result;
use crate::flags::{Connection, OneRun, parse};

/// A workflow scheduler that never loses a run and always says why a task waits.
#[derive(Parser)]
#[command(name = "porpoise", version, max_term_width = 110)]
#[command(after_help = "Exit codes: 0 done, 1 failed, 2 bad input.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, for scripts
    #[arg(long, global = true, env = "PORPOISE_JSON", value_parser = parse::switch(), display_order = 900)]
    json: bool,
}

/// Makes the subcommands, and the call of each, from lines of `Name(Arguments) => function`.
macro_rules! commands {
    ($($(#[$attribute:meta])* $name:ident($arguments:ty) => $function:path,)*) => {
        #[derive(Subcommand)]
        #[allow(clippy::large_enum_variant, reason = "a process makes one")]
        enum Command {
            $($(#[$attribute])* $name($arguments),)*
        }

        impl Cli {
            pub async fn execute(self) -> Result<()> {
                match self.command {
                    $(Command::$name(arguments) => $function(arguments, self.json).await,)*
                }
            }
        }
    };
}

// In the order of `--help`.
commands! {
    /// Write a first workflow file
    Init(author::init::Args) => author::init::execute,
    /// Run a workflow file here and now, with no server
    Run(author::run::Args) => author::run::execute,
    /// Validate workflow files
    Check(author::check::Args) => author::check::execute,
    /// Turn another scheduler's workflows into workflow files
    #[command(subcommand)]
    Import(author::import::Command) => author::import::execute,
    /// Serve a gateway and a worker in one process: production on one machine
    Server(serve::server::Args) => serve::server::execute,
    /// Serve the API and hand out tasks to workers
    Gateway(serve::gateway::Args) => serve::gateway::execute,
    /// Run the tasks that a gateway hands out
    Worker(serve::worker::Args) => serve::worker::execute,
    /// Store workflow files or a folder of them, and the files they name, as new versions
    Apply(workflows::apply::Args) => workflows::apply::execute,
    /// List the versions of a workflow
    Versions(workflows::versions::ListArgs) => workflows::versions::list,
    /// Make an earlier version of a workflow the latest again, with its files
    Rollback(workflows::versions::RollbackArgs) => workflows::versions::rollback,
    /// Start a run of a stored workflow
    Start(runs::start::Args) => runs::start::execute,
    /// Show a run and its tasks
    Status(OneRun) => runs::status::execute,
    /// List or find runs, newest first
    Runs(runs::list::Args) => runs::list::execute,
    /// Print what a task, or every task of a run, printed, or search logs
    Logs(runs::logs::Args) => runs::logs::execute,
    /// Say why a run's tasks wait or have failed, or why a workflow has not started
    Why(runs::why::Args) => runs::why::execute,
    /// Cancel a run, or many, and kill their tasks
    Cancel(runs::cancel::Args) => runs::cancel::execute,
    /// Let no more of a run's tasks start
    Pause(OneRun) => runs::pause::pause,
    /// Let a paused run go on
    Resume(OneRun) => runs::pause::resume,
    /// Run what failed in a run or in many again, or all from a named task
    Retry(runs::retry::Args) => runs::retry::retry,
    /// Mark a task as succeeded, so that what follows it runs
    Mark(runs::retry::MarkArgs) => runs::retry::mark,
    /// Start runs for instants in the past
    Backfill(workflows::backfill::Args) => workflows::backfill::execute,
    /// Make, resize, list and delete pools
    #[command(subcommand)]
    Pool(admin::pool::Command) => admin::pool::execute,
    /// Approve a task that waits for that
    Approve(runs::approve::ApproveArgs) => runs::approve::approve,
    /// Fail a task that waits for approval
    Reject(runs::approve::Args) => runs::approve::reject,
    /// List or download a task's artifacts
    Artifacts(runs::artifacts::Args) => runs::artifacts::execute,
    /// List the stored workflows, or show one
    Workflows(workflows::stored::ListArgs) => workflows::stored::list,
    /// Delete a stored workflow
    Delete(workflows::stored::DeleteArgs) => workflows::stored::delete,
    /// List the workers, with their slots and load, or drain and resume one
    Workers(admin::workers::Args) => admin::workers::execute,
    /// List a webhook's recent deliveries, with what came of each
    Deliveries(workflows::deliveries::Args) => workflows::deliveries::execute,
    /// List and preview schedules, and turn them on and off
    #[command(subcommand)]
    Schedule(workflows::schedule::Command) => workflows::schedule::execute,
    /// Store, list and delete calendars of days off
    #[command(subcommand)]
    Calendar(admin::calendar::Command) => admin::calendar::execute,
    /// List the assets and who makes and uses them, or record an update
    Assets(workflows::assets::Args) => workflows::assets::execute,
    /// Show or set what a workflow keeps between its runs
    #[command(subcommand)]
    State(workflows::state::Command) => workflows::state::execute,
    /// Store, list and delete secrets, and change their key
    #[command(subcommand)]
    Secret(admin::secret::Command) => admin::secret::execute,
    /// Store, list and delete vars: values that differ between installs or projects
    #[command(subcommand)]
    Var(admin::var::Command) => admin::var::execute,
    /// Make, test, list and delete the channels that alerts are sent to
    #[command(subcommand)]
    Channel(admin::channel::Command) => admin::channel::execute,
    /// Make, list and delete the rules that send alerts
    #[command(subcommand)]
    Alert(admin::alert::Command) => admin::alert::execute,
    /// Make, change, list and delete projects, which keep teams apart
    #[command(subcommand)]
    Project(admin::project::Command) => admin::project::execute,
    /// Create, list and revoke tokens
    #[command(subcommand)]
    Token(admin::token::Command) => admin::token::execute,
    /// Sign in as a person, with the gateway's provider
    Login(people::login::Args) => people::login::execute,
    /// Revoke your sign-in
    Logout(people::logout::Args) => people::logout::execute,
    /// Show who you are to the gateway, and your roles
    Whoami(Connection) => people::whoami::execute,
    /// Give a user or a group a role in a project, or list and revoke grants
    Grant(people::grant::Args) => people::grant::execute,
    /// List and revoke people's sign-ins
    #[command(subcommand)]
    SignIn(people::sign_in::Command) => people::sign_in::execute,
    /// List the people who have signed in, and free a name
    #[command(subcommand)]
    Person(people::person::Command) => people::person::execute,
    /// List who changed what, when and from where, and what was refused
    Audit(admin::audit::Args) => admin::audit::execute,
    /// Save the whole store to a file, while it runs
    Backup(store::backup::Args) => store::backup::execute,
    /// Fill a store that holds no workflows or runs from a backup
    Restore(store::restore::Args) => store::restore::execute,
    /// Show the store's format and the gateways that serve it, or finish an upgrade
    Upgrade(store::upgrade::Args) => store::upgrade::execute,
    /// Save what can be saved of an embedded store that is damaged, keep a copy, and say what is gone
    Repair(store::repair::Args) => store::repair::execute,
    /// Print the JSON Schema of workflow files, for editors
    Schema(manual::SchemaArgs) => manual::schema,
    /// Print the completions for a shell
    Completions(manual::CompletionsArgs) => manual::completions::<Cli>,
    /// Write a man page for each command into a folder
    Man(manual::ManArgs) => manual::man::<Cli>,
}

impl Cli {
    /// For a command that traces Python or runs tasks, its `--python`.
    pub fn python(&self) -> Option<Option<&Path>> {
        match &self.command {
            Command::Run(author::run::Args { python, .. })
            | Command::Check(author::check::Args { python, .. })
            | Command::Apply(workflows::apply::Args { python, .. })
            | Command::Schedule(workflows::schedule::Command::Preview { python, .. }) => {
                Some(python.python.as_deref())
            }
            Command::Server(_) | Command::Worker(_) => Some(None),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn flags(command: &clap::Command) -> Vec<clap::Arg> {
        let own = command.get_arguments().filter(|arg| !arg.is_positional()).cloned();
        own.chain(command.get_subcommands().flat_map(flags)).collect()
    }

    #[test]
    fn every_flag_has_a_variable_that_no_task_is_given() {
        Cli::command().debug_assert();
        let of_tasks = ["RUN_ID", "TASK", "ATTEMPT", "INPUT", "OUTPUT", "FILES"];
        for flag in flags(&Cli::command()) {
            let variable = flag.get_env().and_then(|name| name.to_str()?.strip_prefix("PORPOISE_"));
            let variable = variable.unwrap_or_else(|| panic!("{} has no variable", flag.get_id()));
            assert!(!of_tasks.contains(&variable), "PORPOISE_{variable} is set in tasks");
            let is_private = variable.ends_with("TOKEN") || variable.contains("SECRET");
            assert_eq!(is_private, flag.is_hide_env_values_set(), "{variable}");
        }
    }
}
