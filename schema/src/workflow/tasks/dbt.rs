//! The `dbt` type. A task of it becomes a group, in which one task lists the project's nodes and each node gets a task.

use porpoise_proto::{self as proto, assignment};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::traits::WorkType;
use crate::expr::{Error, Evaluator, Position, Scope};
use crate::workflow::checker::Checker;
use crate::workflow::syntax::{At, Node, OneOrMany, Pairs, Report, Text, keys};

keys! {
    /// One task for each model, seed and snapshot of a dbt project, with its tests.
    #[schemars(rename = "Dbt", extend("required" = ["project"]))]
    Keys {
        /// The folder that has dbt_project.yml: one beside this file, which is uploaded, or an absolute path on the worker.
        project: At<Text>,
        /// As dbt's --select. The default is all.
        select: OneOrMany<At<Text>>,
        /// As dbt's --exclude.
        exclude: OneOrMany<At<Text>>,
        /// The folder that has profiles.yml, if that is neither the project's nor ~/.dbt.
        profiles_dir: At<Text>,
        target: At<Text>,
        vars: Pairs<Node>,
        /// True or false, or an expression that gives one.
        full_refresh: Node,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dbt {
    pub(in crate::workflow) project: String,
    select: Vec<String>,
    exclude: Vec<String>,
    pub(in crate::workflow) profiles_dir: String,
    target: String,
    vars: Vec<(String, Value)>,
    full_refresh: Value,
    /// Selectors for what it builds, which hold no expression. Without any, it lists the nodes.
    pub(in crate::workflow) nodes: Vec<String>,
}

pub(super) struct Type;

impl WorkType for Type {
    type Keys = Keys;
    type Stored = Dbt;
    type Rendered = proto::Dbt;
    const REQUIREMENT: Option<&str> =
        Some("both python3 on its PATH and a release of Porpoise that runs them");
    const HAS_JSON_OUTPUTS: bool = true;
    const RUNS_USER_CODE: bool = false;
    const RUNS_PYTHON: bool = true;
    const FITS_A_HANDLER: bool = false;

    fn check(keys: &At<Box<Keys>>, checker: &mut Checker, report: &mut Report) -> Dbt {
        let project = report.required(keys.project.as_ref(), "project", keys.place);
        let mut string =
            |text: Option<&At<Text>>| text.map(|text| checker.string(text, report)).unwrap_or_default();
        let [select, exclude] = [&keys.select, &keys.exclude]
            .map(|list| list.iter().flat_map(|list| &list.0).map(|text| string(Some(text))).collect());
        Dbt {
            project: string(project),
            profiles_dir: string(keys.profiles_dir.as_ref()),
            target: string(keys.target.as_ref()),
            vars: checker.values(keys.vars.as_ref(), report),
            full_refresh: keys.full_refresh.as_ref().map_or(false.into(), |node| checker.value(node, report)),
            select,
            exclude,
            nodes: Vec::new(),
        }
    }

    fn render(dbt: &Dbt, evaluator: &mut Evaluator, scope: &Scope) -> Result<proto::Dbt, Error> {
        let vars_json = Value::Object(evaluator.named(&dbt.vars, scope)?).to_string();
        let full_refresh = evaluator.json(&dbt.full_refresh, scope)?.as_bool();
        let mut data = |text: &String| evaluator.text(text, Position::Data, scope);
        Ok(proto::Dbt {
            project: placed(data(&dbt.project)?),
            profiles_dir: placed(data(&dbt.profiles_dir)?),
            target: data(&dbt.target)?,
            select: dbt.select.iter().map(&mut data).collect::<Result<_, _>>()?,
            exclude: dbt.exclude.iter().map(&mut data).collect::<Result<_, _>>()?,
            vars_json,
            full_refresh: full_refresh.ok_or_else(|| Error("`full_refresh` must be true or false".into()))?,
            nodes: dbt.nodes.clone(),
        })
    }

    fn message(dbt: proto::Dbt, _: Vec<String>) -> assignment::Body {
        assignment::Body::Dbt(dbt.into())
    }
}

/// A shared folder arrives without its `../`.
fn placed(path: String) -> String {
    if path.starts_with("../") { crate::workflow::paths::placed(&path) } else { path }
}
