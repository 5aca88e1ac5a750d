//! `shell`: a script that stops at its first failing command, unless its `#!` line names another program.

use porpoise_proto::Script;

use super::{Host, process::Language, programs, python, shebang};
use crate::fitness::Need;

pub(super) fn language(host: &Host, script: &Script) -> Language {
    let named = shebang::read(&script.text).filter(|named| {
        script.interpreter.is_empty() && !matches!(named.name.as_str(), "sh" | "bash" | "dash" | "ash")
    });
    let Some(named) = named else { return usual(host) };
    let base = match named.name.starts_with("python") {
        true => python::language(),
        // Some programs go by a file's extension, and refuse another language's.
        false => Language { script_name: "porpoise-task", ..Language::default() },
    };
    Language { interpreter: named.command, program: None, ..base }
}

pub(super) fn usual(host: &Host) -> Language {
    let interpreter = match &host.bash {
        Some(bash) => vec![bash.clone(), "-eo".into(), "pipefail".into()],
        None => vec!["sh".into(), "-e".into()],
    };
    Language { script_name: "task.sh", interpreter, program: Some(Need::Shell), ..Language::default() }
}

/// Where the worker's `PATH` has bash, if it does.
pub(super) fn find_bash() -> Option<String> {
    programs::on_path("bash")?.into_os_string().into_string().ok()
}
