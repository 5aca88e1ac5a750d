//! `porpoise pause` and `porpoise resume`.

use porpoise_schema::api::Run;

use crate::client::Client;
use crate::error::Result;
use crate::flags::OneRun;
use crate::terminal::{output, report, text};

pub async fn pause(args: OneRun, json: bool) -> Result<()> {
    send(args, "pause", json).await
}

pub async fn resume(args: OneRun, json: bool) -> Result<()> {
    send(args, "resume", json).await
}

async fn send(args: OneRun, verb: &str, json: bool) -> Result<()> {
    let run: Run = Client::connect(&args.connection)?.act(&["runs", &args.run, verb]).await?;
    let state = report::state(run.state.as_str());
    output::either(json, &run, format_args!("{}: {state}", text::clean(&run.id)))
}
