//! The params of an imported workflow, and the value that a parameter stands for.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use crate::export::{self, ParamKind, Version};
use crate::report::Notes;
use crate::template::{Template, lookup};

/// By their original names, each after those that its default names.
#[derive(Default)]
pub(crate) struct Params {
    pub declared: IndexMap<String, Param>,
    pub notes: Notes,
    /// Whether those that are inlined came to more than a file can hold.
    pub is_exhausted: bool,
}

impl Params {
    /// One that every task sees.
    pub fn shared(&self, original: &str) -> Option<&Param> {
        self.declared.get(original).filter(|param| !param.is_local)
    }
}

pub(crate) struct Param {
    pub name: String,
    pub original: export::Param,
    pub default: Template,
    /// Whether only the tasks that have it as a local parameter see it.
    pub is_local: bool,
    /// Whether the format has no place left for it, so that its default is written wherever it is used.
    pub is_inlined: bool,
    /// The names in its default that only a task could give a value.
    pub open: BTreeSet<String>,
}

/// Whether a task's `${name}` stands for this parameter of its own. 1.x passes no values out.
pub(crate) fn is_input(local: &export::Param, version: Version) -> bool {
    !local.is_out || version < Version::V2_0
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Value {
    pub template: Template,
    pub kind: ParamKind,
    /// The code of the same value as a list, where that is not simply its text read as JSON.
    pub list: Option<String>,
    /// What it is unless a start says otherwise, if that is known now.
    pub usual: Option<String>,
}

impl Value {
    pub fn new(template: Template, kind: ParamKind) -> Self {
        Self { usual: template.constant().map(str::to_owned), template, kind, list: None }
    }

    pub fn of_param(param: &Param) -> Self {
        if param.is_inlined {
            return Self::new(param.default.clone(), param.original.kind);
        }
        let template = Template::expression(format!("params{}", lookup(&param.name)), param.default.shape());
        Self {
            usual: param.default.constant().map(str::to_owned),
            ..Self::new(template, param.original.kind)
        }
    }
}
