//! Retrying or marking a failed task while its run goes on: what that reaches, and when it cannot be done.

use std::collections::BTreeSet;

use porpoise_schema::record::{Halt, Run, Stage, Task};
use porpoise_schema::{TaskState, record::Items};

use super::{restrictions::owner, run, task};
use crate::plan::{Plan, RUN};

/// The most failures of a run, and the most tasks and items after them, that one commit deals with.
pub const MAX_AMENDED: usize = 10_000;
/// The most items of one task that wait to run again.
pub(crate) const MAX_RETRIED_ITEMS: usize = 5_000;

/// The tasks and items that have failed, with their records.
pub(crate) type Failures = std::collections::BTreeMap<u32, Task>;

/// Why nothing of a run that has not ended can be amended now.
pub(crate) fn refusal(run: &Run) -> Option<&'static str> {
    Some(match run.stage() {
        _ if run.verdict.is_some() => "only its handlers are left: retry it once it has ended",
        _ if run.halt() != Halt::None => "it is stopping its tasks: retry it once it has ended",
        Stage::InLine => "it is waiting for its turn",
        Stage::Resetting => "a retry of it is being prepared",
        Stage::Going => return None,
    })
}

/// The failures that are meant by naming these, or all for none. A task with `for_each` means its items too, and an item
/// means its task if that has failed by it. The error is one that is named and has not failed.
pub(crate) fn chosen(plan: &Plan, failures: &Failures, named: &[u32]) -> Result<BTreeSet<u32>, u32> {
    let mut chosen = BTreeSet::from_iter(failures.keys().copied().filter(|_| named.is_empty()));
    for &task in named {
        let own =
            Vec::from_iter(failures.keys().copied().filter(|&it| it == task || owner(plan, it) == task));
        if own.is_empty() {
            return Err(task);
        }
        chosen.extend(own.into_iter().chain(Some(owner(plan, task)).filter(|it| failures.contains_key(it))));
    }
    Ok(chosen)
}

/// A walk from tasks that have failed through all that has been decided after them.
#[derive(Default)]
pub(crate) struct Reach {
    /// These become pending.
    pub decided: BTreeSet<u32>,
    /// These are pending, or the run itself, and may have counted one of the others.
    pub joins: BTreeSet<u32>,
}

impl Reach {
    /// Those after `tasks` that the walk has not met.
    pub fn next(&mut self, plan: &Plan, tasks: &[u32]) -> Vec<u32> {
        let mut next =
            BTreeSet::from_iter(tasks.iter().flat_map(|&task| plan.graph.successors(task)).copied());
        self.joins.extend(next.take(&RUN));
        next.into_iter().filter(|it| !self.decided.contains(it) && !self.joins.contains(it)).collect()
    }

    /// Returns whether the walk goes on from this task, or `None` if the task is at work, and so cannot be taken back.
    pub fn meet(&mut self, number: u32, record: &Task) -> Option<bool> {
        let is_decided = record.state() != TaskState::Pending;
        if is_decided { &mut self.decided } else { &mut self.joins }.insert(number);
        (!task::is_at_work(record)).then_some(is_decided)
    }

    pub fn len(&self) -> usize {
        self.decided.len() + self.joins.len()
    }
}

/// Takes back the count of an item that has failed. `first_failed` is the first among the others.
pub(crate) fn uncount(items: &mut Items, first_failed: Option<u32>) {
    (items.ended, items.failed, items.first_failed) = (items.ended - 1, items.failed - 1, first_failed);
}

/// The reason of a run in which these failures stand. It keeps the one that it has, if it can.
pub(crate) fn reason(plan: &Plan, run: &Run, standing: &Failures) -> Option<String> {
    let mut counting = standing.iter().filter(|(task, _)| !plan.task(**task).allow_failure);
    if counting.clone().any(|(task, _)| run::blames(run, &plan.name(*task))) {
        return run.reason.clone();
    }
    counting.next().map(|(task, record)| run::failure_reason(&plan.name(*task), &record.reason))
}
