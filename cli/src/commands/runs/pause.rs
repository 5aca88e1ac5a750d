//! `porpoise pause` and `porpoise resume`.

use porpoise_schema::api::Run;
use reqwest::Method;

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id
    #[arg(value_parser = parse::segment)]
    run: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn pause(args: Args, json: bool) -> Result<()> {
    send(args, "pause", json).await
}

pub async fn resume(args: Args, json: bool) -> Result<()> {
    send(args, "resume", json).await
}

async fn send(args: Args, verb: &str, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let run: Run = client.json(client.request(Method::POST, &["runs", &args.run, verb])).await?;
    if json {
        return output::json(&run);
    }
    output::line(format_args!("{}: {}", text::clean(&run.id), report::state(run.state.as_str())))
}
