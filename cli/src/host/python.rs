//! Decides what `python3` is for this process: for tracing a file, and for a worker's tasks.

use std::env;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use tempfile::TempDir;

use crate::error::{Context, Error, Result};

/// Puts first on the `PATH` the Python that is given, or else that of the virtual environment that holds this
/// binary, as activating it would. The choice lasts as long as what is returned.
///
/// It must be called before any thread is started.
pub fn choose_python(given: Option<&Path>) -> Result<Option<TempDir>> {
    let mut folders =
        Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or("/bin:/usr/bin".into())));
    let python = given.map(|name| find(name, &folders)).transpose()?;
    let program = python.clone().or_else(|| env::current_exe().ok());
    let (first, own) = match (program.as_deref().and_then(environment), &python) {
        (Some(bin), _) => (bin.to_owned(), None),
        (None, Some(python)) => {
            let folder = alias(python).context("cannot write a temporary folder")?;
            (folder.path().to_owned(), Some(folder))
        }
        (None, None) => return Ok(None),
    };
    folders.insert(0, first);
    let path = env::join_paths(folders).input("cannot put Python's folder on the PATH")?;
    // SAFETY: there is no other thread to read the environment.
    #[expect(unsafe_code)]
    unsafe {
        env::set_var("PATH", path)
    };
    Ok(own)
}

fn find(name: &Path, folders: &[PathBuf]) -> Result<PathBuf> {
    let is_bare = name.parent() == Some(Path::new(""));
    let places =
        if is_bare { folders.iter().map(|it| it.join(name)).collect() } else { vec![name.to_owned()] };
    let found = places.into_iter().find(|place| place.is_file());
    let found =
        found.ok_or_else(|| Error::Input(format!("--python: there is no program {}", name.display())))?;
    // Links stay, since it is by its own path that Python finds its virtual environment.
    path::absolute(found).input("--python")
}

/// The folder of a program that is in a virtual environment.
fn environment(program: &Path) -> Option<&Path> {
    program.parent().filter(|bin| bin.with_file_name("pyvenv.cfg").is_file() && bin.join("python3").is_file())
}

/// A folder whose `python3` runs this one. A link would not do for a launcher that goes by its own name.
fn alias(python: &Path) -> std::io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("porpoise-python-").tempdir()?;
    let quoted =
        Vec::from_iter(python.as_os_str().as_bytes().split(|&byte| byte == b'\'')).join(&b"'\\''"[..]);
    let script = folder.path().join("python3");
    fs::write(&script, [b"#!/bin/sh\nexec '", &quoted[..], b"' \"$@\"\n"].concat())?;
    fs::set_permissions(script, fs::Permissions::from_mode(0o755))?;
    Ok(folder)
}
