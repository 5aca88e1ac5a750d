//! The `outputs` of a workflow or a group, and a workflow's `state`: values that are taken once its tasks have succeeded.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::checker::Checker;
use super::is_default;
use super::literals::{SHELL_NAME_HELP, is_shell_name};
use super::syntax::{At, Named, Node, Report};
use crate::expr::{Error, Evaluator, Expressions, Scope};
use crate::name::quote;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exports {
    values: Vec<(String, Value)>,
    /// The tasks that it names, ascending. The scope must hold them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reads: Vec<u32>,
    /// The same for those outside its group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outer: Vec<String>,
}

impl Exports {
    pub(super) fn check(written: &At<Named<Node>>, checker: &mut Checker, report: &mut Report) -> Self {
        let mut values = Vec::new();
        for (name, node) in &written.0 {
            if !is_shell_name(name) {
                report.advise(name.place, format!("{} cannot name a value", quote(name)), SHELL_NAME_HELP);
            } else if &***name == "run_id" {
                report.advise(
                    name.place,
                    "the name `run_id` is reserved",
                    "a parent finds the id of its child there",
                );
            }
            values.push((name.to_string(), checker.value(node, report)));
        }
        let mut outer = Vec::from_iter(checker.outer.iter().map(|reference| reference.name.clone()));
        outer.sort_unstable();
        outer.dedup();
        Self { values, reads: checker.take_reads(written.place, report), outer }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|(name, _)| name.as_str())
    }

    pub fn expressions(&self) -> Expressions {
        Expressions::of(&self.values)
    }

    pub fn evaluate(&self, scope: &Scope) -> Result<Map<String, Value>, Error> {
        let mut evaluator = Evaluator::new();
        evaluator.begin_args();
        evaluator.named(&self.values, scope)
    }
}
