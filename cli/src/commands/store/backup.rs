//! `porpoise backup`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use age::Encryptor;
use porpoise_schema::backup::Decoder;
use reqwest::Method;
use serde_json::json;

use crate::backup_file::{self, EncryptionFlags, Named};
use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::flags::{Connection, parse};
use crate::host::Signals;
use crate::terminal::{output, text};

/// How long the gateway may send nothing.
const SILENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the backup. A file that is there is replaced only by a whole one
    file: PathBuf,
    /// Compress it with zstd, as a name that ends in .zst or .zst.age does too
    #[arg(long, env = "PORPOISE_BACKUP_COMPRESS", value_parser = parse::switch())]
    compress: bool,
    #[command(flatten)]
    keys: EncryptionFlags,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    // First, so that a signal still ends a prompt.
    let encryptor = args.keys.encryptor()?;
    // Caught, so that the temporary file is removed.
    let saved = Signals::listen()?.first.run_until_cancelled_owned(save(args, encryptor, json)).await;
    saved.unwrap_or_else(|| Err(Error::Failed("the backup was interrupted".into())))
}

async fn save(args: Args, encryptor: Option<Encryptor>, json: bool) -> Result<()> {
    let (path, name) = (&args.file, args.file.display().to_string());
    let named = Named::of(path);
    let (compressed, encrypted) = (args.compress || named.compressed, encryptor.is_some());
    if named.encrypted && !encrypted {
        return Err(Error::Input(format!(
            "{name} is named as an encrypted file, but no key is given: add --recipient, --recipients-file, \
             --passphrase or --passphrase-file"
        )));
    }
    let client = Client::connect(&args.connection)?;
    let writing = &format!("cannot write {name}");
    if path.metadata().is_ok_and(|there| !there.is_file()) {
        return Err(Error::Input(format!("{writing}: it is not a regular file")));
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Made with mode 0600, and removed unless it is given its name.
    let file = tempfile::Builder::new().prefix(".porpoise-backup-").tempfile_in(folder).input(writing)?;
    let (file, temporary) = file.into_parts();
    let mut file = backup_file::writer(file, compressed, encryptor).context(writing)?;

    let failed = "the backup failed, and the gateway's log may say why";
    let mut response = client.send(client.transfer(Method::GET, &["backup"])).await?;
    let mut decoder = Decoder::default();
    while let Some(piece) =
        tokio::time::timeout(SILENCE, response.chunk()).await.context(failed)?.context(failed)?
    {
        decoder.push(&piece).context(failed)?;
        file.write_all(&piece).context(writing)?;
    }
    let format = decoder.end().context(failed)?;
    file.finish().context(writing)?;
    let bytes = temporary.metadata().context(writing)?.len() as usize;
    temporary.persist(path).context(writing)?;
    File::open(folder).and_then(|folder| folder.sync_all()).context(writing)?;

    let how = match (compressed, encrypted) {
        (false, false) => "",
        (true, false) => ", compressed",
        (false, true) => ", encrypted",
        (true, true) => ", compressed and encrypted",
    };
    let line = format!("{}: saved, {}{how}", text::clean(&name), text::count(bytes, "byte"));
    let saved = json!({
        "file": name, "bytes": bytes, "format": format, "compressed": compressed, "encrypted": encrypted,
    });
    output::either(json, &saved, line)
}
