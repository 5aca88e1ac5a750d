//! `shell`: a script that stops at its first failing command.

use super::{Host, process::Language, programs};

pub(super) fn language(host: &Host) -> Language {
    let interpreter = match &host.bash {
        Some(bash) => vec![bash.clone(), "-eo".into(), "pipefail".into()],
        None => vec!["sh".into(), "-e".into()],
    };
    Language { script_name: "task.sh", interpreter, ..Language::default() }
}

/// Where the worker's `PATH` has bash, if it does.
pub(super) fn find_bash() -> Option<String> {
    programs::on_path("bash")?.into_os_string().into_string().ok()
}
