//! `porpoise secret`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};

use console::Term;
use porpoise_schema::api::{MAX_SECRET_BYTES, NewSecret, Rekeyed, Secret};
use porpoise_schema::units::format_size;
use reqwest::Method;
use serde_json::json;

use crate::args::{self, Connection};
use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::{output, report, text};

const PEM_BEGIN: &str = "-----BEGIN ";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a secret, or replace it
    Set {
        /// What workflows call it, as in secrets.NAME
        #[arg(value_parser = args::segment)]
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
        #[arg(value_parser = args::segment)]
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
            let value =
                value.filter(|given| given != "-").map_or_else(|| ask(&name), |given| resolve(&given))?;
            (json!(set(&client, &name, value).await?), format!("{name}: stored"))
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

pub async fn set(client: &Client, name: &str, value: String) -> Result<Secret> {
    client.json(client.request(Method::PUT, &["secrets", name]).json(&NewSecret { value })).await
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

/// The name and value that `NAME=@FILE` or `NAME=VALUE` gives. Read here and not by clap, whose errors quote it.
pub fn assignment(text: &str) -> Result<(String, String)> {
    let parts = text.split_once('=').and_then(|(name, given)| Some((args::segment(name).ok()?, given)));
    let (name, given) =
        parts.ok_or_else(|| Error::Input("--secret takes NAME=@FILE or NAME=VALUE".into()))?;
    Ok((name, resolve(given)?))
}

fn resolve(given: &str) -> Result<String> {
    match given.strip_prefix('@') {
        Some(path) => read(File::open(path).input(format_args!("cannot read {path}"))?, path),
        None if is_pem(given) && !given.ends_with('\n') => {
            output::note(
                "The secret is PEM without its last line end, which some programs need: @FILE keeps that.",
            );
            Ok(given.to_owned())
        }
        None => Ok(given.to_owned()),
    }
}

fn ask(name: &str) -> Result<String> {
    if !io::stdin().is_terminal() {
        return read(io::stdin(), "standard input");
    }
    let terminal = Term::stderr();
    let typed = terminal
        .write_str(&format!("Value of {}: ", text::clean(name)))
        .and_then(|()| terminal.read_secure_line());
    match typed.context("cannot read from the terminal")? {
        line if line.starts_with(PEM_BEGIN) => {
            Err(Error::Input("the prompt takes one line, and PEM has several: give it as @FILE".into()))
        }
        line => Ok(line),
    }
}

fn is_pem(text: &str) -> bool {
    let mut lines = text.trim_end().lines();
    lines.next_back().is_some_and(|last| last.starts_with("-----END "))
        && lines.any(|it| it.starts_with(PEM_BEGIN))
}

/// Without the byte-order mark and the last line end that editors add. PEM keeps its line ends, as
/// Unix writes them, since OpenSSH loads a key in no other form.
fn read(source: impl Read, name: &str) -> Result<String> {
    let (mut bytes, limit) = (Vec::new(), MAX_SECRET_BYTES as u64);
    source.take(2 * limit).read_to_end(&mut bytes).input(format_args!("cannot read {name}"))?;
    if bytes.len() as u64 == 2 * limit {
        return Err(Error::Input(format!("{name} is over the limit of {} for a secret", format_size(limit))));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| {
        Error::Input(format!("{name} is not UTF-8 text: save it as that, or store bytes as base64"))
    })?;
    let text = text.trim_start_matches('\u{feff}');
    if is_pem(text) {
        return Ok(text.replace("\r\n", "\n"));
    }
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).to_owned())
}
