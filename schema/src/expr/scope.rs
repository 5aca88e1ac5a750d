//! What an expression can see.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::ancestor::Ancestor;
use super::error::Error;
use crate::name::{normalize, quote};
use crate::state::TaskState;

/// What expressions know of their run.
#[derive(Clone, Debug)]
pub struct RunFacts {
    pub id: String,
    pub time: jiff::Timestamp,
    pub url: String,
    pub trigger: String,
    pub workflow: String,
    /// Why it has failed, or empty.
    pub reason: String,
    /// Those that its workflow names, as they were at its start.
    pub vars: Map<String, Value>,
}

/// What expressions know of a task that has ended.
#[derive(Clone, Debug)]
pub struct TaskFacts {
    pub name: String,
    pub state: TaskState,
    pub outputs: Map<String, Value>,
    /// For a task with `for_each`, the outputs of each of its items.
    pub results: Option<Vec<Value>>,
}

/// One element of a task's `for_each`.
#[derive(Clone, Debug)]
pub struct Item {
    pub index: u32,
    pub value: Value,
}

/// What a webhook's sender has delivered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    /// Empty if the sender names none.
    pub r#type: String,
    /// By their names in lower case.
    pub headers: Map<String, Value>,
    pub body: Value,
}

/// Everything that an expression can see. `ancestors`, or else `tasks`, must hold those that it reads.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub timezone: &'a str,
    pub params: &'a Map<String, Value>,
    pub run: &'a RunFacts,
    pub tasks: &'a [TaskFacts],
    pub ancestors: &'a [Ancestor],
    pub item: Option<&'a Item>,
    pub event: Option<&'a Event>,
    /// Those that the task names, by name.
    pub secrets: &'a BTreeMap<String, String>,
}

impl<'a> Scope<'a> {
    /// A scope with no tasks, item, event or secrets.
    pub fn new(timezone: &'a str, params: &'a Map<String, Value>, run: &'a RunFacts) -> Self {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        Self { timezone, params, run, tasks: &[], ancestors: &[], item: None, event: None, secrets: &NONE }
    }

    pub(super) fn task(&self, name: &str) -> Option<&'a TaskFacts> {
        let name = normalize(name);
        self.tasks.iter().find(|task| task.name == name)
    }

    pub(super) fn ancestor(&self, name: &str) -> Option<&'a Ancestor> {
        self.ancestors.iter().find(|task| task.name == normalize(name))
    }

    pub(crate) fn secret(&self, name: &str) -> Result<&'a str, Error> {
        let missing =
            || Error(format!("there is no secret {}: add it with `porpoise secret set`", quote(name)));
        self.secrets.get(&normalize(name)).map(String::as_str).ok_or_else(missing)
    }
}
