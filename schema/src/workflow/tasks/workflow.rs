//! The `workflow` type.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::traits::WaitType;
use crate::expr::{Error, Evaluator, Position, Scope, has_expression, to_text};
use crate::project::check_reference;
use crate::workflow::checker::Checker;
use crate::workflow::is_default;
use crate::workflow::literals::{literal_name, workflow_reference};
use crate::workflow::syntax::{At, Node, Pairs, Report, Text, keys};

keys! {
    /// A run of another workflow, or of a graph that is decided at run time. Its outputs are `run_id` and the child's `outputs`.
    #[schemars(rename = "ChildRun", extend("oneOf" = [{"required": ["name"]}, {"required": ["definition"]}]))]
    Keys {
        /// The workflow, whose latest version is run. `PROJECT/NAME` is one that another project has shared.
        name: At<Text>,
        /// An expression that gives a workflow: YAML, JSON or an object.
        definition: At<Text>,
        /// What that may use besides what this workflow does.
        allow: At<RightsKeys>,
        params: Pairs<Node>,
    }
}

keys! {
    #[schemars(rename = "Allow")]
    RightsKeys {
        secrets: Vec<At<Text>>,
        /// Worker groups.
        groups: Vec<At<Text>>,
        /// To start as child runs.
        workflows: Vec<At<Text>>,
        /// To produce.
        assets: Vec<At<Text>>,
    }
}

/// What a graph that is decided at run time may name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rights {
    pub secrets: BTreeSet<String>,
    pub groups: BTreeSet<String>,
    pub workflows: BTreeSet<String>,
    pub assets: BTreeSet<String>,
}

impl Rights {
    fn check(keys: &RightsKeys, report: &mut Report) -> Self {
        let [secrets, groups, assets] =
            [("secret", &keys.secrets), ("group", &keys.groups), ("asset", &keys.assets)].map(
                |(what, names)| {
                    names.iter().flatten().filter_map(|name| literal_name(what, name, report)).collect()
                },
            );
        let workflows =
            keys.workflows.iter().flatten().filter_map(|name| workflow_reference(name, report)).collect();
        Self { secrets, groups, workflows, assets }
    }
}

/// A run of another workflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Child {
    /// Empty beside a `definition`.
    name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    definition: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow: Rights,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::workflow) params: Vec<(String, Value)>,
    #[serde(default, skip_serializing_if = "is_default")]
    reads: Vec<u32>,
}

impl Child {
    /// Whether its workflow is decided at run time.
    pub fn is_graph(&self) -> bool {
        self.definition.is_some()
    }

    /// The workflow's `NAME` or `PROJECT/NAME`, unless an expression gives it.
    pub fn literal_name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| !has_expression(name) && !self.is_graph())
    }

    /// What the workflow's name starts with, whatever its expressions give.
    pub fn name_prefix(&self) -> &str {
        self.name.split_once("${{").map_or(&self.name, |(prefix, _)| prefix)
    }

    /// The workflow's name, if it follows from what is fixed at a run's start.
    pub fn name_at_start(&self, scope: &Scope) -> Option<String> {
        let reads_more = ["tasks", "item", "index", "event", "state", "assets"]
            .iter()
            .any(|root| self.name.contains(root));
        if reads_more && has_expression(&self.name) {
            return None;
        }
        check_reference(&Evaluator::new().text(&self.name, Position::Data, scope).ok()?).ok()
    }

    /// The workflow's name, or the text of its `definition`, and the params to start it with.
    pub fn render(&self, scope: &Scope) -> Result<(String, Map<String, Value>), Error> {
        let mut evaluator = Evaluator::new();
        if let Some(definition) = &self.definition {
            evaluator.begin_args();
            let text = to_text(&evaluator.value(definition, scope)?).into_owned();
            return Ok((text, Evaluator::new().named(&self.params, scope)?));
        }
        let name = check_reference(&evaluator.text(&self.name, Position::Data, scope)?)
            .map_err(|error| Error(format!("the workflow's name: {error}")))?;
        Ok((name, evaluator.named(&self.params, scope)?))
    }
}

impl WaitType for Child {
    type Keys = Keys;

    const FITS_A_HANDLER: bool = true;
    const IS_A_RUN: bool = true;

    fn check(keys: &At<Box<Keys>>, checker: &mut Checker, report: &mut Report) -> Self {
        match (&keys.name, &keys.definition, &keys.allow) {
            (Some(name), Some(_), _) => {
                report.advise(name.place, "a child has a `name` or a `definition`", "remove one")
            }
            (Some(_), _, Some(allow)) => {
                report.advise(allow.place, "`allow` is for a `definition`", "remove it")
            }
            (None, None, _) => _ = report.required(None::<()>, "name", keys.place),
            _ => {}
        }
        let definition = keys.definition.as_ref().map(|text| checker.string(text, report));
        let allow = keys.allow.as_ref().map(|keys| Rights::check(keys, report)).unwrap_or_default();
        let name = keys.name.as_ref().and_then(|name| {
            if has_expression(name) {
                Some(checker.string(name, report))
            } else {
                workflow_reference(name, report)
            }
        });
        let params = checker.values(keys.params.as_ref(), report);
        Self {
            name: name.unwrap_or_default(),
            definition,
            allow,
            params,
            reads: checker.take_reads(keys.place, report),
        }
    }

    fn reads(&self) -> &[u32] {
        &self.reads
    }

    fn reads_mut(&mut self) -> Option<&mut Vec<u32>> {
        Some(&mut self.reads)
    }
}
