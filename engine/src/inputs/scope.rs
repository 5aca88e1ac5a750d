//! What has been read for a task, as a scope for its expressions and as its file of inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use porpoise_schema::expr::{Ancestor, Given, Item, RunFacts, Scope, TaskFacts, in_url};
use porpoise_schema::{Project, RunId, TaskState, record};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use crate::{plan::Plan, storage::parse_object, time::timestamp};

/// Where people reach this install, without a slash at the end.
#[derive(Clone)]
pub(crate) struct PublicUrl(pub Arc<str>);

impl PublicUrl {
    /// A run's page.
    pub fn run(&self, id: RunId) -> String {
        format!("{}/runs/{id}", self.0)
    }

    /// The page at `path`, in a project.
    pub fn page(&self, project: &Project, path: &[&str]) -> String {
        let path = Vec::from_iter(path.iter().map(|part| in_url(part))).join("/");
        let query = if project.is_default() {
            String::new()
        } else {
            format!("?project={}", in_url(project.as_str()))
        };
        format!("{}/{path}{query}", self.0)
    }

    pub fn facts(&self, id: RunId, run: &record::Run) -> RunFacts {
        RunFacts {
            id: id.to_string(),
            time: timestamp(run.time),
            url: self.run(id),
            trigger: run.trigger.clone(),
            workflow: Project::plain(&run.workflow).into(),
            reason: run.reason.clone().unwrap_or_default(),
            // An expression that needs one of those that are damaged fails.
            vars: parse_object(&run.vars).unwrap_or_default(),
            state: parse_object(&run.saved).unwrap_or_default(),
            given: Given::default(),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Ancestors {
    pub whole: Vec<TaskFacts>,
    /// Those that are not read whole, and those whose true outputs are lost. Expressions look here first.
    pub prepared: Vec<Ancestor>,
    /// The texts in what has been read that people must not see.
    pub secrets: BTreeSet<String>,
    /// How much has been read from the store, as the limits count it.
    pub bytes: u64,
}

impl Ancestors {
    pub fn extend(&mut self, more: Self) {
        self.whole.extend(more.whole);
        self.prepared.extend(more.prepared);
        self.secrets.extend(more.secrets);
        self.bytes += more.bytes;
    }
}

/// All but the task's ancestors.
pub(crate) struct TaskInputs {
    pub(super) params: Map<String, Value>,
    pub(super) run: RunFacts,
    pub(super) item: Option<Item>,
    pub(super) groups: Vec<(String, Item)>,
    /// The texts in the params and the item that people must not see.
    pub inherited: BTreeSet<String>,
    /// The secrets that the task names, by name.
    pub named: BTreeMap<String, String>,
}

impl TaskInputs {
    pub fn scope<'a>(&'a self, plan: &'a Plan, ancestors: &'a Ancestors) -> Scope<'a> {
        Scope {
            tasks: &ancestors.whole,
            ancestors: &ancestors.prepared,
            item: self.item.as_ref(),
            groups: &self.groups,
            secrets: &self.named,
            ..Scope::new(&plan.workflow.timezone, &self.params, &self.run)
        }
    }

    /// What the file named by `PORPOISE_INPUT` holds.
    pub fn to_input(&self, ancestors: &Ancestors) -> Vec<u8> {
        let whole = ancestors.whole.iter().map(|TaskFacts { name, state, outputs, results }| {
            (&**name, InputTask::Whole { state: *state, outputs, results: results.as_deref() })
        });
        let mut tasks = Vec::from_iter(whole);
        if !ancestors.prepared.is_empty() {
            let whole = BTreeSet::from_iter(ancestors.whole.iter().map(|task| &task.name));
            let left_out = ancestors.prepared.iter().filter(|task| !whole.contains(&task.name));
            tasks.extend(left_out.map(|task| (&*task.name, InputTask::LeftOut(LEFT_OUT))));
        }
        let (item, index) = self.item.as_ref().map(|item| (&item.value, item.index)).unzip();
        serde_json::to_vec(&Input { params: &self.params, tasks, item, index }).expect("its keys are texts")
    }
}

#[derive(Serialize)]
struct Input<'a> {
    params: &'a Map<String, Value>,
    #[serde(serialize_with = "as_object")]
    tasks: Vec<(&'a str, InputTask<'a>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    item: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<u32>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum InputTask<'a> {
    Whole {
        state: TaskState,
        outputs: &'a Map<String, Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        results: Option<&'a [Value]>,
    },
    /// A text in place of the object, so that a program which reads it fails, and does not find it empty.
    LeftOut(&'static str),
}

fn as_object<S: Serializer>(tasks: &[(&str, InputTask)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(tasks.iter().map(|(name, task)| (name, task)))
}

const LEFT_OUT: &str = "left out for its size: mention PORPOISE_INPUT in the task to have it";
