//! The `if` of a task or a webhook.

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
