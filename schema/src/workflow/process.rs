//! The process of a task that runs on a worker: its script, environment, folder and files.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::checker::Checker;
use super::is_default;
use super::limits::{MAX_ENVIRONMENT_BYTES, MAX_IMAGE_BYTES, MAX_VARIABLE_BYTES};
use super::literals::{SHELL_NAME_HELP, inner_path, is_shell_name};
use super::requirements::{self, Requirements, RequirementsForm};
use super::syntax::{At, Named, Place, Report, Text};
use crate::expr::{Error, Evaluator, Position, Scope, has_expression, to_text};
use crate::name::quote;
use crate::units::format_size;

/// A script and the settings of its process, with their expressions still in them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) interpreter: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    env: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) workdir: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) reads: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    artifacts: Vec<String>,
    /// The ancestors whose artifacts it gets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inputs: Vec<u32>,
    /// The secrets that the task names. The scope must hold those that exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) requirements: Option<Box<Requirements>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) image: Option<String>,
}

/// Work that a worker does by itself, in a process with the settings of a script.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Typed<T> {
    pub(super) work: T,
    /// Its text is empty.
    pub(super) process: Script,
}

/// What a worker needs to start a script. Nothing in it is expanded again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub text: String,
    /// Empty for the usual interpreter of the task's type.
    pub interpreter: Vec<String>,
    /// The params, then `env`, which replaces a param of the same name.
    pub env: Vec<(String, String)>,
    pub workdir: Option<String>,
    /// Paths or patterns that lead nowhere but down.
    pub artifacts: Vec<String>,
    pub image: Option<String>,
}

impl Script {
    /// Whether it has a folder, an image, an interpreter or inputs of its own, and so may well run more than the workflow holds.
    pub fn runs_other_files(&self) -> bool {
        self.workdir.is_some()
            || self.image.is_some()
            || !self.interpreter.is_empty()
            || !self.inputs.is_empty()
    }

    pub fn requirements(&self) -> Option<&Requirements> {
        self.requirements.as_deref()
    }

    /// The names in `env` whose values hold no expression, and so are the same in every run.
    pub fn constant_env(&self) -> impl Iterator<Item = &str> {
        self.env.iter().filter(|(_, value)| !has_expression(value)).map(|(name, _)| name.as_str())
    }

    /// About the memory that it takes, counting each string's own overhead.
    pub(super) fn size(&self) -> usize {
        let variables = self.env.iter().flat_map(|(name, value)| [name, value]);
        let strings =
            variables.chain(&self.interpreter).chain(&self.workdir).chain(&self.image).chain(&self.artifacts);
        let strings = strings.chain(self.requirements.iter().flat_map(|it| it.texts()));
        self.text.len() + strings.map(|text| text.len() + 8).sum::<usize>()
    }

    pub(super) fn render(&self, evaluator: &mut Evaluator, scope: &Scope) -> Result<Process, Error> {
        let text = evaluator.text(&self.text, Position::Code, scope)?;
        let mut data = |text: &String| evaluator.text(text, Position::Data, scope);
        let params = scope.params.iter().filter(|(name, _)| self.env.iter().all(|(own, _)| own != *name));
        let mut env: Vec<_> =
            params.map(|(name, value)| (name.clone(), to_text(value).into_owned())).collect();
        for (name, value) in &self.env {
            env.push((name.clone(), data(value)?));
        }
        let interpreter = self.interpreter.iter().map(&mut data).collect::<Result<_, _>>()?;
        let workdir = self.workdir.as_ref().map(&mut data).transpose()?;
        let image = self.image.as_ref().map(&mut data).transpose()?;
        let artifacts = self.artifacts.iter().map(|path| inner_path("artifacts", &data(path)?));
        let process = Process {
            text,
            interpreter,
            env,
            workdir,
            image,
            artifacts: artifacts.collect::<Result<_, _>>()?,
        };
        process.check().map_err(Error)?;
        Ok(process)
    }
}

impl Process {
    /// Refuses, by name, what the kernel would refuse without one.
    fn check(&self) -> Result<(), String> {
        if self.text.contains('\0') {
            return Err("the script holds a NUL character".to_owned());
        }
        self.image.as_deref().map_or(Ok(()), check_image)?;
        let mut total = 0;
        for (name, value) in &self.env {
            total +=
                check_string(name.len() + 1, value).map_err(|why| format!("the variable `{name}` {why}"))?;
        }
        for argument in &self.interpreter {
            total +=
                check_string(0, argument).map_err(|why| format!("an argument of `interpreter` {why}"))?;
        }
        if total > MAX_ENVIRONMENT_BYTES {
            let limit = format_size(MAX_ENVIRONMENT_BYTES as u64);
            return Err(format!(
                "the environment passes the limit of {limit}: read large values from $PORPOISE_INPUT"
            ));
        }
        match self.workdir.as_deref() {
            Some("") => Err("`workdir` is empty".to_owned()),
            Some(path) => check_string(0, path).map(drop).map_err(|why| format!("`workdir` {why}")),
            None => Ok(()),
        }
    }
}

/// The keys of a task that set up its process, with the workflow's defaults applied.
pub(super) struct ProcessKeys<'a> {
    /// That of the defaults, and then the task's own.
    pub env: [Option<&'a Named<At<Text>>>; 2],
    pub interpreter: Option<&'a At<Vec<At<Text>>>>,
    /// Whether the task's type has a use for `interpreter`.
    pub is_interpreted: bool,
    pub requirements: Option<&'a At<RequirementsForm>>,
    pub workdir: Option<&'a At<Text>>,
    pub image: Option<&'a At<Text>>,
    pub artifacts: &'a [At<Text>],
    pub inputs: &'a [At<Text>],
}

impl ProcessKeys<'_> {
    /// Call it last for a task, since it takes the tasks and secrets that have been named.
    pub fn check(
        &self,
        text: Option<&At<Text>>,
        place: Place,
        checker: &mut Checker,
        report: &mut Report,
    ) -> Script {
        if text.is_some_and(|text| text.contains('\0')) {
            report.add(place, "the script holds a NUL character", None);
        }
        let text = text.map(|text| plain_lines(&checker.string(text, report)));
        let mut script = self.check_settings(checker, report);
        script.text = text.unwrap_or_default();
        if !self.is_interpreted {
            script.interpreter = Vec::new();
        }
        script.requirements =
            self.requirements.and_then(|form| requirements::check(form, report)).map(Box::new);
        // The paths of artifacts are stored, and an image is an argument, so they can hold no secret.
        script.secrets = checker.secrets.take().into_iter().flatten().collect();
        if let Some(image) = self.image {
            if let Some(why) = check_image(image).err().filter(|_| !has_expression(image)) {
                report.add(image.place, why, None);
            }
            script.image = Some(checker.string(image, report));
        }
        script.artifacts =
            self.artifacts.iter().map(|text| pattern("artifacts", text, checker, report)).collect();
        script.inputs = self.inputs.iter().filter_map(|text| checker.input(text, report)).collect();
        script.inputs.sort_unstable();
        script.inputs.dedup();
        Script { reads: checker.take_reads(place, report), ..script }
    }

    /// A script that has only `env`, `interpreter` and `workdir`.
    pub fn check_settings(&self, checker: &mut Checker, report: &mut Report) -> Script {
        let mut variables = IndexMap::new();
        for (name, value) in self.env.iter().flatten().flat_map(|env| &env.0) {
            if !is_shell_name(name) {
                report.advise(name.place, format!("{} cannot name a variable", quote(name)), SHELL_NAME_HELP);
            } else if name.starts_with("PORPOISE_") {
                let help = "the worker sets PORPOISE_* itself";
                report.advise(name.place, format!("the name {} is reserved", quote(name)), help);
            }
            variables.insert(&***name, value);
        }
        let Self { interpreter, workdir, .. } = *self;
        if let Some(list) = interpreter.filter(|list| list.first().is_none_or(|program| program.is_empty())) {
            let help = "write one as in [sh, -e], or leave it out";
            report.advise(list.place, "`interpreter` names no program", help);
        }
        if let Some(path) = workdir.filter(|path| path.is_empty()) {
            report.advise(path.place, "`workdir` is empty", "leave it out for a fresh folder");
        }

        let mut string = |prefix: usize, text: &At<Text>| {
            if let Err(why) = check_string(prefix, text) {
                report.add(text.place, format!("this value {why}"), None);
            }
            checker.string(text, report)
        };
        Script {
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
            ..Script::default()
        }
    }
}

/// No engine can take what passes for an option.
fn check_image(reference: &str) -> Result<(), String> {
    let is_plain = reference.starts_with(|first: char| first.is_ascii_alphanumeric())
        && reference.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/:@".contains(&byte));
    (is_plain && reference.len() <= MAX_IMAGE_BYTES).then_some(()).ok_or_else(|| {
        format!("`image` is a reference such as python:3.12, of at most {MAX_IMAGE_BYTES} letters, digits and . _ - / : @")
    })
}

/// A text as it would be without a byte-order mark and Windows line endings.
pub(super) fn plain_lines(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// A path in the task's folder. One that holds an expression is checked again once it is expanded.
pub(super) fn path(key: &str, text: &At<Text>, checker: &mut Checker, report: &mut Report) -> String {
    if text.contains('*') && !has_expression(text) && inner_path(key, text).is_ok() {
        report.advise(text.place, format!("`{key}` takes no patterns"), "name a file or a folder");
    }
    pattern(key, text, checker, report)
}

/// The same, where the worker expands patterns.
pub(super) fn pattern(key: &str, text: &At<Text>, checker: &mut Checker, report: &mut Report) -> String {
    if let Err(error) = inner_path(key, text) {
        report.advise(text.place, error.to_string(), "write a relative path without `..`");
    }
    checker.string(text, report)
}

/// The bytes that a string takes in a new process, after a prefix of the given length.
pub(super) fn check_string(prefix: usize, value: &str) -> Result<usize, String> {
    let size = prefix + value.len() + 1;
    if value.contains('\0') {
        Err("holds a NUL character, which a process cannot be given".to_owned())
    } else if size > MAX_VARIABLE_BYTES {
        let limit = format_size(MAX_VARIABLE_BYTES as u64);
        Err(format!("passes the limit of {limit}: read large values from $PORPOISE_INPUT or a file"))
    } else {
        Ok(size)
    }
}
