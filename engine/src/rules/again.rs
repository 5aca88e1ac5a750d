//! Which tasks of a run that has ended are decided again.

use porpoise_schema::{
    TaskState::{self, Cancelled, Failed, Pending, UpstreamFailed},
    record::Again,
};

use crate::{Plan, graph::RUN};

pub(crate) enum Aim<'a> {
    /// What has failed.
    Failed,
    From(&'a [u32]),
    /// What follows this task or item, which is being marked as succeeded.
    After(u32),
}

/// `states` has one for each task. What was cancelled or never reached is always among them, since a run that
/// kept it could not end in a true state. So is all that follows any of them.
pub(crate) fn select(
    plan: &Plan,
    states: &[TaskState],
    aim: &Aim,
    has_same_items: impl Fn(u32) -> bool,
) -> Again {
    let (mut open, owner) = match *aim {
        Aim::Failed => (Vec::new(), None),
        Aim::From(tasks) => (tasks.to_vec(), None),
        Aim::After(number) => match plan.item(number) {
            Some((owner, _)) => (Vec::new(), Some(owner)),
            None => (plan.graph.successors(number).to_vec(), None),
        },
    };
    let is_unfinished = |&(task, state): &(u32, &TaskState)| match (state, aim) {
        (_, &Aim::After(marked)) if marked == task => false,
        (Pending | Cancelled, _) | (Failed | UpstreamFailed, Aim::Failed) => true,
        _ => owner == Some(task),
    };
    let unfinished = Vec::from_iter((0..).zip(states).filter(is_unfinished).map(|(task, _)| task));
    open.extend(unfinished.iter().flat_map(|&task| plan.graph.successors(task)));

    let mut again = Again::default();
    while let Some(task) = open.pop() {
        if task != RUN && again.insert(task) {
            open.extend(plan.graph.successors(task));
        }
    }
    // Nothing before these runs again, so they will have the items that they had.
    for task in unfinished {
        if again.insert(task) && plan.task(task).for_each.is_some() && has_same_items(task) {
            again.partly.push(task);
        }
    }
    again
}
