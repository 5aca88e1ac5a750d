//! `porpoise var`.

use porpoise_schema::api::Var;

use crate::client::Client;
use crate::error::{Context, Result};
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a var, or replace it for the runs that start afterwards
    Set {
        /// What workflows call it, as in vars.NAME
        #[arg(value_parser = parse::segment)]
        name: String,
        /// A string. Any viewer can read it, so use a secret for a password
        #[arg(allow_hyphen_values = true)]
        value: String,
        /// Read the value as JSON, such as a number or a list
        #[arg(long, env = "PORPOISE_VAR_TYPED", value_parser = parse::switch())]
        typed: bool,
        #[command(flatten)]
        connection: Connection,
    },
    /// Print a var's value
    Get(Named),
    /// List the vars
    List(Connection),
    /// Delete a var
    Delete(Named),
}

#[derive(clap::Args)]
pub struct Named {
    /// The var's name
    #[arg(value_parser = parse::segment)]
    name: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    match command {
        Command::Set { name, value, typed, connection } => {
            let value = if typed {
                serde_json::from_str(&value).input("the value is not JSON")?
            } else {
                value.into()
            };
            let stored = Client::connect(&connection)?.set_var(&name, value).await?;
            output::either(json, &stored, format_args!("{}: stored", text::clean(&name)))
        }
        Command::Get(Named { name, connection }) => {
            let var: Var = Client::connect(&connection)?.get(&["vars", &name]).await?;
            output::either(json, &var, text::value(&var.value))
        }
        Command::List(connection) => {
            let vars: Vec<Var> = Client::connect(&connection)?.all(&["vars"]).await?;
            let row = |it: &Var| {
                [
                    text::clean(&it.name),
                    report::time(it.updated_at),
                    text::clean(&it.updated_by),
                    text::value(&it.value),
                ]
            };
            output::list(json, &vars, ["VAR", "UPDATED", "BY", "VALUE"], row, "No vars.")
        }
        Command::Delete(Named { name, connection }) => {
            Client::connect(&connection)?.delete(&["vars", &name]).await?;
            report::done(json, &name, "deleted")
        }
    }
}
