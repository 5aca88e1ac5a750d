//! Which tasks of a run that has ended are decided again.

use porpoise_schema::TaskState::{self, Cancelled, Failed, Pending, UpstreamFailed};
use porpoise_schema::{record::RetrySet, workflow::Occasion};

use crate::plan::{Plan, RUN};

pub(crate) enum RetryScope<'a> {
    /// What has failed.
    Failed,
    From(&'a [u32]),
    /// These, which have failed or were cancelled. Ascending.
    Tasks(&'a [u32]),
    /// What follows this task or item, which is being marked as succeeded.
    After(u32),
}

/// `states` has one for each task. What was cancelled or never reached is always among them, since a run that
/// kept it could not end in a true state. So is all that follows any of them.
pub(crate) fn select(
    plan: &Plan,
    states: &[TaskState],
    scope: &RetryScope,
    has_same_items: impl Fn(u32) -> bool,
) -> RetrySet {
    let (mut open, owner) = match *scope {
        RetryScope::Failed | RetryScope::Tasks(_) => (Vec::new(), None),
        RetryScope::From(tasks) => (tasks.to_vec(), None),
        RetryScope::After(number) => match plan.item(number) {
            Some((owner, _)) => (Vec::new(), Some(owner)),
            None => (plan.graph.successors(number).to_vec(), None),
        },
    };
    let is_unfinished = |&(task, state): &(u32, &TaskState)| match (state, scope) {
        (_, &RetryScope::After(marked)) if marked == task => false,
        (Pending | Cancelled, _) | (Failed | UpstreamFailed, RetryScope::Failed) => true,
        (_, RetryScope::Tasks(named)) => named.binary_search(&task).is_ok(),
        _ => owner == Some(task),
    };
    let unfinished = Vec::from_iter((0..).zip(states).filter(is_unfinished).map(|(task, _)| task));
    open.extend(unfinished.iter().flat_map(|&task| plan.graph.successors(task)));

    let mut retry_set = RetrySet::default();
    while let Some(task) = open.pop() {
        if task != RUN && retry_set.insert(task) {
            open.extend(plan.graph.successors(task));
        }
    }
    // Nothing before these runs again, so they will have the items and the groups that they had.
    for task in unfinished {
        let has_parts = plan.task(task).for_each.is_some() || plan.task(task).body.runs_a_part();
        if retry_set.insert(task) && has_parts && has_same_items(task) {
            retry_set.partly.push(task);
        }
    }
    retry_set
}

/// Whether a retry makes a task, an item or a handler in this state pending again.
pub(crate) fn resets(plan: &Plan, retry_set: &RetrySet, task: u32, state: TaskState) -> bool {
    match (plan.task(task).handles, plan.item(task)) {
        _ if state == Pending => false,
        (Some(occasion), _) => occasion != Occasion::Late,
        (_, Some((owner, _))) => {
            retry_set.has(owner)
                && (state != TaskState::Succeeded || retry_set.partly.binary_search(&owner).is_err())
        }
        _ => retry_set.has(task),
    }
}
