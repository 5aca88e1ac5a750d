//! `porpoise cancel`.

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id
    #[arg(value_parser = parse::segment)]
    run: String,
    /// Wait until its tasks' processes are gone
    #[arg(long, env = "PORPOISE_WAIT", value_parser = parse::switch())]
    wait: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let mut run = client.cancel(&args.run).await?;
    if args.wait {
        run = client.wait(&run.id).await?;
    }
    let state = if run.state.has_ended() { run.state.as_str() } else { "stopping" };
    output::either(json, &run, format_args!("{}: {}", text::clean(&run.id), report::state(state)))
}
