//! `porpoise cancel`.

use porpoise_schema::{RunState, api::Run};

use super::bulk::{self, Bulk};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{CancelFilter, Connection, Filter, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id [default: all that the flags choose, and that have not ended]
    #[arg(value_parser = parse::segment)]
    run: Option<String>,
    /// Wait until its tasks' processes are gone
    #[arg(long, env = "PORPOISE_WAIT", value_parser = parse::switch())]
    wait: bool,
    /// Change nothing, and list the runs that would be cancelled
    #[arg(long, env = "PORPOISE_CANCEL_DRY_RUN", value_parser = parse::switch())]
    dry_run: bool,
    /// Do not ask at a terminal before cancelling the runs that the flags choose
    #[arg(short, long, env = "PORPOISE_CANCEL_YES", value_parser = parse::switch())]
    yes: bool,
    #[command(flatten)]
    filter: CancelFilter,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let filter = bulk::either(args.run.as_deref(), args.filter.into())?;
    let (client, id) = (&Client::connect(&args.connection)?, args.run.unwrap_or_default());
    let bulk =
        Bulk { client, verb: ["cancel", "cancelled"], is_dry: args.dry_run, is_confirmed: args.yes, json };
    let mut runs = match filter {
        Some(filter) => bulk.find(&by_live_state(filter)).await?,
        None if args.dry_run => vec![client.get(&["runs", &id]).await?],
        None => return cancel_one(client, &id, args.wait, json).await,
    };
    runs.retain(|run| !run.state.has_ended());
    let cancel = async |run: &Run| match client.cancel(&run.id).await {
        // It has ended by itself since it was listed.
        Err(Error::Refused(problem)) if problem.status == 409 => client.get(&["runs", &run.id]).await,
        cancelled => cancelled,
    };
    bulk.apply(runs, cancel, args.wait.then_some(async |run: &Run| client.wait(&run.id).await))
        .await
        .map(drop)
}

/// So that the runs that have ended are never read. A run that begins meanwhile moves from the first list to the next.
fn by_live_state(filter: Filter) -> Vec<Filter> {
    if filter.has("state") {
        return vec![filter];
    }
    [RunState::Waiting, RunState::Paused, RunState::Running].map(|state| filter.with("state", state)).into()
}

async fn cancel_one(client: &Client, id: &str, wait: bool, json: bool) -> Result<()> {
    let mut run = client.cancel(id).await?;
    if wait {
        run = client.wait(&run.id).await?;
    }
    let state = if run.state.has_ended() { run.state.as_str() } else { "stopping" };
    output::either(json, &run, format_args!("{}: {}", text::clean(&run.id), report::state(state)))
}
