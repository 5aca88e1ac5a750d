//! `porpoise pool`.

use porpoise_schema::api::Pool;

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a pool, or resize one
    Set {
        #[arg(value_parser = parse::segment)]
        name: String,
        /// How many of its tasks may be queued or running at once
        limit: u32,
        #[command(flatten)]
        connection: Connection,
    },
    /// List the pools, with their places in use and the tasks that wait
    List(Connection),
    /// Delete a pool that is not in use
    Delete {
        #[arg(value_parser = parse::segment)]
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
}

pub async fn execute(command: Command, json: bool) -> Result<()> {
    match command {
        Command::Set { name, limit, connection } => {
            let pool = Client::connect(&connection)?.set_pool(&name, limit).await?;
            if json { output::json(&pool) } else { table(&[pool]) }
        }
        Command::List(connection) => {
            let pools = Client::connect(&connection)?.all(&["pools"]).await?;
            if json { output::json(&pools) } else { table(&pools) }
        }
        Command::Delete { name, connection } => {
            Client::connect(&connection)?.delete(&["pools", &name]).await?;
            report::done(json, &name, "deleted")
        }
    }
}

fn table(pools: &[Pool]) -> Result<()> {
    let row = |pool: &Pool| {
        let limit = pool.limit.map_or("not made".into(), |limit| limit.to_string());
        [text::clean(&pool.name), limit, pool.in_use.to_string(), pool.waiting.to_string()]
    };
    output::table(["POOL", "LIMIT", "IN USE", "WAITING"], pools.iter().map(row).collect(), "No pools.")
}
