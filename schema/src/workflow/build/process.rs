//! Checks a script and the settings of its process.

use indexmap::IndexMap;

use super::expressions::Checker;
use super::{SHELL_NAME_HELP, is_shell_name};
use crate::name::quote;
use crate::workflow::Script;
use crate::workflow::diagnostic::{Place, Report};
use crate::workflow::file::TaskKeys;
use crate::workflow::read::{At, Text};
use crate::workflow::script::{check_string, inner_path};

/// Call it last for a task, since it takes the tasks and secrets that have been named.
pub(super) fn build(
    text: Option<&At<Text>>,
    place: Place,
    own: &TaskKeys,
    defaults: &TaskKeys,
    checker: &mut Checker,
    report: &mut Report,
) -> Script {
    if text.is_some_and(|text| text.contains('\0')) {
        report.add(place, "the script holds a NUL character", None);
    }
    let script = text.map(|text| plain_lines(&checker.string(text, report)));
    let Settings { interpreter, env, workdir } = settings(own, defaults, checker, report);
    // The paths of artifacts are stored, so they can hold no secret.
    let secrets = checker.secrets.take().into_iter().flatten().collect();
    let artifacts =
        own.artifacts.as_ref().or(defaults.artifacts.as_ref()).into_iter().flat_map(|it| it.iter());
    let artifacts = artifacts.map(|text| pattern("artifacts", text, checker, report)).collect();
    let inputs = own.inputs.iter().flat_map(|it| it.iter());
    let mut inputs: Vec<_> = inputs.filter_map(|text| checker.input(text, report)).collect();
    inputs.sort_unstable();
    inputs.dedup();
    Script {
        interpreter: if script.is_some() { interpreter } else { Vec::new() },
        text: script.unwrap_or_default(),
        env,
        workdir,
        reads: checker.take_reads(place, report),
        artifacts,
        inputs,
        secrets,
    }
}

/// A text as it would be without a byte-order mark and Windows line endings.
pub(super) fn plain_lines(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// A path in the task's folder. One that holds an expression is checked again once it is expanded.
pub(super) fn path(key: &str, text: &At<Text>, checker: &mut Checker, report: &mut Report) -> String {
    if text.contains('*') && !crate::expr::has_expression(text) && inner_path(key, text).is_ok() {
        report.advise(text.place, format!("`{key}` takes no patterns"), "name a file or a folder");
    }
    pattern(key, text, checker, report)
}

/// The same, where the worker expands patterns.
fn pattern(key: &str, text: &At<Text>, checker: &mut Checker, report: &mut Report) -> String {
    if let Err(error) = inner_path(key, text) {
        report.advise(text.place, error.to_string(), "write a relative path without `..`");
    }
    checker.string(text, report)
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
    let strings = variables.chain(&script.interpreter).chain(&script.workdir).chain(&script.artifacts);
    script.text.len() + strings.map(|text| text.len() + 8).sum::<usize>()
}
