//! `porpoise start`.

use porpoise_schema::api::{self, Run, StartRun};
use porpoise_schema::{Priority, RunState, workflow};
use reqwest::header::HeaderValue;
use reqwest::{Method, StatusCode};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{Connection, Inputs, parse};
use crate::terminal::{output, text};
use crate::watch;

#[derive(clap::Args)]
pub struct Args {
    /// The name of a stored workflow
    #[arg(value_parser = parse::segment)]
    workflow: String,
    #[command(flatten)]
    inputs: Inputs,
    /// highest, high, medium, low or lowest [default: the workflow's]
    #[arg(long, env = "PORPOISE_PRIORITY")]
    priority: Option<Priority>,
    /// A repeat with the same key gives the first run instead of starting another
    #[arg(long, env = "PORPOISE_IDEMPOTENCY_KEY", value_name = "KEY", value_parser = HeaderValue::from_str)]
    idempotency_key: Option<HeaderValue>,
    /// Wait for the run to end, and exit 1 unless it succeeds
    #[arg(long, env = "PORPOISE_WAIT", value_parser = parse::switch())]
    wait: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let body = StartRun { priority: args.priority, ..body(&client, &args).await? };
    let mut request = client.request(Method::POST, &["workflows", &args.workflow, "runs"]).json(&body);
    if let Some(key) = args.idempotency_key {
        request = request.header("Idempotency-Key", key);
    }
    let response = client.send(request).await?;
    let repeated = response.status() != StatusCode::CREATED;
    let run: Run = client.read(response).await?;
    if !json {
        if repeated {
            output::note("This key has started a run already:");
        }
        output::line(text::clean(&run.id))?;
        if let (RunState::Waiting | RunState::Skipped, Some(reason)) = (run.state, &run.reason) {
            output::note(format_args!("It is {}: {}", run.state, text::clean(reason)));
        }
    }
    if !args.wait {
        return if json { output::json(&run) } else { Ok(()) };
    }
    watch::wait(&client, &run.id, json).await
}

/// Fetches the workflow only if the flags cannot be read without it.
async fn body(client: &Client, args: &Args) -> Result<StartRun> {
    let (mut declared, mut zone) = (Vec::new(), String::new());
    if args.inputs.needs_params() || args.inputs.needs_zone() {
        let stored: api::Workflow = client.get(&["workflows", &args.workflow]).await?;
        declared = stored.params.unwrap_or_default();
        if args.inputs.needs_zone() {
            let parsed = workflow::parse(stored.source.unwrap_or_default().as_bytes());
            let unknown = "this version cannot read the workflow's time zone: give --time with an offset";
            zone = parsed.map_err(|_| Error::Input(unknown.into()))?.timezone;
        }
    }
    args.inputs.request(&declared, &zone)
}
