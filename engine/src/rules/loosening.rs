//! Whether another version of a workflow asks for less than the [restricted tasks](super::restrictions) of a run.
//!
//! Where two plans are compared, both number their tasks alike.

use porpoise_schema::TaskState::{self, Failed, Succeeded, UpstreamFailed};
use porpoise_schema::record::RetrySet;
use porpoise_schema::workflow::{Body, Task, When};

use super::restrictions::{
    MAX_RESTRICTIONS, Tasks, approvals, deciding, is_skipped_with_needs, optional, reach, with_ancestors,
    with_descendants,
};
use crate::plan::{Plan, RUN};

/// Says how `new` asks for less than `old`. `unanswered` are the restricted tasks that have asked and not been
/// approved. It walks the graph once for each restricted task.
pub(crate) fn find(old: &Plan, new: &Plan, restricted: &Tasks, unanswered: &Tasks) -> Option<String> {
    if restricted.is_empty() {
        return None;
    }
    if restricted.len() > MAX_RESTRICTIONS {
        return Some(too_many());
    }
    if let Some(&task) = restricted.iter().find(|&&task| !is_kept(old.task(task), new.task(task))) {
        return Some(format!("it drops or loosens {:?}, which needs a restricted approval", old.name(task)));
    }
    if let Some((task, before)) = restricted.iter().find_map(|&task| Some((freed(old, new, task)?, task))) {
        return Some(format!("{:?} no longer waits for {:?} as it did", old.name(task), old.name(before)));
    }
    let task = newly_skippable(old, new, restricted).or_else(|| changed_decider(old, new, unanswered))?;
    Some(format!("it changes {:?}, which decides whether a restricted approval is asked for", new.name(task)))
}

/// The same for the version that a child run would have, where an earlier one had `old`.
pub(crate) fn find_in_child(old: &Plan, latest: &Plan, asked: &Tasks) -> Option<String> {
    let new = match latest.workflow.numbered_as(&old.workflow) {
        Ok(workflow) => Plan::new(latest.project.clone(), workflow, latest.files.clone()),
        Err(why) => return Some(why),
    };
    find(old, &new, &(&approvals(old) | asked), asked)
}

pub(crate) fn too_many() -> String {
    format!("the run is at the limit of {MAX_RESTRICTIONS} restricted approvals that can be compared")
}

fn is_kept(old: &Task, new: &Task) -> bool {
    let asks_as_much = match (&old.body, &new.body) {
        (Body::Approval(old), Body::Approval(new)) => new.is_as_strict_as(old),
        (old, new) => old == new,
    };
    asks_as_much && new.enabled && new.for_each == old.for_each && (old.allow_failure || !new.allow_failure)
}

/// The tasks that end as `upstream_failed` if `failed` fail.
fn blocked(plan: &Plan, failed: impl IntoIterator<Item = u32>) -> Tasks {
    let after = |task| plan.graph.successors(task).iter().copied().filter(|&next| next != RUN);
    let first = failed.into_iter().flat_map(after).filter(|&next| plan.task(next).when.stops_at_failure());
    let (mut open, mut blocked) = (Vec::from_iter(first), Tasks::new());
    while let Some(task) = open.pop() {
        if blocked.insert(task) {
            open.extend(after(task).filter(|&it| plan.task(it).when.stops_at_upstream_failure()));
        }
    }
    blocked
}

/// A task that followed `restricted`, and could run in `new` where it could not in `old`.
fn freed(old: &Plan, new: &Plan, restricted: u32) -> Option<u32> {
    let [was_blocked, is_blocked] = [old, new].map(|plan| blocked(plan, [restricted]));
    let [followed, follows] = [old, new].map(|plan| with_descendants(plan, [restricted]));
    followed.into_iter().filter(|task| *task != restricted && !is_blocked.contains(task)).find(|task| {
        was_blocked.contains(task) || !follows.contains(task) || old.task(*task).when != new.task(*task).when
    })
}

/// A task through which `new` could skip a restricted one where `old` would not.
fn newly_skippable(old: &Plan, new: &Plan, restricted: &Tasks) -> Option<u32> {
    let (was_optional, is_optional) = (optional(old), optional(new));
    let goes_with_needs = |task| is_skipped_with_needs(new, &is_optional, task);
    // A need that has been added can only keep a task from being skipped, unless that takes all to succeed.
    let needs = |task| if goes_with_needs(task) { old.graph.needs(task) } else { &[] };
    reach(restricted.iter().copied(), needs).into_iter().find(|&task| {
        let (before, after) = (old.task(task), new.task(task));
        let has_all_needs = before.needs.iter().all(|need| after.needs.binary_search(need).is_ok());
        after.condition.is_some() && (&after.condition, after.enabled) != (&before.condition, before.enabled)
            || after.when == When::Failure && !(before.when == When::Failure && has_all_needs)
            || goes_with_needs(task)
                && after.when == When::AllSucceeded
                && (before.when, &before.needs) != (after.when, &after.needs)
            || goes_with_needs(task) && !(is_skipped_with_needs(old, &was_optional, task) && has_all_needs)
    })
}

/// A task that does something else in `new`, and could so take back the question that `unanswered` have asked.
fn changed_decider(old: &Plan, new: &Plan, unanswered: &Tasks) -> Option<u32> {
    let has_same_files = old.files == new.files;
    let has_same_scope =
        old.workflow.has_params_of(&new.workflow) && old.workflow.timezone == new.workflow.timezone;
    with_ancestors(new, deciding(new, unanswered)).into_iter().find(|&at| {
        let task = new.task(at);
        old.workflow.tasks.get(at as usize) != Some(task)
            || !has_same_scope
            || !has_same_files && task.body.script().is_some()
    })
}

/// The tasks that `new` puts behind a restricted one that has failed, and that have an outcome from before.
pub(crate) fn outdated(new: &Plan, restricted: &Tasks, states: &[TaskState]) -> Vec<u32> {
    let failed =
        restricted.iter().copied().filter(|&it| matches!(states[it as usize], Failed | UpstreamFailed));
    blocked(new, failed).into_iter().filter(|&task| states[task as usize] != UpstreamFailed).collect()
}

/// An approval whose answers a retry would keep, for all of it or for some items, though `new` asks for more.
pub(crate) fn tightened(old: &Plan, new: &Plan, states: &[TaskState], retry_set: &RetrySet) -> Option<u32> {
    approvals(old).into_iter().find(|&task| {
        let state = states[task as usize];
        let has_answers = state == Succeeded || state == Failed && old.task(task).for_each.is_some();
        let asks_for_more = match (&old.task(task).body, &new.task(task).body) {
            (Body::Approval(old), Body::Approval(new)) => !old.is_as_strict_as(new),
            _ => false,
        };
        asks_for_more && (retry_set.partly.contains(&task) || has_answers && !retry_set.has(task))
    })
}
