//! One file for each command: its flags, and what it does.

pub mod apply;
pub mod approve;
pub mod artifacts;
pub mod backfill;
pub mod backup;
pub mod cancel;
pub mod check;
mod cluster;
pub mod deliveries;
pub mod gateway;
pub mod import;
pub mod init;
pub mod logs;
pub mod manual;
pub mod pause;
pub mod pool;
pub mod repair;
pub mod restore;
pub mod retry;
pub mod run;
pub mod runs;
pub mod schedule;
pub mod secret;
pub mod server;
pub mod start;
pub mod status;
pub mod token;
pub mod why;
pub mod worker;
pub mod workers;
pub mod workflows;

use crate::args::{Cli, Command};
use crate::error::Result;
use crate::output;

pub async fn execute(Cli { command, json }: Cli) -> Result<()> {
    match command {
        Command::Init(args) => init::execute(args, json),
        Command::Run(args) => run::execute(args, json).await,
        Command::Check(args) => check::execute(args, json),
        Command::Import(command) => import::execute(command, json),
        Command::Server(args) => server::execute(*args, json).await,
        Command::Gateway(args) => gateway::execute(args, json).await,
        Command::Worker(args) => worker::execute(args, json).await,
        Command::Apply(args) => apply::execute(args, json).await,
        Command::Start(args) => start::execute(args, json).await,
        Command::Status(args) => status::execute(args, json).await,
        Command::Runs(args) => runs::execute(args, json).await,
        Command::Logs(args) => logs::execute(args, json).await,
        Command::Why(args) => why::execute(args, json).await,
        Command::Cancel(args) => cancel::execute(args, json).await,
        Command::Pause(args) => pause::execute(args, "pause", json).await,
        Command::Resume(args) => pause::execute(args, "resume", json).await,
        Command::Retry(args) => retry::execute(args, json).await,
        Command::Mark(args) => retry::mark(args, json).await,
        Command::Backfill(args) => backfill::execute(*args, json).await,
        Command::Pool(command) => pool::execute(command, json).await,
        Command::Approve(args) => approve::execute(args, "approve", json).await,
        Command::Reject(args) => approve::execute(args, "reject", json).await,
        Command::Artifacts(args) => artifacts::execute(args, json).await,
        Command::Deliveries(args) => deliveries::execute(args, json).await,
        Command::Schedule(command) => schedule::execute(command, json).await,
        Command::Secret(command) => secret::execute(command, json).await,
        Command::Workflows(args) => workflows::list(args, json).await,
        Command::Delete(args) => workflows::delete(args, json).await,
        Command::Workers(connection) => workers::execute(connection, json).await,
        Command::Token(command) => token::execute(command, json).await,
        Command::Backup(args) => backup::execute(args, json).await,
        Command::Restore(args) => restore::execute(args, json).await,
        Command::Repair(args) => repair::execute(args, json).await,
        Command::Schema => output::json(&porpoise_schema::workflow::json_schema()),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { folder } => manual::pages(&folder),
    }
}
