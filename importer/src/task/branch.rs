//! CONDITIONS and SWITCH. Each gives the output `branch`, which the `if` of the tasks on its branches reads.

use serde_json::Value;

use super::{Body, Context, condition};
use crate::catalog::Entry;
use crate::export::{Fields, Task};
use crate::graph::Ancestry;
use crate::template::{Shape, Template, literal, lookup, unwrapped};
use crate::yaml::{Map, Yaml};

/// What a workflow's branching tasks mean for each of the others.
pub(crate) struct Branches {
    /// The branching tasks that name it, each with the branches that it is on.
    gates: Vec<Vec<(usize, Vec<String>)>>,
    may_fail: Vec<bool>,
    may_be_skipped: Vec<bool>,
}

struct Case {
    /// Empty for a case of a SWITCH that leads nowhere.
    label: String,
    keys: Vec<String>,
}

/// In the order in which they are tried, the default last.
fn cases(task: &Task, entry: &Entry) -> Vec<Case> {
    match task.kind.as_str() {
        "CONDITIONS" => {
            let nested = task.settings.field("dependence").get("conditionResult");
            let result = task.settings.get("conditionResult").or(nested).unwrap_or(&Value::Null);
            let case = |(label, key): (&str, _)| Case { label: label.into(), keys: result.keys(key) };
            [("success", "successNode"), ("failure", "failedNode")].map(case).into()
        }
        "SWITCH" => {
            let switch = task.settings.field("switchResult");
            let case = |holder: &Value| {
                let keys = holder.keys("nextNode");
                let names: Option<Vec<_>> =
                    keys.iter().map(|key| Some(&*entry.task_names[entry.position(key)?])).collect();
                Case { label: names.unwrap_or_default().join(", "), keys }
            };
            switch.list("dependTaskList").iter().chain([switch]).map(case).collect()
        }
        _ => Vec::new(),
    }
}

impl Branches {
    pub fn new(entry: &Entry, ancestry: &Ancestry) -> Self {
        let tasks = &entry.flow.tasks;
        let none = vec![false; tasks.len()];
        let mut branches =
            Self { gates: vec![Vec::new(); tasks.len()], may_fail: none.clone(), may_be_skipped: none };
        for (position, task) in tasks.iter().enumerate() {
            branches.may_be_skipped[position] = !branches.gates[position].is_empty()
                || !task.needs.is_empty() && task.needs.iter().all(|&need| branches.may_be_skipped[need]);
            if task.is_disabled {
                continue;
            }
            for &need in task.needs.iter().filter(|_| task.kind == "CONDITIONS") {
                branches.may_fail[need] = true;
            }
            for Case { label, keys } in cases(task, entry) {
                let targets = keys.iter().filter_map(|key| entry.position(key));
                for target in targets.filter(|&target| ancestry.follows(target, position)) {
                    match branches.gates[target].last_mut() {
                        Some((gate, labels)) if *gate == position => labels.push(label.clone()),
                        _ => branches.gates[target].push((position, vec![label.clone()])),
                    }
                }
            }
        }
        branches
    }

    /// Whether a CONDITIONS task comes directly after it, so that its failure does not fail the run.
    pub fn may_fail(&self, task: usize) -> bool {
        self.may_fail[task]
    }

    pub fn may_be_skipped(&self, task: usize) -> bool {
        self.may_be_skipped[task]
    }

    /// The task's `if`. Empty if it is on no branch.
    pub fn condition(&self, entry: &Entry, task: usize) -> String {
        let test = |(gate, labels): &(usize, Vec<String>)| {
            let labels = indexmap::IndexSet::<_>::from_iter(labels.iter().map(|label| literal(label)));
            let mut branch = format!("tasks{}.outputs.branch", lookup(&entry.task_names[*gate]));
            // A branching task that was itself skipped excludes nothing.
            if self.may_be_skipped[*gate] && entry.flow.tasks[task].needs != [*gate] {
                branch += &format!(" | default({})", labels[0]);
            }
            match labels.len() {
                1 => format!("{branch} == {}", labels[0]),
                _ => format!("{branch} in [{}]", Vec::from_iter(labels).join(", ")),
            }
        };
        Vec::from_iter(self.gates[task].iter().map(test)).join(" and ")
    }
}

pub(super) fn conditions(context: &mut Context) -> Map {
    let dependence = context.task.settings.field("dependence");
    let mut group = |group: &Value| {
        join(group, group.list("dependItemList").iter().map(|item| state(context, item)).collect())
    };
    let test = join(dependence, dependence.list("dependTaskList").iter().map(&mut group).collect());
    chooser(context, format!("\"success\" if {} else \"failure\"", unwrapped(&test)), "$BRANCH")
}

fn join(holder: &Value, mut tests: Vec<String>) -> String {
    let is_any = holder.word("relation") == "OR";
    match tests.len() {
        0 => (!is_any).to_string(),
        1 => tests.remove(0),
        _ => format!("({})", tests.join(if is_any { " or " } else { " and " })),
    }
}

fn state(context: &mut Context, item: &Value) -> String {
    let (entry, key) = (context.around.entry, item.text(item.either(["depTaskCode", "depTasks"])));
    let Some(task) =
        entry.position(&key).filter(|&task| context.around.ancestry.follows(context.position, task))
    else {
        context.differs(format!("a condition on {key:?}, which does not come before it, never holds"));
        return "false".into();
    };
    let state = if matches!(&*item.word("status"), "FAILURE" | "6") { "failed" } else { "succeeded" };
    format!("tasks{}.state == \"{state}\"", lookup(&entry.task_names[task]))
}

pub(super) fn switch(context: &mut Context) -> Body {
    let mut cases = cases(context.task, context.around.entry);
    let (default, mut code) = (cases.pop().map(|case| case.label).unwrap_or_default(), String::new());
    for (case, holder) in cases.iter().zip(context.task.settings.field("switchResult").list("dependTaskList"))
    {
        let test = condition::translate(&holder.text("condition"), &mut context.scope)?;
        code += &format!("{} if {} else ", literal(&case.label), unwrapped(&test));
    }
    Ok(chooser(context, code + &literal(&default), "${BRANCH:?the case that was chosen leads to no task}"))
}

/// A task that gives the value of `code` as its output.
fn chooser(context: &mut Context, code: String, variable: &str) -> Map {
    let (around, position) = (context.around, context.position);
    for key in cases(context.task, around.entry).into_iter().flat_map(|case| case.keys) {
        if !around.entry.position(&key).is_some_and(|target| around.ancestry.follows(target, position)) {
            context.differs(format!(
                "a branch leads to {key:?}, which does not follow this task and is not held back by it"
            ));
        }
    }
    let env = Map::default().with("BRANCH", Template::expression(code, Shape::Unknown).data());
    let script = format!("echo \"branch={variable}\" >> \"$PORPOISE_OUTPUT\"");
    Map::default().with("env", Yaml::Map(env)).with("shell", Yaml::script(&script))
}
