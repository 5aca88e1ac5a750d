//! The parts of a task that hold expressions, and what they become in a run.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{MAX_ENVIRONMENT_BYTES, MAX_VARIABLE_BYTES, is_default};
use crate::expr::{Error, Evaluator, Position, Scope, to_text};
use crate::name::quote;
use crate::units::format_size;

/// A task's `if`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    pub(super) source: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) reads: Vec<u32>,
}

impl Condition {
    /// The expression, without `${{ }}`.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The ancestors that it names, ascending. The scope must hold them.
    pub fn reads(&self) -> &[u32] {
        &self.reads
    }

    pub fn evaluate(&self, scope: &Scope) -> Result<bool, Error> {
        self.evaluate_with(&mut Evaluator::new(), scope)
    }

    pub(super) fn evaluate_with(&self, evaluator: &mut Evaluator, scope: &Scope) -> Result<bool, Error> {
        match evaluator.expression(&self.source, scope)? {
            Value::Bool(answer) => Ok(answer),
            other => Err(Error(format!(
                "`if` must be true or false, but {} is {}: compare it with something",
                quote(&self.source),
                quote(&other.to_string()),
            ))),
        }
    }
}

/// A script and the settings of its process, with their expressions still in them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    pub(super) text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) interpreter: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) env: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) workdir: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) reads: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) artifacts: Vec<String>,
    /// The ancestors whose artifacts it gets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inputs: Vec<u32>,
    /// The secrets that the task names. The scope must hold those that exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: Vec<String>,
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
}

impl Script {
    /// Whether it has a folder, an interpreter or inputs of its own, and so may well run more than the workflow holds.
    pub fn runs_other_files(&self) -> bool {
        self.workdir.is_some() || !self.interpreter.is_empty() || !self.inputs.is_empty()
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
        let artifacts = self.artifacts.iter().map(|path| inner_path("artifacts", &data(path)?));
        let process =
            Process { text, interpreter, env, workdir, artifacts: artifacts.collect::<Result<_, _>>()? };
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
        let mut total = 0;
        for (name, value) in &self.env {
            total += check_string(name.len() + 1, value)
                .map_err(|fault| format!("the variable `{name}` {fault}"))?;
        }
        for argument in &self.interpreter {
            total +=
                check_string(0, argument).map_err(|fault| format!("an argument of `interpreter` {fault}"))?;
        }
        if total > MAX_ENVIRONMENT_BYTES {
            let limit = format_size(MAX_ENVIRONMENT_BYTES as u64);
            return Err(format!(
                "the environment passes the limit of {limit}: read large values from $PORPOISE_INPUT"
            ));
        }
        match self.workdir.as_deref() {
            Some("") => Err("`workdir` is empty".to_owned()),
            Some(path) => check_string(0, path).map(drop).map_err(|fault| format!("`workdir` {fault}")),
            None => Ok(()),
        }
    }
}

/// A path beneath the task's folder, without its empty and `.` parts.
pub(super) fn inner_path(key: &str, path: &str) -> Result<String, Error> {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.is_empty() || path.starts_with('/') || parts.contains(&"..") || path.contains(char::is_control) {
        return Err(Error(format!("{} in `{key}` is not a path inside the task's folder", quote(path))));
    }
    Ok(parts.join("/"))
}

/// The room that a string takes in a new process, after a prefix of the given length.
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
