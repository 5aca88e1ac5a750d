//! What keeps a run from getting round a restricted approval: what follows one never runs unless it was given.
//!
//! A *restricted* task is such an approval, or a `workflow` or `dependent` task that waits for one. This file has what
//! a run records of them, and the rules for skips and marks. [`loosening`](super::loosening) has those for versions.

use std::collections::BTreeSet;

use porpoise_schema::Digest;
use porpoise_schema::TaskState::{self, Failed, UpstreamFailed};
use porpoise_schema::record::{Restriction, Run};
use porpoise_schema::workflow::{Body, Task, When};

use super::approval;
use crate::error::{Error, Result};
use crate::plan::{Plan, RUN};

/// A run that has this many may have met more, so it takes no other version of a workflow.
pub const MAX_RESTRICTIONS: usize = 256;

pub(crate) type Tasks = BTreeSet<u32>;

/// The restricted tasks that a plan shows by itself.
pub(crate) fn approvals(plan: &Plan) -> Tasks {
    (0..).zip(&plan.workflow.tasks).filter_map(|(at, task)| approval::restricted(task).map(|_| at)).collect()
}

/// For an item, the task that it is one of.
pub(crate) fn owner(plan: &Plan, number: u32) -> u32 {
    plan.item(number).map_or(number, |(owner, _)| owner)
}

/// One of the run's own definition.
pub(crate) fn of(run: &Run, task: Option<u32>) -> Restriction {
    let workflow = Digest::of(run.workflow.as_bytes()).0.into();
    Restriction { workflow, definition: run.definition.clone(), task }
}

pub(crate) fn add(list: &mut Vec<Restriction>, more: impl IntoIterator<Item = Restriction>) {
    for restriction in more {
        if list.len() < MAX_RESTRICTIONS && !list.contains(&restriction) {
            list.push(restriction);
        }
    }
}

/// The tasks of a definition that have asked for a restricted approval, or whose child run had one.
pub(crate) fn asked(list: &[Restriction], definition: &[u8]) -> Tasks {
    list.iter().filter(|it| it.definition == definition).filter_map(|it| it.task).collect()
}

/// What a child run may not loosen, if this attempt of a task of `parent` starts it.
pub(crate) fn for_child(parent: &Run, attempt: u32) -> Vec<Restriction> {
    let mut held_to = parent.held_to.clone();
    if attempt > 1 || parent.generation > 1 {
        add(&mut held_to, parent.restrictions.iter().cloned());
    }
    held_to
}

/// `from`, and all that `next` leads to from there.
pub(super) fn reach<'a>(from: impl IntoIterator<Item = u32>, next: impl Fn(u32) -> &'a [u32]) -> Tasks {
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

pub(super) fn with_descendants(plan: &Plan, tasks: impl IntoIterator<Item = u32>) -> Tasks {
    reach(tasks, |task| plan.graph.successors(task))
}

/// The tasks that a run may skip without any failure before them.
pub(super) fn optional(plan: &Plan) -> Tasks {
    let tasks = || (0..).zip(&plan.workflow.tasks);
    let by_own_keys = tasks().filter(|(_, task)| task.condition.is_some() || task.when == When::Failure);
    let mut open = Vec::from_iter(by_own_keys.map(|(at, _)| at));
    let (mut optional, mut others) = (Tasks::new(), Vec::from_iter(tasks().map(|(_, it)| it.needs.len())));
    while let Some(task) = open.pop() {
        if optional.insert(task) {
            for &next in plan.graph.successors(task).iter().filter(|&&next| next != RUN) {
                others[next as usize] -= 1;
                let (Task { when, needs, .. }, others) = (plan.task(next), others[next as usize]);
                open.extend(when.follows_skips(needs.len() - others, needs.len()).then_some(next));
            }
        }
    }
    optional
}

/// Whether a task may be skipped because its needs are.
pub(super) fn is_skipped_with_needs(plan: &Plan, optional: &Tasks, task: u32) -> bool {
    let needs = plan.graph.needs(task);
    plan.task(task)
        .when
        .follows_skips(needs.iter().filter(|need| optional.contains(need)).count(), needs.len())
}

/// The tasks whose results are read to decide whether a restricted task is waited for at all, or for which items.
pub(super) fn deciding(plan: &Plan, restricted: &Tasks) -> Tasks {
    let (optional, mut read) = (optional(plan), Tasks::new());
    let skipped_together = reach(restricted.iter().copied(), |task| {
        if is_skipped_with_needs(plan, &optional, task) { plan.graph.needs(task) } else { &[] }
    });
    for task in skipped_together.into_iter().map(|task| plan.task(task)) {
        read.extend(task.condition.iter().flat_map(|condition| condition.reads()));
        read.extend(task.needs.iter().filter(|_| task.when == When::Failure));
    }
    read.extend(restricted.iter().flat_map(|&task| &plan.task(task).for_each).flat_map(|it| it.reads()));
    read
}

/// How a task would count as a success without running.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Passing {
    Skip,
    Mark,
    MarkWithOutputs,
}

pub(crate) fn check_passing(plan: &Plan, restricted: &Tasks, tasks: &[u32], how: Passing) -> Result<()> {
    if restricted.is_empty() {
        return Ok(());
    }
    let deciding = deciding(plan, restricted);
    let feeding = with_ancestors(plan, deciding.iter().copied());
    for &number in tasks {
        let task = owner(plan, number);
        let why = match (restricted.contains(&task), &plan.task(task).body) {
            (true, Body::Approval(_)) => "it is a restricted approval, which only its approvers can pass",
            (true, _) => {
                "it stands for a workflow with a restricted approval, which only its approvers can pass"
            }
            // A bare mark says that the work was done by hand, and what decides still runs.
            _ if deciding.contains(&task) || how != Passing::Mark && feeding.contains(&task) => {
                "its result decides whether a restricted approval is asked for"
            }
            _ => continue,
        };
        let verb = match how {
            Passing::Skip => "skipped",
            Passing::MarkWithOutputs if !restricted.contains(&task) && !deciding.contains(&task) => {
                "marked with outputs"
            }
            _ => "marked",
        };
        return Err(Error::Forbidden(format!("task {:?} cannot be {verb}: {why}", plan.name(number))));
    }
    Ok(())
}

/// A halt cancels a task that a failure before it would have kept from running, and a mark would then free what follows.
pub(crate) fn check_marking_cancelled(
    plan: &Plan,
    restricted: &Tasks,
    states: &[TaskState],
    number: u32,
) -> Result<()> {
    let ancestors = with_ancestors(plan, plan.graph.needs(owner(plan, number)).iter().copied());
    match restricted
        .intersection(&ancestors)
        .find(|&&task| matches!(states[task as usize], Failed | UpstreamFailed))
    {
        None => Ok(()),
        Some(&task) => Err(Error::Forbidden(format!(
            "task {:?} cannot be marked: it follows {:?}, which has not been approved",
            plan.name(number),
            plan.name(task)
        ))),
    }
}
