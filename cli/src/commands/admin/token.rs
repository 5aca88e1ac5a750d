//! `porpoise token`.

use jiff::Timestamp;
use porpoise_schema::Role;
use porpoise_schema::api::{Lifetime, Token, TokenRequest};

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token and print its secret, which is shown only this once
    Create {
        /// What the token is called in lists and in the runs that it starts
        #[arg(value_parser = parse::segment)]
        name: String,
        /// viewer (reads), runner (also starts and controls runs), operator (also applies and sets secrets), admin (also tokens) or worker
        #[arg(long, env = "PORPOISE_ROLE")]
        role: Role,
        /// A group that a worker's token may serve, or * for any. May repeat [default: default]
        #[arg(long = "group", env = "PORPOISE_TOKEN_GROUP", value_name = "GROUP", value_delimiter = ',')]
        groups: Vec<String>,
        /// The projects in which it has its role, or * for all [default: that of --project; else all for an admin, and default for others]
        #[arg(long, env = "PORPOISE_TOKEN_PROJECTS", value_name = "NAME,...", value_delimiter = ',')]
        projects: Vec<String>,
        /// Have it stop working after this long, such as 90d [default: never]
        #[arg(long, env = "PORPOISE_TOKEN_EXPIRES_IN", value_name = "DURATION")]
        expires_in: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
    /// List the tokens, without their secrets
    List(Connection),
    /// Make a token stop working
    Revoke {
        /// The token's name
        #[arg(value_parser = parse::segment)]
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    match command {
        Command::Create { name, role, groups, projects, expires_in, connection } => {
            let new =
                TokenRequest { name, role, groups, projects, expires_in: expires_in.map(Lifetime::Duration) };
            create(&Client::connect(&connection)?, new, json).await
        }
        Command::List(connection) => list(&Client::connect(&connection)?, json).await,
        Command::Revoke { name, connection } => {
            Client::connect(&connection)?.delete(&["tokens", &name]).await?;
            report::done(json, &name, "revoked")
        }
    }
}

async fn create(client: &Client, new: TokenRequest, json: bool) -> Result<()> {
    let token: Token = client.post(&["tokens"], &new).await?;
    if json {
        return output::json(&token);
    }
    if output::is_terminal() {
        let name = text::clean(&token.name);
        output::note(format_args!("The {} token {name}, shown only this once:", token.role));
    }
    output::line(text::clean(&token.token.unwrap_or_default()))
}

async fn list(client: &Client, json: bool) -> Result<()> {
    let tokens: Vec<Token> = client.all(&["tokens"]).await?;
    let row = |token: &Token| {
        let (groups, projects) = (text::list(&token.groups), text::list(&token.projects));
        let expires = match token.expires_at {
            Some(at) if at <= Timestamp::now() => "expired".into(),
            at => at.map_or("-".into(), report::time),
        };
        let (created, used) =
            (report::time(token.created_at), token.last_used_at.map_or("-".into(), report::time));
        let by = token.created_by.as_deref().map_or("-".into(), text::clean);
        [text::clean(&token.name), token.role.to_string(), groups, created, projects, expires, used, by]
    };
    let none = "No tokens besides those that the gateway was started with.";
    output::list(
        json,
        &tokens,
        ["TOKEN", "ROLE", "GROUPS", "CREATED", "PROJECTS", "EXPIRES", "LAST USED", "CREATED BY"],
        row,
        none,
    )
}
