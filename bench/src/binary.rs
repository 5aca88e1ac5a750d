//! Builds the binary to measure.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::Deserialize;
use tokio::process::Command;

use crate::error::Result;
use crate::system::Store;

/// One line of cargo's JSON output.
#[derive(Deserialize)]
struct Message {
    executable: Option<PathBuf>,
}

pub async fn given_or_built(given: Option<&Path>, store: Store) -> Result<PathBuf> {
    // Some workloads start it in another folder.
    if let Some(path) = given { Ok(std::path::absolute(path)?) } else { build(store).await }
}

/// Makes a release build of `porpoise` that can use this store, and returns its path.
pub async fn build(store: Store) -> Result<PathBuf> {
    let output = Command::new(env!("CARGO"))
        .args(["build", "--release", "--package", "porpoise", "--message-format", "json-render-diagnostics"])
        .args((store == Store::Fdb).then_some("--features=fdb"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| format!("cannot run cargo ({error}); name a binary with --binary"))?
        .wait_with_output()
        .await?;
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Message>();
    let executable = messages.filter_map(|message| message.ok()?.executable).last();
    Ok(executable.filter(|_| output.status.success()).ok_or("cargo did not build porpoise")?)
}
