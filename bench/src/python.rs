//! The Python that tasks and Restate's service run in.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use crate::error::Result;

const REQUIREMENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python/requirements.txt");

/// The interpreter that `python3` ends up in. What is on `PATH` may be a script that is slow to find it.
pub async fn interpreter() -> Result<PathBuf> {
    let path = output(Command::new("python3").args(["-c", "import sys; print(sys.executable)"])).await?;
    Ok(path.trim_end().into())
}

/// That interpreter in a virtual environment beside this program, with the pinned packages. Only the first call
/// needs the network.
pub async fn with_packages() -> Result<PathBuf> {
    let folder = std::env::current_exe()?.with_file_name("porpoise-bench-venv");
    let (python, base) = (folder.join("bin/python3"), interpreter().await?);
    // Pip comes last, so an environment that has it is whole.
    if !folder.join("bin/pip").exists() || python.canonicalize().ok() != Some(base.canonicalize()?) {
        output(Command::new(base).args(["-m", "venv", "--clear"]).arg(&folder)).await?;
    }
    let install = ["-m", "pip", "install", "--disable-pip-version-check", "--requirement", REQUIREMENTS];
    output(Command::new(&python).args(install)).await.map(|_| python)
}

/// The variable that makes this interpreter a worker's `python3`.
pub fn first_on_path(python: &Path) -> Result<(String, String)> {
    let folder = python.parent().ok_or("python3 does not know its own path")?;
    Ok(("PATH".into(), format!("{}:{}", folder.display(), std::env::var("PATH")?)))
}

async fn output(command: &mut Command) -> Result<String> {
    let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
    let output = started.map_err(|error| format!("cannot run python3: {error}"))?.wait_with_output().await?;
    if !output.status.success() {
        return Err(format!("{:?} ended with {}", command.as_std(), output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}
