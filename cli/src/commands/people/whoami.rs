//! `porpoise whoami`.

use crate::{client::Client, error::Result, flags::Connection, terminal::caller};

pub async fn execute(connection: Connection, json: bool) -> Result<()> {
    caller::show(&Client::connect(&connection)?.get(&["me"]).await?, json)
}
