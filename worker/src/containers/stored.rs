//! The containers that a worker may have left, each as a file in its folder.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{ffi::CStr, process::Stdio};

use prost::Message;

use super::engine::Container;
use crate::machine::own_binary::{self, SWEEPER_ARG};

const FOLDER: &str = "containers";
const REMOVER_NAME: &CStr = c"task-remover";

/// Gives its file. `root` is the worker's folder.
pub(crate) fn add(root: &Path, container: &Container) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(root.join(FOLDER))?;
    let path = root.join(FOLDER).join(&container.name);
    File::create(&path)?.write_all(&container.encode_to_vec())?;
    Ok(path)
}

/// Removes a container and then its file. That takes a process of its own, which can become the container's user.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    let mut command = own_binary::command(REMOVER_NAME, SWEEPER_ARG).into_std();
    let output = command.arg(path).stdin(Stdio::null()).output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
    }
    fs::remove_file(path)
}

/// What that process does.
pub(crate) fn remove_here(path: &Path) -> io::Result<()> {
    let container = Container::decode(&fs::read(path)?[..])?;
    // A worker that died as it wrote the file has started nothing.
    if container.name.is_empty() {
        return Ok(());
    }
    container.account.iter().try_for_each(|account| account.assume())?;
    container.remove().map_err(io::Error::other)
}

/// Tries each of a worker's, and gives the last error.
pub(crate) fn remove_all(root: &Path) -> io::Result<()> {
    let mut outcome = Ok(());
    for entry in fs::read_dir(root.join(FOLDER)).into_iter().flatten() {
        outcome = entry.and_then(|entry| remove(&entry.path())).and(outcome);
    }
    outcome
}
