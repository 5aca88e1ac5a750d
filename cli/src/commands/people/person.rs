//! `porpoise person`.

use porpoise_schema::api::Person;

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List everyone who has signed in, with the account that their name belongs to
    List(Connection),
    /// End a person's sign-ins, and free their name. The next account to sign in with it gets its grants
    Forget {
        /// Their name
        #[arg(value_parser = parse::segment)]
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    match command {
        Command::List(connection) => {
            let people: Vec<Person> = Client::connect(&connection)?.all(&["people"]).await?;
            let row = |it: &Person| {
                [text::clean(&it.name), text::clean(&it.subject), report::time(it.signed_in_at)]
            };
            output::list(json, &people, ["PERSON", "SUBJECT", "LAST SIGN-IN"], row, "No one has signed in.")
        }
        Command::Forget { name, connection } => {
            Client::connect(&connection)?.delete(&["people", &name]).await?;
            report::done(json, &name, "forgotten")
        }
    }
}
