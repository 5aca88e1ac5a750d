//! The commands, and the flags that several of them share.

use std::path::PathBuf;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use clap::{Args, Parser, Subcommand};

use crate::commands::{apply, cancel, check, gateway, logs, run, runs, server, start, status, token};
use crate::commands::{
    approve, artifacts, backfill, backup, deliveries, import, init, pause, pool, repair, restore, retry,
    schedule, secret, why, worker, workflows,
};

/// A workflow scheduler that never loses a run and always says why a task waits.
#[derive(Parser)]
#[command(name = "porpoise", version, max_term_width = 110)]
#[command(after_help = "Exit codes: 0 done, 1 failed, 2 bad input.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON, for scripts
    #[arg(long, global = true, env = "PORPOISE_JSON", value_parser = switch(), display_order = 900)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a first workflow file
    Init(init::Args),
    /// Run a workflow file here and now, with no server
    Run(run::Args),
    /// Validate workflow files
    Check(check::Args),
    /// Turn another scheduler's workflows into workflow files
    #[command(subcommand)]
    Import(import::Command),
    /// Serve a gateway and a worker in one process: production on one machine
    Server(Box<server::Args>),
    /// Serve the API and hand out tasks to workers
    Gateway(gateway::Args),
    /// Run the tasks that a gateway hands out
    Worker(worker::Args),
    /// Store workflow files, and the files they name, as new versions
    Apply(apply::Args),
    /// Start a run of a stored workflow
    Start(start::Args),
    /// Show a run and its tasks
    Status(status::Args),
    /// List runs, newest first
    Runs(runs::Args),
    /// Print what a task, or every task of a run, printed
    Logs(logs::Args),
    /// Say why a run's tasks wait, or why they failed
    Why(why::Args),
    /// Cancel a run and kill its tasks
    Cancel(cancel::Args),
    /// Let no more of a run's tasks start
    Pause(pause::Args),
    /// Let a paused run go on
    Resume(pause::Args),
    /// Run what failed in a run again, or all from a named task
    Retry(retry::Args),
    /// Mark a task as succeeded, so that what follows it runs
    Mark(retry::MarkArgs),
    /// Start runs for instants in the past
    Backfill(Box<backfill::Args>),
    /// Make, resize, list and delete pools
    #[command(subcommand)]
    Pool(pool::Command),
    /// Let a task that waits for approval succeed
    Approve(approve::Args),
    /// Fail a task that waits for approval
    Reject(approve::Args),
    /// List or download a task's artifacts
    Artifacts(artifacts::Args),
    /// List the stored workflows, or show one
    Workflows(workflows::ListArgs),
    /// Delete a stored workflow
    Delete(workflows::DeleteArgs),
    /// List the workers, with their slots and load
    Workers(Connection),
    /// List a webhook's recent deliveries, with what came of each
    Deliveries(deliveries::Args),
    /// List and preview schedules, and turn them on and off
    #[command(subcommand)]
    Schedule(schedule::Command),
    /// Store, list and delete secrets, and change their key
    #[command(subcommand)]
    Secret(secret::Command),
    /// Create, list and revoke tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Save the whole store to a file, while it runs
    Backup(backup::Args),
    /// Fill a store that holds no workflows or runs from a backup
    Restore(restore::Args),
    /// Save what can be saved of an embedded store that is damaged, keep a copy, and say what is gone
    Repair(repair::Args),
    /// Print the JSON Schema of workflow files, for editors
    Schema,
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into a folder
    Man { folder: PathBuf },
}

/// Which gateway a client talks to.
#[derive(Args)]
pub struct Connection {
    /// The gateway [default: the one you run on this machine; with a token, http://127.0.0.1:7470]
    #[arg(long, env = "PORPOISE_URL", value_parser = url, help_heading = "Connection")]
    pub url: Option<String>,
    #[command(flatten)]
    pub access: Access,
}

/// How a client or worker proves who it is, and whom it trusts.
#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Access {
    /// Your token. Prefer the variable: other users can read a command line
    #[arg(long, env = "PORPOISE_TOKEN", hide_env_values = true, value_parser = NonEmptyStringValueParser::new())]
    pub token: Option<String>,
    /// Reach the gateway that is running on this data folder
    #[arg(long, env = "PORPOISE_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Trust the certificates in this PEM file for the gateway's TLS
    #[arg(long, env = "PORPOISE_CA_CERT", value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
}

/// Lets a switch's variable be `1`, `true`, `yes`, `on`, or their opposites.
pub fn switch() -> BoolishValueParser {
    BoolishValueParser::new()
}

/// A base URL in one spelling, with no slash at its end.
pub fn url(text: &str) -> Result<String, String> {
    let parsed = reqwest::Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
    });
    let url = parsed.ok_or("expected http://HOST:PORT or https://HOST:PORT")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// A name or id that stays one segment of a URL's path.
pub fn segment(text: &str) -> Result<String, String> {
    match text {
        "" | "." | ".." => Err("expected a name".into()),
        _ => Ok(porpoise_schema::name::normalize(text)),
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
            let is_private = variable.ends_with("TOKEN") || variable.starts_with("SECRET");
            assert_eq!(is_private, flag.is_hide_env_values_set(), "{variable}");
        }
    }

    #[test]
    fn urls_have_one_spelling() {
        assert_eq!(url("HTTP://127.0.0.1:7470/").unwrap(), "http://127.0.0.1:7470");
        for bad in ["127.0.0.1:7470", "localhost:7470", "ftp://localhost", "http://a:b@localhost", ""] {
            assert!(url(bad).is_err(), "{bad}");
        }
    }
}
