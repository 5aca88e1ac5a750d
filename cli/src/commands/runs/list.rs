//! `porpoise runs`.

use std::num::NonZeroUsize;

use porpoise_schema::api::Run;

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, Filter, RunsFilter};
use crate::terminal::{output, report, text};

/// How wide the params of a run are shown.
const PARAMS_WIDTH: usize = 80;

#[derive(clap::Args)]
pub struct Args {
    /// The most runs to list
    #[arg(long, env = "PORPOISE_LIMIT", value_name = "N", default_value = "50")]
    limit: NonZeroUsize,
    #[command(flatten)]
    filter: RunsFilter,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let runs = client.list::<Run>(&["runs"], &Filter::from(args.filter).pairs(), args.limit.get()).await?;
    print(&runs.items, json)?;
    if !json && runs.next.is_some() {
        output::note(format_args!("These are the newest {}; --limit lists more.", runs.items.len()));
    }
    Ok(())
}

pub(super) fn print(runs: &[Run], json: bool) -> Result<()> {
    let row = |run: &Run| {
        [
            text::clean(&run.id),
            text::clean(&run.workflow),
            report::run_state(run),
            report::time(run.created_at),
            report::duration(run.created_at, run.ended_at),
            report::time(run.time),
            console::truncate_str(&text::pairs(&run.params), PARAMS_WIDTH, "...").into(),
        ]
    };
    output::list(
        json,
        runs,
        ["RUN", "WORKFLOW", "STATE", "STARTED", "DURATION", "TIME", "PARAMS"],
        row,
        "No runs.",
    )
}
