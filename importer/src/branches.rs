//! Which tasks are on the branches of a CONDITIONS or a SWITCH, and so when each of them runs.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::entry::Entry;
use crate::export::{Ancestry, Fields, Task};
use crate::template::{literal, lookup};

/// What a workflow's branching tasks mean for each of the others.
pub(crate) struct Branches {
    /// The branching tasks that name it, each with the branches that it is on.
    deciders: Vec<Vec<(usize, Vec<String>)>>,
    may_fail: Vec<bool>,
    may_be_skipped: Vec<bool>,
    /// What a CONDITIONS task follows, where the failure of one of those would reach it as an upstream's.
    chained_needs: HashMap<usize, BTreeSet<usize>>,
}

pub(crate) struct Case {
    /// Empty for a case of a SWITCH that leads nowhere.
    pub label: String,
    pub keys: Vec<String>,
}

/// In the order in which they are tried, the default last.
pub(crate) fn cases(task: &Task, entry: &Entry) -> Vec<Case> {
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
        let (deciders, chained_needs) = (vec![Vec::new(); tasks.len()], HashMap::new());
        let mut branches = Self { deciders, may_fail: none.clone(), may_be_skipped: none, chained_needs };
        for (position, task) in tasks.iter().enumerate() {
            branches.may_be_skipped[position] = !branches.deciders[position].is_empty()
                || !task.needs.is_empty() && task.needs.iter().all(|&need| branches.may_be_skipped[need]);
            if task.is_disabled {
                continue;
            }
            if task.kind == "CONDITIONS" {
                branches.allow_failures(tasks, position, ancestry);
            }
            for Case { label, keys } in cases(task, entry) {
                let targets = keys.iter().filter_map(|key| entry.position(key));
                for target in targets.filter(|&target| ancestry.follows(target, position)) {
                    match branches.deciders[target].last_mut() {
                        Some((decider, labels)) if *decider == position => labels.push(label.clone()),
                        _ => branches.deciders[target].push((position, vec![label.clone()])),
                    }
                }
            }
        }
        branches
    }

    /// Lets the tasks directly before a CONDITIONS task fail, looking through disabled ones.
    fn allow_failures(&mut self, tasks: &[Task], position: usize, ancestry: &Ancestry) {
        let (mut before, mut to_see) = (BTreeSet::new(), BTreeSet::from_iter(&tasks[position].needs));
        while let Some(&need) = to_see.pop_last() {
            if tasks[need].is_disabled && !self.is_on_branch(need) && !tasks[need].needs.is_empty() {
                to_see.extend(&tasks[need].needs);
            } else {
                before.insert(need);
            }
        }
        before.iter().for_each(|&need| self.may_fail[need] = true);
        let follows_another = |&need: &usize| before.iter().any(|&other| ancestry.follows(need, other));
        if tasks[position].needs.iter().any(follows_another) {
            self.may_be_skipped[position] = true;
            self.chained_needs.insert(position, before);
        }
    }

    /// The `when` of a CONDITIONS task.
    pub fn when(&self, task: usize) -> &'static str {
        if self.chained_needs.contains_key(&task) { "always" } else { "finished" }
    }

    pub fn is_on_branch(&self, task: usize) -> bool {
        !self.deciders[task].is_empty()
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
        let test = |(decider, labels): &(usize, Vec<String>)| {
            let labels = indexmap::IndexSet::<_>::from_iter(labels.iter().map(|label| literal(label)));
            let mut branch = format!("tasks{}.outputs.branch", lookup(&entry.task_names[*decider]));
            // A branching task that was itself skipped excludes nothing.
            if self.may_be_skipped[*decider] && entry.flow.tasks[task].needs != [*decider] {
                branch += &format!(" | default({})", labels[0]);
            }
            match labels.len() {
                1 => format!("{branch} == {}", labels[0]),
                _ => format!("{branch} in [{}]", Vec::from_iter(labels).join(", ")),
            }
        };
        let is_reached = self.chained_needs.get(&task).map(|before| {
            let states = before.iter().map(|&need| format!("tasks{}.state", lookup(&entry.task_names[need])));
            let states = format!("[{}]", Vec::from_iter(states).join(", "));
            format!(
                r#"("failed" in {states} or "succeeded" in {states} and "upstream_failed" not in {states})"#
            )
        });
        Vec::from_iter(is_reached.into_iter().chain(self.deciders[task].iter().map(test))).join(" and ")
    }
}
