//! `shell`: a script that stops at its first failing command.

use std::{env, fs, os::unix::fs::PermissionsExt};

use super::{Host, process::Language};

pub(super) fn language(host: &Host) -> Language {
    let interpreter = match &host.bash {
        Some(bash) => vec![bash.clone(), "-eo".into(), "pipefail".into()],
        None => vec!["sh".into(), "-e".into()],
    };
    Language { script_name: "task.sh", interpreter, env: &[], search_path: None }
}

/// Where the worker's `PATH` has bash, if it does.
pub(super) fn find_bash() -> Option<String> {
    env::split_paths(&env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into()))
        .map(|folder| folder.join("bash"))
        .filter(|path| path.is_absolute())
        .find(|path| {
            fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        })
        .and_then(|path| path.into_os_string().into_string().ok())
}
