//! `porpoise sign-in`.

use porpoise_schema::api::SignIn;

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the sign-ins, without their secrets
    List {
        /// Only this person's
        #[arg(long, env = "PORPOISE_SIGN_IN_USER")]
        user: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
    /// End a sign-in, and what it has under way
    Revoke {
        /// Its id
        #[arg(value_parser = parse::segment, required_unless_present = "user", conflicts_with = "user")]
        id: Option<String>,
        /// End all of this person's
        #[arg(long, env = "PORPOISE_SIGN_IN_USER", value_parser = parse::segment)]
        user: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    match command {
        Command::List { user, connection } => {
            list(&Client::connect(&connection)?, user.as_deref(), json).await
        }
        Command::Revoke { user: Some(user), connection, .. } => {
            Client::connect(&connection)?.delete(&["people", &user, "sign-ins"]).await?;
            report::done(json, &user, "revoked")
        }
        Command::Revoke { id, connection, .. } => {
            let id = id.expect("clap requires an id or a user");
            Client::connect(&connection)?.delete(&["sign-ins", &id]).await?;
            report::done(json, &id, "revoked")
        }
    }
}

async fn list(client: &Client, user: Option<&str>, json: bool) -> Result<()> {
    let filter = user.map(|user| ("user", user));
    let all = client.list(&["sign-ins"], filter.as_slice(), usize::MAX).await?.items;
    let row = |it: &SignIn| {
        let (kind, address) =
            (if it.command { "command" } else { "pages" }, it.address.as_deref().unwrap_or("-"));
        let [id, user, kind, address] = [it.id.as_str(), &it.user, kind, address].map(text::clean);
        [id, user, kind, address, report::time(it.created_at), report::time(it.expires_at)]
    };
    output::list(json, &all, ["SIGN-IN", "USER", "IN", "FROM", "CREATED", "EXPIRES"], row, "No sign-ins.")
}
