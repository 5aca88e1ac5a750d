//! CONDITIONS and SWITCH. Each gives the output `branch`, which the `if` of the tasks on its branches reads.

use std::collections::{BTreeSet, HashMap};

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
    /// What a CONDITIONS task follows, where the failure of one of those would reach it as an upstream's.
    entangled: HashMap<usize, BTreeSet<usize>>,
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
        let (gates, entangled) = (vec![Vec::new(); tasks.len()], HashMap::new());
        let mut branches = Self { gates, may_fail: none.clone(), may_be_skipped: none, entangled };
        for (position, task) in tasks.iter().enumerate() {
            branches.may_be_skipped[position] = !branches.gates[position].is_empty()
                || !task.needs.is_empty() && task.needs.iter().all(|&need| branches.may_be_skipped[need]);
            if task.is_disabled {
                continue;
            }
            if task.kind == "CONDITIONS" {
                branches.forgive(tasks, position, ancestry);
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

    /// Lets the tasks directly before a CONDITIONS task fail, looking through disabled ones.
    fn forgive(&mut self, tasks: &[Task], position: usize, ancestry: &Ancestry) {
        let (mut before, mut to_see) = (BTreeSet::new(), BTreeSet::from_iter(&tasks[position].needs));
        while let Some(&need) = to_see.pop_last() {
            if tasks[need].is_disabled && !self.is_gated(need) && !tasks[need].needs.is_empty() {
                to_see.extend(&tasks[need].needs);
            } else {
                before.insert(need);
            }
        }
        before.iter().for_each(|&need| self.may_fail[need] = true);
        let follows_another = |&need: &usize| before.iter().any(|&other| ancestry.follows(need, other));
        if tasks[position].needs.iter().any(follows_another) {
            self.may_be_skipped[position] = true;
            self.entangled.insert(position, before);
        }
    }

    /// The `when` of a CONDITIONS task.
    pub fn when(&self, task: usize) -> &'static str {
        if self.entangled.contains_key(&task) { "always" } else { "finished" }
    }

    pub fn is_gated(&self, task: usize) -> bool {
        !self.gates[task].is_empty()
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
        let is_reached = self.entangled.get(&task).map(|before| {
            let states = before.iter().map(|&need| format!("tasks{}.state", lookup(&entry.task_names[need])));
            let states = format!("[{}]", Vec::from_iter(states).join(", "));
            format!(
                r#"("failed" in {states} or "succeeded" in {states} and "upstream_failed" not in {states})"#
            )
        });
        Vec::from_iter(is_reached.into_iter().chain(self.gates[task].iter().map(test))).join(" and ")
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
