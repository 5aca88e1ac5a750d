//! `porpoise backup`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use porpoise_schema::backup::Decoder;
use reqwest::Method;
use serde_json::json;

use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::flags::Connection;
use crate::host::Signals;
use crate::terminal::{output, text};

/// How long the gateway may send nothing.
const SILENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the backup. A file that is there is replaced only by a whole one
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    // Caught, so that the temporary file is removed.
    let saved = Signals::listen()?.first.run_until_cancelled_owned(save(args, json)).await;
    saved.unwrap_or_else(|| Err(Error::Failed("the backup was interrupted".into())))
}

async fn save(args: Args, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let (path, name) = (&args.file, args.file.display().to_string());
    let writing = &format!("cannot write {name}");
    if path.metadata().is_ok_and(|there| !there.is_file()) {
        return Err(Error::Input(format!("{writing}: it is not a regular file")));
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Made with mode 0600, and removed unless it is given its name.
    let mut file = tempfile::Builder::new().prefix(".porpoise-backup-").tempfile_in(folder).input(writing)?;

    let failed = "the backup failed, and the gateway's log may say why";
    let mut response = client.send(client.transfer(Method::GET, &["backup"])).await?;
    let (mut decoder, mut bytes) = (Decoder::default(), 0);
    while let Some(piece) =
        tokio::time::timeout(SILENCE, response.chunk()).await.context(failed)?.context(failed)?
    {
        decoder.push(&piece).context(failed)?;
        file.write_all(&piece).context(writing)?;
        bytes += piece.len();
    }
    let format = decoder.end().context(failed)?;
    file.as_file().sync_all().context(writing)?;
    file.persist(path).context(writing)?;
    File::open(folder).and_then(|folder| folder.sync_all()).context(writing)?;

    let line = format!("{}: saved, {}", text::clean(&name), text::count(bytes, "byte"));
    output::either(json, &json!({ "file": name, "bytes": bytes, "format": format }), line)
}
