//! `porpoise restore`.

use std::path::PathBuf;

use porpoise_schema::api::Restored;
use reqwest::Method;
use tokio::fs::File;

use crate::client::{Client, file_body};
use crate::error::{Context, Error, Result};
use crate::flags::Connection;
use crate::terminal::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// A file that `porpoise backup` wrote
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let name = args.file.display().to_string();
    let file = File::open(&args.file).await.input(format_args!("cannot read {name}"))?;
    if args.file.is_dir() {
        return Err(Error::Input(format!("cannot read {name}: it is a folder")));
    }
    let client = Client::connect(&args.connection)?;
    // A refusal in the middle of a large upload can look like a broken connection, so the token is tried first.
    client.page::<serde_json::Value>(&["tokens"], &[], 1, None).await?;

    let request = client.transfer(Method::POST, &["restore"]).body(file_body(file));
    let restored: Restored = client.json(request).await?;
    output::either(json, &restored, format_args!("{}: restored", text::clean(&name)))
}
