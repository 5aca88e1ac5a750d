//! `porpoise artifacts`.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use porpoise_schema::api::File;
use reqwest::Method;

use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::flags::{Connection, parse};
use crate::terminal::{output, text};
use crate::{parts, source};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id
    #[arg(value_parser = parse::segment)]
    run: String,
    /// The task, or an item such as load[0]
    #[arg(value_parser = parse::segment)]
    task: String,
    /// Download them into this folder, replacing files of the same paths
    #[arg(long, env = "PORPOISE_OUT", value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let (run, task) = parts::locate(&client, &args.run, &args.task).await?;
    let items: Vec<File> = client.all(&["runs", &run, "tasks", &task, "artifacts"]).await?;
    if let Some(folder) = &args.out {
        for file in &items {
            download(&client, file, folder).await?;
        }
    }
    let row = |file: &File| [text::clean(&file.path), file.size.to_string(), text::clean(&file.sha256)];
    output::list(json, &items, ["PATH", "BYTES", "SHA-256"], row, "The task has no artifacts.")
}

/// The file gets its name only once it is whole.
async fn download(client: &Client, file: &File, folder: &Path) -> Result<()> {
    if !Path::new(&file.path).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(Error::Failed(format!("the artifact `{}` leads outside the folder", file.path)));
    }
    let path = folder.join(&file.path);
    let (writing, parent) = (&format!("cannot write {}", path.display()), path.parent().unwrap_or(folder));
    fs::create_dir_all(parent).input(writing)?;
    let mode = Permissions::from_mode(if file.executable { 0o777 } else { 0o666 });
    let mut partial = tempfile::Builder::new().permissions(mode).tempfile_in(parent).input(writing)?;
    let mut response = client.send(client.transfer(Method::GET, &["blobs", &file.sha256])).await?;
    while let Some(piece) = response.chunk().await.map_err(|error| client.unreachable(&error))? {
        partial.write_all(&piece).context(writing)?;
    }
    if source::digest(partial.path()).context(writing)?.to_string() != file.sha256 {
        return Err(Error::Failed(format!("the content of `{}` does not match its hash", file.path)));
    }
    partial.persist(&path).map(drop).context(writing)
}
