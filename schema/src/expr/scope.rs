//! What an expression can see.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::ancestor::Ancestor;
use super::error::Error;
use crate::calendar::Calendar;
use crate::name::{normalize, quote};
use crate::state::TaskState;

/// What expressions know of their run.
#[derive(Clone, Debug, Default)]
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
    /// What earlier runs had saved when it began.
    pub state: Map<String, Value>,
    pub given: Given,
}

/// The facts that may be large, and are stored apart from their run, as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Given {
    /// For each asset that triggers its workflow, the updates that it was started for.
    pub assets: Map<String, Value>,
    /// Those that its expressions name, as they were at its start.
    pub calendars: BTreeMap<String, Calendar>,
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
    /// The items of the groups that the task is in, by their names, innermost first.
    pub groups: &'a [(String, Item)],
    /// The task's own, for its `assert`.
    pub outputs: Option<&'a Map<String, Value>>,
    pub event: Option<&'a Event>,
    /// Those that the task names, by name.
    pub secrets: &'a BTreeMap<String, String>,
}

impl<'a> Scope<'a> {
    /// A scope with no tasks, item, event or secrets.
    pub fn new(timezone: &'a str, params: &'a Map<String, Value>, run: &'a RunFacts) -> Self {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        Self {
            timezone,
            params,
            run,
            tasks: &[],
            ancestors: &[],
            item: None,
            groups: &[],
            outputs: None,
            event: None,
            secrets: &NONE,
        }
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
