//! What keeps a run from getting round a restricted approval.
//!
//! A *gate* is such an approval, or a `workflow` or `dependent` task that waits for one. Each function here refuses
//! one kind of request, at a cost that is linear in the size of the graph.

use std::collections::BTreeSet;

use porpoise_schema::TaskState::{self, Failed, Succeeded, UpstreamFailed};
use porpoise_schema::record::RetrySet;
use porpoise_schema::workflow::{Body, Task, When};

use super::approval::restricted;
use crate::error::{Error, Result};
use crate::plan::{Plan, RUN};

pub(crate) type Tasks = BTreeSet<u32>;

/// The gates that a plan shows by itself.
pub(crate) fn approvals(plan: &Plan) -> Tasks {
    (0..).zip(&plan.workflow.tasks).filter_map(|(at, task)| restricted(task).map(|_| at)).collect()
}

/// `from`, and all that `next` leads to from there.
fn reach<'a>(from: impl IntoIterator<Item = u32>, next: impl Fn(u32) -> &'a [u32]) -> Tasks {
    let (mut open, mut reached) = (Vec::from_iter(from), Tasks::new());
    while let Some(task) = open.pop() {
        if task != RUN && reached.insert(task) {
            open.extend(next(task));
        }
    }
    reached
}

pub(crate) fn with_ancestors(plan: &Plan, tasks: impl IntoIterator<Item = u32>) -> Tasks {
    reach(tasks, |task| plan.graph.needs(task))
}

fn with_descendants(plan: &Plan, tasks: impl IntoIterator<Item = u32>) -> Tasks {
    reach(tasks, |task| plan.graph.successors(task))
}

/// The tasks that a run may skip without any failure before them.
fn optional(plan: &Plan) -> Tasks {
    let tasks = || (0..).zip(&plan.workflow.tasks);
    let by_own_keys = tasks().filter(|(_, task)| task.condition.is_some() || task.when == When::Failure);
    let mut open = Vec::from_iter(by_own_keys.map(|(at, _)| at));
    let (mut optional, mut others) = (Tasks::new(), Vec::from_iter(tasks().map(|(_, it)| it.needs.len())));
    while let Some(task) = open.pop() {
        if optional.insert(task) {
            for &next in plan.graph.successors(task).iter().filter(|&&next| next != RUN) {
                others[next as usize] -= 1;
                open.extend(
                    (others[next as usize] == 0 && plan.task(next).when != When::Always).then_some(next),
                );
            }
        }
    }
    optional
}

/// The gates, and the tasks before them that take them along if all of those are skipped.
fn skipped_together(plan: &Plan, gates: &Tasks) -> Tasks {
    let optional = optional(plan);
    reach(gates.iter().copied(), |task| {
        let needs = plan.graph.needs(task);
        if needs.iter().all(|need| optional.contains(need)) { needs } else { &[] }
    })
}

/// The tasks whose results decide whether a gate is waited for at all, or for which items.
fn deciding(plan: &Plan, gates: &Tasks) -> Tasks {
    let mut read = Vec::new();
    for task in skipped_together(plan, gates).into_iter().map(|task| plan.task(task)) {
        read.extend(task.condition.iter().flat_map(|condition| condition.reads()));
        read.extend(task.needs.iter().filter(|_| task.when == When::Failure));
    }
    read.extend(gates.iter().flat_map(|&gate| &plan.task(gate).for_each).flat_map(|it| it.reads()));
    with_ancestors(plan, read)
}

/// Refuses to let any of `tasks` count as a success without running. `verb` is "skipped" or "marked".
pub(crate) fn check_passing(plan: &Plan, gates: &Tasks, tasks: &[u32], verb: &str) -> Result<()> {
    if gates.is_empty() {
        return Ok(());
    }
    let deciding = deciding(plan, gates);
    for &number in tasks {
        let task = plan.item(number).map_or(number, |(owner, _)| owner);
        let why = match (gates.contains(&task), &plan.task(task).body) {
            (true, Body::Approval(_)) => "it is a restricted approval, which only its approvers can pass",
            (true, _) => {
                "it stands for a workflow with a restricted approval, which only its approvers can pass"
            }
            _ if deciding.contains(&task) => "its result decides whether a restricted approval is asked for",
            _ => continue,
        };
        return Err(Error::Forbidden(format!("task {:?} cannot be {verb}: {why}", plan.name(number))));
    }
    Ok(())
}

/// A halt cancels a task that a failure before it would have kept from running, and a mark would then free what follows.
pub(crate) fn check_marking_cancelled(
    plan: &Plan,
    gates: &Tasks,
    states: &[TaskState],
    number: u32,
) -> Result<()> {
    let task = plan.item(number).map_or(number, |(owner, _)| owner);
    let ancestors = with_ancestors(plan, plan.graph.needs(task).iter().copied());
    match gates
        .intersection(&ancestors)
        .find(|&&gate| matches!(states[gate as usize], Failed | UpstreamFailed))
    {
        None => Ok(()),
        Some(&gate) => Err(Error::Forbidden(format!(
            "task {:?} cannot be marked: it follows {:?}, which has not been approved",
            plan.name(number),
            plan.name(gate)
        ))),
    }
}

/// The gates whose approvals a retry keeps: all of one's, or those of some of its items.
fn standing(plan: &Plan, gates: &Tasks, states: &[TaskState], retry_set: &RetrySet) -> Tasks {
    let stands = |&gate: &u32| {
        let has_items = plan.task(gate).for_each.is_some() && states[gate as usize] == Failed;
        retry_set.partly.contains(&gate)
            || !retry_set.has(gate) && (states[gate as usize] == Succeeded || has_items)
    };
    gates.iter().copied().filter(stands).collect()
}

/// Refuses `task`, which follows one of the `standing` gates.
fn not_covered(plan: &Plan, standing: &Tasks, task: u32, what: &str) -> Error {
    let before = with_ancestors(plan, [task]);
    let gate = plan.name(*standing.intersection(&before).next().expect("the task follows one of them"));
    Error::Forbidden(format!(
        "task {:?} {what} the approval that {gate:?} has had: retry from {gate:?}, which asks again",
        plan.name(task)
    ))
}

/// An approval covers what follows it until that has succeeded. `of_failed` is what a retry would take without `from`.
pub(crate) fn check_repeating(
    plan: &Plan,
    gates: &Tasks,
    states: &[TaskState],
    retry_set: &RetrySet,
    of_failed: &RetrySet,
) -> Result<()> {
    let standing = standing(plan, gates, states, retry_set);
    let keeps_items = |set: &RetrySet, task| set.partly.binary_search(&task).is_ok();
    let is_repeated = |&task: &u32| {
        let has_succeeded = states[task as usize] == Succeeded && !of_failed.has(task);
        let has_items =
            states[task as usize] == Failed && keeps_items(of_failed, task) && !keeps_items(retry_set, task);
        retry_set.has(task) && (has_succeeded || has_items)
    };
    let repeated = with_descendants(plan, standing.iter().copied()).into_iter().find(is_repeated);
    repeated.map_or(Ok(()), |task| Err(not_covered(plan, &standing, task, "would run a second time under")))
}

/// Whether a task of `new` does what it did in `old`. Both number their tasks alike.
fn is_unchanged(old: &Plan, new: &Plan) -> impl Fn(u32) -> bool {
    let has_same_files = old.files == new.files;
    let has_same_scope =
        old.workflow.has_params_of(&new.workflow) && old.workflow.timezone == new.workflow.timezone;
    move |at| {
        let task = new.task(at);
        old.workflow.tasks.get(at as usize) == Some(task)
            && has_same_scope
            && (has_same_files || task.body.script().is_none())
    }
}

/// An approval that was given to the tasks of `old` does not cover others. It looks at all tasks, and not only those
/// of this retry, since the next retry would no longer see a change.
pub(crate) fn check_changed(
    (old, new): (&Plan, &Plan),
    gates: &Tasks,
    states: &[TaskState],
    retry_set: &RetrySet,
) -> Result<()> {
    let (standing, is_unchanged) = (standing(new, gates, states, retry_set), is_unchanged(old, new));
    let covered = with_descendants(new, standing.iter().copied());
    // What comes before a gate cannot run again without it, so such a change ends there.
    let feeds = |task| if standing.contains(&task) { &[] } else { new.graph.needs(task) };
    let changed = reach(covered.iter().copied(), feeds).into_iter().filter(|&task| !is_unchanged(task));
    let affected = with_descendants(new, changed);
    let uncovered = covered.intersection(&affected).next();
    uncovered.map_or(Ok(()), |&task| {
        Err(not_covered(new, &standing, task, "or what it needs has changed, and cannot run under"))
    })
}

/// Says how `new` asks for less than the `gates` of `old`. Both number their tasks alike.
pub(crate) fn loosened(old: &Plan, new: &Plan, gates: &Tasks) -> Option<String> {
    if let Some(&gate) = gates.iter().find(|&&gate| !is_kept(old.task(gate), new.task(gate))) {
        return Some(format!("it drops or loosens {:?}, which needs a restricted approval", old.name(gate)));
    }
    let behind = with_descendants(old, gates.iter().copied());
    let is_freed = |&&at: &&u32| {
        let (before, after) = (old.task(at), new.task(at));
        let mut links = before.needs.iter().filter(|need| behind.contains(need)).peekable();
        links.peek().is_some()
            && (before.when != after.when || links.any(|need| after.needs.binary_search(need).is_err()))
    };
    if let Some(&task) = behind.iter().find(is_freed) {
        return Some(format!("{:?} no longer waits for a restricted approval as it did", old.name(task)));
    }
    let (is_unchanged, could_skip) = (is_unchanged(old, new), skipped_together(old, gates));
    let has_new_condition = |task: &u32| {
        !could_skip.contains(task)
            || (&old.task(*task).condition, old.task(*task).when)
                != (&new.task(*task).condition, new.task(*task).when)
    };
    let mut conditions = skipped_together(new, gates).into_iter().filter(has_new_condition);
    let task =
        conditions.next().or_else(|| deciding(new, gates).into_iter().find(|&task| !is_unchanged(task)))?;
    Some(format!("it changes {:?}, which decides whether a restricted approval is asked for", new.name(task)))
}

fn is_kept(old: &Task, new: &Task) -> bool {
    let asks_as_much = match (&old.body, &new.body) {
        (Body::Approval(old), Body::Approval(new)) => new.is_as_strict_as(old),
        (old, new) => old == new,
    };
    asks_as_much && new.enabled && new.for_each == old.for_each && (old.allow_failure || !new.allow_failure)
}

/// The same for the version that the next attempt of a `workflow` task would start, after a child that had `old`.
pub(crate) fn loosened_child(old: &Plan, latest: &Plan) -> Option<String> {
    let gates = Some(approvals(old)).filter(|gates| !gates.is_empty())?;
    match latest.workflow.numbered_as(&old.workflow) {
        Ok(workflow) => {
            loosened(old, &Plan::new(latest.project.clone(), workflow, latest.files.clone()), &gates)
        }
        Err(why) => Some(why),
    }
}
