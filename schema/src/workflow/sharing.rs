//! A workflow's `shared_with`.

use serde::{Deserialize, Serialize};

use super::is_default;
use super::literals::literal_name;
use super::syntax::{At, Report, Text, form, keys};
use crate::name::quote;
use crate::project::{ALL_PROJECTS, Project};

/// The projects in one list of `shared_with`.
pub const MAX_SHARED_WITH: usize = 256;

/// The other projects that may use a workflow, by name or as `*`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sharing {
    #[serde(default, skip_serializing_if = "is_default")]
    dependents: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    child_runs: Vec<String>,
}

/// What one workflow does with another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Dependent,
    ChildRun,
}

impl Sharing {
    pub fn allows(&self, project: &Project, wanted: Use) -> bool {
        project.is_among(match wanted {
            Use::Dependent => &self.dependents,
            Use::ChildRun => &self.child_runs,
        })
    }
}

keys! {
    #[schemars(rename = "Sharing")]
    SharingKeys {
        /// The projects that may wait for its results.
        dependents: Vec<At<Text>>,
        /// The projects that may start it.
        child_runs: Vec<At<Text>>,
    }
}

form!(SharingForm { Full(SharingKeys), Both(Vec<At<Text>>) });

pub(super) fn check(form: &SharingForm, report: &mut Report) -> Sharing {
    match form {
        SharingForm::Both(names) => {
            let projects = projects(names, report);
            Sharing { dependents: projects.clone(), child_runs: projects }
        }
        SharingForm::Full(keys) => Sharing {
            dependents: projects(keys.dependents.as_deref().unwrap_or_default(), report),
            child_runs: projects(keys.child_runs.as_deref().unwrap_or_default(), report),
        },
    }
}

fn projects(names: &[At<Text>], report: &mut Report) -> Vec<String> {
    if let Some(extra) = names.get(MAX_SHARED_WITH) {
        let message = format!("`shared_with` is limited to {MAX_SHARED_WITH} projects");
        report.advise(extra.place, message, "write `[\"*\"]` for all of them");
    }
    names.iter().filter_map(|name| project(name, report)).collect()
}

fn project(text: &At<Text>, report: &mut Report) -> Option<String> {
    if &text[..] == ALL_PROJECTS {
        return Some(ALL_PROJECTS.into());
    }
    let name = literal_name("project", text, report)?.parse::<Project>();
    name.map(String::from)
        .map_err(|error| report.add(text.place, format!("bad name {}: {error}", quote(text)), None))
        .ok()
}
