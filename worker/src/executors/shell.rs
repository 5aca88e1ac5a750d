//! `shell`: a script that stops at its first failing command, unless its `#!` line names another program.

mod shebang;

use porpoise_proto::Script;

use super::contract::{Executor, Installed, Launch, Mode};
use super::python;
use crate::fitness::Need;

pub(super) const EXECUTOR: Executor<Script> =
    Executor { name: "shell", program: None, mode: Mode::Script(launch) };

fn launch(script: Script, installed: &Installed) -> Launch {
    let named = shebang::read(&script.text).filter(|named| {
        script.interpreter.is_empty() && !matches!(named.name.as_str(), "sh" | "bash" | "dash" | "ash")
    });
    let Some(named) = named else {
        let (interpreter, need) = (default_interpreter(installed), Some(Need::Shell));
        return Launch { script, script_name: "task.sh", interpreter, need, ..Launch::default() };
    };
    let base = match named.name.starts_with("python") {
        true => python::launch(script),
        // Some programs go by a file's extension, and refuse another language's.
        false => Launch { script, script_name: "porpoise-task", ..Launch::default() },
    };
    Launch { interpreter: named.command, need: None, ..base }
}

pub(crate) fn default_interpreter(installed: &Installed) -> Vec<String> {
    match &installed.bash {
        Some(bash) => vec![bash.clone(), "-eo".into(), "pipefail".into()],
        None => vec!["sh".into(), "-e".into()],
    }
}
