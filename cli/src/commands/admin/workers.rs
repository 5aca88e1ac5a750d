//! `porpoise workers`.

use console::style;
use indicatif::HumanBytes;
use porpoise_schema::api::Worker;

use crate::client::Client;
use crate::error::Result;
use crate::flags::Connection;
use crate::terminal::{output, report, text};

pub async fn execute(connection: Connection, json: bool) -> Result<()> {
    let workers: Vec<Worker> = Client::connect(&connection)?.all(&["workers"]).await?;
    let header = ["WORKER", "GROUPS", "SLOTS", "CPU", "LOAD", "AVAILABLE", "VERSION", "STATE"];
    output::list(json, &workers, header, row, "No workers. Start one with `porpoise worker`.")
}

fn row(worker: &Worker) -> [String; 8] {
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
        text::clean(&worker.version),
        state.to_string(),
    ]
}
