//! Tasks with `for_each`.

use porpoise_schema::TaskState::{self, Cancelled, Failed, Pending, Skipped, Succeeded, UpstreamFailed};
use porpoise_schema::record::Stage;

use super::{Checker, mirror::TaskId};
use crate::{scenario::Items, violation::CheckResult};

impl Checker {
    /// For a change to such a task, or to one of its items.
    pub(super) fn check_items(&self, (run, number): TaskId) -> CheckResult {
        let workflow = self.workflow(run);
        let task = workflow.owner(number);
        let Some(Items { limit, .. }) = workflow.spec(task).items else { return Ok(()) };
        let Some(numbers) = workflow.items(task) else { return Ok(()) };
        if self.store.runs[&run].stage() == Stage::Resetting || self.history.marked.contains(&(run, task)) {
            return Ok(());
        }
        let is_kept = |&item: &u32| {
            (self.is_kept((run, item)) || self.history.kept.contains(&(run, item)))
                && self.store.state((run, item)) == Succeeded
        };
        let items: Vec<_> =
            numbers.filter(|item| !is_kept(item)).map(|item| self.store.state((run, item))).collect();
        let is_open = |state: &&TaskState| **state != Pending && !state.has_ended();
        let (state, open) = (self.store.state((run, task)), items.iter().filter(is_open).count() as u32);
        let is_right = match state {
            Pending | Skipped | UpstreamFailed => items.iter().all(|&item| item == Pending),
            Succeeded => items.iter().all(|&item| item == Succeeded),
            Failed => {
                open == 0
                    && items.contains(&Failed)
                    && (self.is_halted((run, task)) || !items.contains(&Pending))
            }
            Cancelled => open == 0 && !items.contains(&Failed),
            _ => open <= limit,
        };
        // One that has been retried waits behind those that had started.
        let in_order = items.is_sorted_by_key(|&item| item == Pending) || self.store.runs[&run].is_amended;
        ensure!(is_right && in_order, Items, "{run}/t{task}, limited to {limit}, is {state}: {items:?}");
        Ok(())
    }
}
