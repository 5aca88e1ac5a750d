//! The `if` of a task or a webhook, and the `assert` of an `sql` task.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checker::Checker;
use super::is_default;
use super::syntax::{At, Report, Text};
use crate::expr::{Error, Evaluator, Scope};
use crate::name::quote;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    source: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) reads: Vec<u32>,
}

impl Condition {
    pub(super) fn check(text: &At<Text>, checker: &mut Checker, report: &mut Report) -> Option<Self> {
        let checked = checker.lone("if", text, report);
        let reads = checker.take_reads(text.place, report);
        let (source, yields) = checked?;
        if let Some(kind) = yields.filter(|&kind| kind != "boolean") {
            let message = format!("`if` must be true or false, but this is of type {kind}");
            return report.refuse(text.place, message, "compare it with something");
        }
        Some(Self { source, reads })
    }

    /// An `assert`. What it names is left for its task's process to take.
    pub(super) fn check_assertion(
        text: &At<Text>,
        checker: &mut Checker,
        report: &mut Report,
    ) -> Option<Self> {
        let secrets = checker.secrets.take();
        checker.has_outputs = true;
        let checked = checker.lone("assert", text, report);
        (checker.secrets, checker.has_outputs) = (secrets, false);
        match checked? {
            (_, Some(kind)) if kind != "boolean" => {
                let message = format!("`assert` must be true or false, but this is of type {kind}");
                report.refuse(text.place, message, "compare it with something")
            }
            (source, _) => Some(Self { source, reads: Vec::new() }),
        }
    }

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
                "`{}` must be true or false, but {} is {}: compare it with something",
                if scope.outputs.is_some() { "assert" } else { "if" },
                quote(&self.source),
                quote(&other.to_string()),
            ))),
        }
    }
}
