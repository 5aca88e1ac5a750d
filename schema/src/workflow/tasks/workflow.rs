//! The `workflow` type.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::traits::WaitType;
use crate::expr::{Error, Evaluator, Position, Scope, has_expression};
use crate::project::check_reference;
use crate::workflow::checker::Checker;
use crate::workflow::is_default;
use crate::workflow::literals::workflow_reference;
use crate::workflow::syntax::{At, Node, Pairs, Report, Text, keys};

keys! {
    /// A run of another workflow. Its output is `run_id`.
    #[schemars(rename = "ChildRun", extend("required" = ["name"]))]
    Keys {
        /// The workflow, whose latest version is run. `PROJECT/NAME` is one that another project has shared.
        name: At<Text>,
        params: Pairs<Node>,
    }
}

/// A run of another workflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Child {
    name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::workflow) params: Vec<(String, Value)>,
    #[serde(default, skip_serializing_if = "is_default")]
    reads: Vec<u32>,
}

impl Child {
    /// The workflow's `NAME` or `PROJECT/NAME`, unless an expression gives it.
    pub fn literal_name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| !has_expression(name))
    }

    /// What the workflow's name starts with, whatever its expressions give.
    pub fn name_prefix(&self) -> &str {
        self.name.split_once("${{").map_or(&self.name, |(prefix, _)| prefix)
    }

    /// The workflow's name, if it follows from what is fixed at a run's start.
    pub fn name_at_start(&self, scope: &Scope) -> Option<String> {
        let reads_more = ["tasks", "item", "index", "event"].iter().any(|root| self.name.contains(root));
        if reads_more && has_expression(&self.name) {
            return None;
        }
        check_reference(&Evaluator::new().text(&self.name, Position::Data, scope).ok()?).ok()
    }

    /// The workflow's name, and the params to start it with.
    pub fn render(&self, scope: &Scope) -> Result<(String, Map<String, Value>), Error> {
        let mut evaluator = Evaluator::new();
        let name = check_reference(&evaluator.text(&self.name, Position::Data, scope)?)
            .map_err(|error| Error(format!("the workflow's name: {error}")))?;
        Ok((name, evaluator.named(&self.params, scope)?))
    }
}

impl WaitType for Child {
    type Keys = Keys;

    const FITS_A_HANDLER: bool = true;
    const WITHOUT_FOLDER: &str =
        "a child run's files stay in that run: take it out of `inputs`, and keep it in `needs`";

    fn check(keys: &At<Box<Keys>>, checker: &mut Checker, report: &mut Report) -> Self {
        let name = report.required(keys.name.as_ref(), "name", keys.place).and_then(|name| {
            if has_expression(name) {
                Some(checker.string(name, report))
            } else {
                workflow_reference(name, report)
            }
        });
        let params = checker.values(keys.params.as_ref(), report);
        Self { name: name.unwrap_or_default(), params, reads: checker.take_reads(keys.place, report) }
    }

    fn reads(&self) -> &[u32] {
        &self.reads
    }

    fn reads_mut(&mut self) -> Option<&mut Vec<u32>> {
        Some(&mut self.reads)
    }
}
