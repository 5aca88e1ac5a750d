//! What a retry may change, and what it must.

use std::collections::BTreeSet;

use porpoise_schema::record::{Stage, Task};
use porpoise_schema::{RunId, TaskState, workflow::Occasion};

use super::Checker;
use super::mirror::{Change, TaskId};
use crate::violation::CheckResult;

impl Checker {
    /// Whether the task has ended before its run was last reopened.
    pub(super) fn is_kept(&self, id: TaskId) -> bool {
        self.store.state(id).has_ended()
            && self.history.ended_in.get(&id).is_some_and(|&it| it < self.store.runs[&id.0].generation)
    }

    /// For a change to a task that had ended.
    pub(super) fn check_reset(&self, id @ (run, task): TaskId, before: &Task) -> CheckResult {
        let (workflow, set) = (self.workflow(run), self.history.retry_sets.get(&run));
        let is_in_set = |task| set.is_some_and(|set| set.contains(&task));
        let is_allowed = match (workflow.handler(task), workflow.item(task)) {
            (Some((occasion, _)), _) => *occasion != Occasion::Late,
            (_, Some((owner, _))) => {
                let is_new = |&need: &u32| is_in_set(need) || self.history.marked.contains(&(run, need));
                is_in_set(owner)
                    && (before.state() != TaskState::Succeeded
                        || workflow.spec(owner).needs.iter().any(is_new))
            }
            _ => is_in_set(task),
        };
        let is_retried = self.history.ended_in[&id] < self.store.runs[&run].generation;
        let (was, is) = (before.state(), self.store.state(id));
        ensure!(is_allowed && is_retried, FinalIsFinal, "{run}/t{task} was {was}, and is {is}");
        Ok(())
    }

    /// The next attempt of a group's task retries the run of its last.
    pub(super) fn note_resumed_groups(&mut self, changes: &[Change]) {
        for change in changes {
            if let Change::Run(id, Some(before), run) = change
                && run.is_group()
                && run.generation > before.generation
            {
                let set = self.retry_set(*id, None, false, |task| self.state_before(changes, (*id, task)));
                self.history.retry_sets.insert(*id, set);
                self.history.events.push("groups resumed");
            }
        }
    }

    pub(super) fn state_before(&self, changes: &[Change], task: TaskId) -> TaskState {
        let before = changes.iter().find_map(|it| match it {
            Change::Task(id, before, _) if *id == task => Some(before.state()),
            _ => None,
        });
        before.unwrap_or(self.store.state(task))
    }

    /// After a commit's own checks.
    pub(super) fn record_endings(&mut self, changes: &[Change]) -> CheckResult {
        for change in changes {
            if let Change::Task(id, _, task) = change
                && task.state().has_ended()
            {
                self.history.ended_in.insert(*id, self.store.runs[&id.0].generation);
            }
        }
        for change in changes {
            let Change::Run(id, _, run) = change else { continue };
            if run.state().has_ended() {
                let mut expected = self.history.retry_sets.get(id).into_iter().flatten();
                let left = expected.find(|&&task| self.is_kept((*id, task)) && run.stage() == Stage::Going);
                ensure!(left.is_none(), FinalIsFinal, "the retry of run {id} has left out t{left:?}");
            }
        }
        Ok(())
    }

    /// The tasks that had not run to their end, those that are aimed at, and all that follow them.
    pub(super) fn retry_set(
        &self,
        run: RunId,
        named: Option<u32>,
        is_mark: bool,
        was: impl Fn(u32) -> TaskState,
    ) -> BTreeSet<u32> {
        use TaskState::{Cancelled, Failed, Pending, UpstreamFailed};
        let workflow = self.workflow(run);
        let is_aimed_at = |task| {
            named.map_or(matches!(was(task), Failed | UpstreamFailed), |it| workflow.owner(it) == task)
        };
        let tasks = 0..workflow.tasks.len() as u32;
        let mut set = BTreeSet::from_iter(
            tasks.filter(|&task| is_aimed_at(task) || matches!(was(task), Pending | Cancelled)),
        );
        set.extend(workflow.after(&set));
        set.retain(|&task| !is_mark || named != Some(task));
        set
    }
}
