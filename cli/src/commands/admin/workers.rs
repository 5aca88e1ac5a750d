//! `porpoise workers`.

use std::time::Duration;

use console::style;
use indicatif::HumanBytes;
use porpoise_schema::api::{Lifetime, NewDrain, Worker};
use porpoise_schema::resources::{Resources, format_memory};
use reqwest::Method;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Give a worker no more tasks, even after a restart, until it is resumed. Those that it has go on
    Drain {
        /// The worker's name
        #[arg(value_parser = parse::segment)]
        name: String,
        /// Wait until it has no task left
        #[arg(long, env = "PORPOISE_DRAIN_WAIT", value_parser = parse::switch())]
        wait: bool,
        /// Stop the tasks that still run after this long, as if their worker were lost [default: no limit]
        #[arg(long, env = "PORPOISE_DRAIN_TIMEOUT", value_name = "DURATION")]
        timeout: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
    /// Let a drained worker take tasks again
    Resume {
        /// The worker's name
        #[arg(value_parser = parse::segment)]
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
}

pub async fn execute(Args { command, connection }: Args, json: bool) -> Result<()> {
    match command {
        None => {
            let workers: Vec<Worker> = Client::connect(&connection)?.all(&["workers"]).await?;
            let header = [
                "WORKER",
                "GROUPS",
                "SLOTS",
                "CPU",
                "LOAD",
                "AVAILABLE",
                "GIVEN OUT",
                "LIMITS",
                "VERSION",
                "STATE",
            ];
            output::list(json, &workers, header, row, "No workers. Start one with `porpoise worker`.")
        }
        Some(Command::Drain { name, wait, timeout, connection }) => {
            let (client, body) = (
                Client::connect(&connection)?.in_no_project(),
                NewDrain { timeout: timeout.map(Lifetime::Duration) },
            );
            client.send(client.request(Method::POST, &["workers", &name, "drain"]).json(&body)).await?;
            let running = running(&client, &name, wait).await?;
            let state = if running == 0 {
                "drained".into()
            } else {
                format!("draining, with {} left", text::count(running, "task"))
            };
            let value = serde_json::json!({"name": name, "drained": true, "running": running});
            output::either(json, &value, format_args!("{}: {state}", text::clean(&name)))
        }
        Some(Command::Resume { name, connection }) => {
            let client = Client::connect(&connection)?;
            client.send(client.request(Method::POST, &["workers", &name, "resume"])).await?;
            report::done(json, &name, "resumed")
        }
    }
}

/// How many tasks the workers of a name have. With `until_none`, it waits through outages of the gateway.
async fn running(client: &Client, name: &str, until_none: bool) -> Result<usize> {
    loop {
        let workers = match client.all::<Worker>(&["workers"]).await {
            Err(error) if until_none && error.is_outage() => None,
            workers => Some(Vec::from_iter(workers?.into_iter().filter(|worker| worker.name == name))),
        };
        if workers.iter().flatten().any(|worker| !worker.drained) {
            return Err(Error::Failed(format!("worker {name:?} has been resumed")));
        }
        match workers.map(|all| all.iter().map(|worker| worker.running as usize).sum()) {
            Some(running) if running == 0 || !until_none => return Ok(running),
            _ => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}

fn row(worker: &Worker) -> [String; 10] {
    let state = match &worker.limited_by {
        _ if !worker.responding => {
            style(format!("silent for {}", report::duration(worker.last_heartbeat, None))).red()
        }
        Some(limit) => style(text::clean(limit)).yellow(),
        None if worker.running >= worker.slots => style("full".to_owned()).yellow(),
        None => style("ready".to_owned()).green(),
    };
    [
        text::clean(&worker.name),
        text::clean(&worker.groups.join(",")),
        format!("{}/{}", worker.running, worker.slots),
        format!("{:.0}%", worker.cpu_percent),
        format!("{:.2}", worker.load_average),
        HumanBytes(worker.memory_available).to_string(),
        worker.resources.map_or("-".into(), |total| given_out(worker.in_use, total)),
        worker
            .resources
            .map_or("-", |_| if worker.enforces_resources { "enforced" } else { "watched" })
            .into(),
        text::clean(&worker.version),
        state.to_string(),
    ]
}

fn given_out(used: Resources, all: Resources) -> String {
    let [cores, memory] = [
        |it: Resources| (it.millicores as f64 / 1000.0).to_string(),
        |it: Resources| format_memory(it.memory),
    ]
    .map(|words: fn(_) -> _| format!("{}/{}", words(used), words(all)));
    let gpus = if all.gpus > 0 { format!(", {}/{} GPUs", used.gpus, all.gpus) } else { String::new() };
    format!("{cores} cores, {memory}{gpus}")
}
