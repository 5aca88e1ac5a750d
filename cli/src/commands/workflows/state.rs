//! `porpoise state`.

use porpoise_schema::api::{NewState, State};
use reqwest::Method;
use serde_json::Value;

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a workflow's state, and what has saved it
    Show(Named),
    /// Change some of it. No run that has begun overwrites that
    Set {
        #[command(flatten)]
        named: Named,
        /// NAME=TEXT, or NAME:=JSON. NAME:=null removes one
        #[arg(required = true, value_name = "NAME=VALUE", value_parser = parse::typed_assignment)]
        values: Vec<(String, Value)>,
    },
}

#[derive(clap::Args)]
pub struct Named {
    /// The workflow's name
    #[arg(value_parser = parse::segment)]
    workflow: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    let (Command::Show(named) | Command::Set { named, .. }) = &command;
    let (client, path) = (Client::connect(&named.connection)?, ["workflows", &named.workflow, "state"]);
    let state: State = match &command {
        Command::Show(_) => client.get(&path).await?,
        Command::Set { values, .. } => {
            let new = NewState { values: values.iter().cloned().collect() };
            client.json(client.request(Method::PATCH, &path).json(&new)).await?
        }
    };
    if json {
        return output::json(&state);
    }
    if let Some(at) = state.updated_at {
        let by = state.run.map(|run| format!("run {run}")).or(state.updated_by).unwrap_or_default();
        let bar = state
            .time
            .map(|time| format!(" No run for a logical time before {} saves it.", report::time(time)));
        output::note(text::clean(&format!(
            "Saved at {} by {by}.{}",
            report::time(at),
            bar.unwrap_or_default()
        )));
    }
    let rows = state.values.iter().map(|(name, value)| [text::clean(name), text::clean(&value.to_string())]);
    output::table(["NAME", "VALUE"], rows.collect(), "It has no state.")
}
