//! `porpoise secret`.

use porpoise_schema::api::{Rekeyed, Secret};
use reqwest::Method;
use serde_json::json;

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse, secret};
use crate::terminal::{output, report, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a secret, or replace it
    Set {
        /// What workflows call it, as in secrets.NAME
        #[arg(value_parser = parse::segment)]
        name: String,
        /// @FILE, or the value itself, which other users can read in a command line [default: standard input]
        #[arg(allow_hyphen_values = true)]
        value: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
    /// List the secrets, without their values
    List(Connection),
    /// Delete a secret
    Delete {
        /// The secret's name
        #[arg(value_parser = parse::segment)]
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
    /// Encrypt every secret with the first of the gateway's keys
    Rekey(Connection),
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    let (facts, line) = match command {
        Command::Set { name, value, connection } => {
            let client = Client::connect(&connection)?;
            let value = secret::value(&name, value.as_deref())?;
            (json!(client.set_secret(&name, value).await?), format!("{name}: stored"))
        }
        Command::List(connection) => return list(&Client::connect(&connection)?, json).await,
        Command::Delete { name, connection } => {
            let client = Client::connect(&connection)?;
            client.send(client.request(Method::DELETE, &["secrets", &name])).await?;
            (json!({ "name": name, "deleted": true }), format!("{name}: deleted"))
        }
        Command::Rekey(connection) => {
            let client = Client::connect(&connection)?;
            let done: Rekeyed = client.json(client.transfer(Method::POST, &["rekey"])).await?;
            (json!(done), rekeyed(&done))
        }
    };
    if json { output::json(&facts) } else { output::line(text::clean(&line)) }
}

fn rekeyed(Rekeyed { key_id, secrets, values, unreadable }: &Rekeyed) -> String {
    let mut line = format!("key {key_id} now encrypts {}", text::count(*secrets as usize, "secret"));
    if *values > 0 {
        line += &format!(" and {} of runs", text::count(*values as usize, "masked value"));
    }
    if *unreadable > 0 {
        line += &format!(
            "; none of the gateway's keys opens {}",
            text::count(*unreadable as usize, "masked value")
        );
    }
    line
}

async fn list(client: &Client, json: bool) -> Result<()> {
    let secrets: Vec<Secret> = client.all(&["secrets"]).await?;
    if json {
        return output::json(&secrets);
    }
    let row = |it: &Secret| {
        [
            text::clean(&it.name),
            report::time(it.updated_at),
            text::clean(&it.updated_by),
            text::clean(&it.key_id),
        ]
    };
    output::table(["SECRET", "UPDATED", "BY", "KEY"], secrets.iter().map(row).collect(), "No secrets.")
}
