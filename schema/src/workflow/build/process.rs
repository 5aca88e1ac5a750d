//! Checks a script and the settings of its process.

use indexmap::IndexMap;

use super::expressions::Checker;
use super::{SHELL_NAME_HELP, is_shell_name};
use crate::name::quote;
use crate::workflow::Script;
use crate::workflow::diagnostic::Report;
use crate::workflow::file::TaskKeys;
use crate::workflow::read::{At, Text};
use crate::workflow::script::check_string;

pub(super) fn script(
    text: &At<Text>,
    own: &TaskKeys,
    defaults: &TaskKeys,
    checker: &mut Checker,
    report: &mut Report,
) -> Script {
    if text.contains('\0') {
        report.add(text.place, "the script holds a NUL character", None);
    }
    checker.template(text, report);
    let Settings { interpreter, env, workdir } = settings(own, defaults, checker, report);
    Script {
        text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n"),
        interpreter,
        env,
        workdir,
        reads: checker.take_reads(text.place, report),
    }
}

pub(super) struct Settings {
    interpreter: Vec<String>,
    env: Vec<(String, String)>,
    workdir: Option<String>,
}

pub(super) fn settings(
    own: &TaskKeys,
    defaults: &TaskKeys,
    checker: &mut Checker,
    report: &mut Report,
) -> Settings {
    let mut variables = IndexMap::new();
    for (name, value) in defaults.env.iter().chain(&own.env).flat_map(|env| &env.0) {
        if !is_shell_name(name) {
            report.advise(name.place, format!("{} cannot name a variable", quote(name)), SHELL_NAME_HELP);
        } else if name.starts_with("PORPOISE_") {
            report.advise(
                name.place,
                format!("the name {} is reserved", quote(name)),
                "the worker sets PORPOISE_* itself",
            );
        }
        variables.insert(&***name, value);
    }
    let interpreter = own.interpreter.as_ref().or(defaults.interpreter.as_ref());
    if let Some(list) = interpreter.filter(|list| list.first().is_none_or(|program| program.is_empty())) {
        report.advise(
            list.place,
            "`interpreter` names no program",
            "write one as in [sh, -e], or leave it out",
        );
    }
    let workdir = own.workdir.as_ref().or(defaults.workdir.as_ref());
    if let Some(path) = workdir.filter(|path| path.is_empty()) {
        report.advise(path.place, "`workdir` is empty", "leave it out for a fresh folder");
    }

    let mut string = |prefix: usize, text: &At<Text>| {
        if let Err(fault) = check_string(prefix, text) {
            report.add(text.place, format!("this value {fault}"), None);
        }
        checker.template(text, report);
        text.to_string()
    };
    Settings {
        env: variables
            .into_iter()
            .map(|(name, value)| (name.to_owned(), string(name.len() + 1, value)))
            .collect(),
        interpreter: interpreter
            .iter()
            .flat_map(|list| list.iter())
            .map(|argument| string(0, argument))
            .collect(),
        workdir: workdir.map(|path| string(0, path)),
    }
}

/// About the memory that a script takes, counting each string's own overhead.
pub(super) fn weight(script: &Script) -> usize {
    let variables = script.env.iter().flat_map(|(name, value)| [name, value]);
    let strings = variables.chain(&script.interpreter).chain(&script.workdir);
    script.text.len() + strings.map(|text| text.len() + 8).sum::<usize>()
}
