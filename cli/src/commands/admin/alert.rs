//! `porpoise alert`.

use porpoise_schema::AlertEvent;
use porpoise_schema::api::{AlertRule, NewAlertRule};

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a rule that sends alerts to a channel, or replace it
    Set {
        /// The rule's name
        #[arg(value_parser = parse::segment)]
        name: String,
        /// Among failure, task_failure, late, recovered, stuck, skipped_schedule and worker_lost
        #[arg(
            long,
            env = "PORPOISE_ALERT_ON",
            required = true,
            value_name = "EVENT,...",
            value_delimiter = ','
        )]
        on: Vec<AlertEvent>,
        /// Only for workflows whose names fit this, with * and ? [default: all]
        #[arg(long = "match", env = "PORPOISE_ALERT_MATCH", value_name = "GLOB")]
        pattern: Option<String>,
        /// Only for workflows with this tag
        #[arg(long, env = "PORPOISE_ALERT_TAG")]
        tag: Option<String>,
        /// The channel that gets them
        #[arg(long, env = "PORPOISE_ALERT_TO", value_name = "CHANNEL")]
        to: String,
        /// How long a task may wait for a worker until it is stuck [default: 15m]
        #[arg(long, env = "PORPOISE_ALERT_STUCK_AFTER", value_name = "DURATION")]
        stuck_after: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
    /// List the alert rules
    List(Connection),
    /// Delete an alert rule
    Delete {
        /// The rule's name
        #[arg(value_parser = parse::segment)]
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    match command {
        Command::Set { name, on, pattern, tag, to, stuck_after, connection } => {
            let new = NewAlertRule { on, r#match: pattern, tag, to, stuck_after };
            let rule = Client::connect(&connection)?.put(&["alerts", &name], &new).await?;
            if json { output::json(&rule) } else { print(&[rule], false) }
        }
        Command::List(connection) => print(&Client::connect(&connection)?.all(&["alerts"]).await?, json),
        Command::Delete { name, connection } => {
            Client::connect(&connection)?.delete(&["alerts", &name]).await?;
            report::done(json, &name, "deleted")
        }
    }
}

fn print(rules: &[AlertRule], json: bool) -> Result<()> {
    let row = |rule: &AlertRule| {
        let event = |event: &AlertEvent| match (event, &rule.stuck_after) {
            (AlertEvent::Stuck, Some(after)) => format!("{event}({after})"),
            _ => event.to_string(),
        };
        let (on, tag) =
            (text::list(&Vec::from_iter(rule.on.iter().map(event))), text::list(rule.tag.as_slice()));
        [text::clean(&rule.name), on, text::clean(&rule.r#match), tag, text::clean(&rule.to)]
    };
    output::list(json, rules, ["RULE", "ON", "MATCH", "TAG", "TO"], row, "No alert rules.")
}
