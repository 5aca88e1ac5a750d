//! `porpoise runs`.

use std::num::NonZeroUsize;

use porpoise_schema::RunState;
use porpoise_schema::api::Run;

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Args)]
pub struct Args {
    /// Only the runs of this workflow
    #[arg(long, env = "PORPOISE_WORKFLOW", value_parser = parse::segment)]
    workflow: Option<String>,
    /// Only runs in this state: waiting, running, paused, succeeded, failed, cancelled or skipped
    #[arg(long, env = "PORPOISE_STATE")]
    state: Option<RunState>,
    /// The most runs to list
    #[arg(long, env = "PORPOISE_LIMIT", value_name = "N", default_value = "50")]
    limit: NonZeroUsize,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let workflow = args.workflow.as_deref().map(|name| ("workflow", name));
    let state = args.state.map(|state| ("state", state.as_str()));
    let filter: Vec<_> = workflow.into_iter().chain(state).collect();
    let runs = client.list::<Run>(&["runs"], &filter, args.limit.get()).await?;
    let row = |run: &Run| {
        let (started, duration) =
            (report::time(run.created_at), report::duration(run.created_at, run.ended_at));
        [text::clean(&run.id), text::clean(&run.workflow), report::run_state(run), started, duration]
    };
    let header = ["RUN", "WORKFLOW", "STATE", "STARTED", "DURATION"];
    output::list(json, &runs.items, header, row, "No runs.")?;
    if !json && runs.next.is_some() {
        output::note(format_args!("These are the newest {}; --limit lists more.", runs.items.len()));
    }
    Ok(())
}
