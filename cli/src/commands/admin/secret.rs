//! `porpoise secret`.

use porpoise_schema::api::{Rekeyed, Secret};
use reqwest::Method;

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
    match command {
        Command::Set { name, value, connection } => {
            let client = Client::connect(&connection)?;
            let stored = client.set_secret(&name, secret::value(&name, value.as_deref())?).await?;
            output::either(json, &stored, format_args!("{}: stored", text::clean(&name)))
        }
        Command::List(connection) => list(&Client::connect(&connection)?, json).await,
        Command::Delete { name, connection } => {
            Client::connect(&connection)?.delete(&["secrets", &name]).await?;
            report::done(json, &name, "deleted")
        }
        Command::Rekey(connection) => {
            let client = Client::connect(&connection)?;
            let done: Rekeyed = client.json(client.transfer(Method::POST, &["rekey"])).await?;
            output::either(json, &done, text::clean(&rekeyed(&done)))
        }
    }
}

fn rekeyed(Rekeyed { key_id, secrets, values, unreadable }: &Rekeyed) -> String {
    let mut line = format!("key {key_id} now encrypts {}", text::count(*secrets as usize, "secret"));
    if *values > 0 {
        line += &format!(" and {} of runs", text::count(*values as usize, "masked value"));
    }
    if *unreadable > 0 {
        let unreadable = text::count(*unreadable as usize, "masked value");
        line += &format!("; none of the gateway's keys opens {unreadable}");
    }
    line
}

async fn list(client: &Client, json: bool) -> Result<()> {
    let secrets: Vec<Secret> = client.all(&["secrets"]).await?;
    let row = |it: &Secret| {
        let [name, by, key] = [&it.name, &it.updated_by, &it.key_id].map(|field| text::clean(field));
        [name, report::time(it.updated_at), by, key]
    };
    output::list(json, &secrets, ["SECRET", "UPDATED", "BY", "KEY"], row, "No secrets.")
}
