//! The `dependent` type.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::traits::WaitType;
use crate::workflow::checker::Checker;
use crate::workflow::is_default;
use crate::workflow::literals::{literal_name, workflow_reference};
use crate::workflow::syntax::{At, Report, Text, choices, keys};
use crate::workflow::window::{self, TODAY, Window, WindowForm};

/// The most periods of one dependent, over all its windows.
pub const MAX_PERIODS: usize = 1000;
/// The most workflows and tasks that the dependents of one workflow name.
pub const MAX_UPSTREAMS: usize = 2000;

keys! {
    /// Waits for successes of other workflows. It has one of `workflow`, `all` and `any`.
    #[schemars(rename = "Dependent")]
    Keys {
        /// `PROJECT/NAME` is one that another project has shared.
        workflow: At<Text>,
        /// One of its tasks. By default, the whole run must succeed.
        task: At<Text>,
        /// The periods that each need a success. The default is today.
        window: At<WindowForm>,
        if_failed: At<IfFailed>,
        /// Each of these is needed.
        all: At<Vec<At<Keys>>>,
        /// One of these is enough.
        any: At<Vec<At<Keys>>>,
    }
}

choices!(IfFailed: "wait" => Wait, "fail" => Fail);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependent {
    /// In the order of the file.
    pub upstreams: Vec<Upstream>,
    pub rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Upstream {
    /// Once its workflow has been applied, a [stored name](crate::Project).
    pub workflow: String,
    /// Empty for the run as a whole.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: String,
    pub window: Window,
    #[serde(default, skip_serializing_if = "is_default")]
    pub if_failed: IfFailed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// An index into the upstreams.
    One(u32),
    All(Vec<Rule>),
    Any(Vec<Rule>),
}

/// What follows when all the runs of a period have ended without the success.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IfFailed {
    /// It goes on waiting, for a retry or another run.
    #[default]
    Wait,
    Fail,
}

impl WaitType for Dependent {
    type Keys = Keys;

    const FITS_A_HANDLER: bool = false;

    fn check(keys: &At<Box<Keys>>, _: &mut Checker, report: &mut Report) -> Self {
        let mut upstreams = Vec::new();
        let rule = rule(At { value: &keys.value, place: keys.place }, &mut upstreams, report);
        if upstreams.iter().map(|upstream| upstream.window.most_periods()).sum::<usize>() > MAX_PERIODS {
            let message = format!("a dependent is limited to {MAX_PERIODS} periods in all");
            report.advise(keys.place, message, "use longer periods, or several tasks");
        }
        Self { upstreams, rule: rule.unwrap_or(Rule::All(Vec::new())) }
    }

    fn reads(&self) -> &[u32] {
        &[]
    }

    fn reads_mut(&mut self) -> Option<&mut Vec<u32>> {
        None
    }
}

fn rule(keys: At<&Keys>, upstreams: &mut Vec<Upstream>, report: &mut Report) -> Option<Rule> {
    let is_one =
        keys.workflow.is_some() || keys.task.is_some() || keys.window.is_some() || keys.if_failed.is_some();
    let (combine, parts): (fn(_) -> _, _) = match (&keys.all, &keys.any) {
        (None, None) => {
            upstreams.push(upstream(&keys, report)?);
            return Some(Rule::One(upstreams.len() as u32 - 1));
        }
        (Some(parts), None) if !is_one => (Rule::All, parts),
        (None, Some(parts)) if !is_one => (Rule::Any, parts),
        _ => {
            let help = "move each `workflow`, with its settings, into one list";
            return report.refuse(keys.place, "`all` and `any` take no other key beside them", help);
        }
    };
    if parts.is_empty() {
        return report.refuse(parts.place, "the list is empty", "add one such as `{workflow: load-orders}`");
    }
    let parts =
        parts.iter().filter_map(|part| rule(At { value: &part.value, place: part.place }, upstreams, report));
    Some(combine(parts.collect()))
}

fn upstream(keys: &At<&Keys>, report: &mut Report) -> Option<Upstream> {
    let workflow = report.required(keys.workflow.as_ref(), "workflow", keys.place)?;
    Some(Upstream {
        workflow: workflow_reference(workflow, report)?,
        task: keys.task.as_ref().and_then(|task| literal_name("task", task, report)).unwrap_or_default(),
        window: keys.window.as_ref().map_or(Some(TODAY), |form| window::check(form, report))?,
        if_failed: keys.if_failed.as_ref().map(|it| it.value).unwrap_or_default(),
    })
}
