//! What a retry or a mark is aimed at, and what it may take back in a run that goes on.

use std::collections::BTreeSet;

use porpoise_schema::record::{Action, Halt};
use porpoise_schema::{RunId, TaskState};

use super::{Checker, mirror::Change};
use crate::violation::CheckResult;

impl Checker {
    /// The tasks and items that have failed, each with its name.
    pub fn failures(&self, run: RunId) -> Vec<(u32, String)> {
        let failed = self
            .store
            .tasks
            .range((run, 0)..(run, u32::MAX))
            .filter(|(_, it)| it.state() == TaskState::Failed);
        let tasks =
            failed.map(|(&(_, task), _)| task).filter(|&task| self.workflow(run).handler(task).is_none());
        tasks.map(|task| (task, self.workflow(run).name_of(task))).collect()
    }

    /// Before a commit's other checks, which go by what this notes.
    pub(super) fn check_actions(&mut self, changes: &[Change]) -> CheckResult {
        self.amended.clear();
        for change in changes {
            let Change::Action(run, action) = change else { continue };
            if !matches!(&*action.action, "retry" | "mark") {
                continue;
            }
            let (run, named) = (*run, self.named(*run, action));
            let marked = named.filter(|_| action.action == "mark");
            let was = |checker: &Self, task| checker.state_before(changes, (run, task));
            let is_reopened =
                changes.iter().any(|it| matches!(it, Change::Run(id, Some(before), _) if *id == run && before.state().has_ended()));
            if is_reopened {
                let set = self.retry_set(run, named, marked.is_some(), |task| was(self, task));
                self.history.retry_sets.insert(run, set);
            } else if named.is_none_or(|task| match was(self, task) {
                // A retry of a task that goes on is for its items that have failed.
                TaskState::Running => marked.is_none(),
                state => state == TaskState::Failed,
            }) {
                let failed = self.numbers(run).filter(|&task| was(self, task) == TaskState::Failed).collect();
                self.check_amendment(run, failed, named, marked.is_some(), changes)?;
            }
            if let Some(task) = marked {
                self.history.marked.insert((run, task));
                self.history.kept.insert((run, task));
                self.amended.insert((run, task));
            }
        }
        Ok(())
    }

    /// Of its tasks and their items.
    fn numbers(&self, run: RunId) -> impl Iterator<Item = u32> {
        let (workflow, tasks) = (self.workflow(run), 0..self.workflow(run).tasks.len() as u32);
        tasks.clone().chain(tasks.filter_map(|task| workflow.items(task)).flatten())
    }

    fn named(&self, run: RunId, action: &Action) -> Option<u32> {
        let name = action.task.as_deref().or_else(|| action.detail.as_deref()?.split(',').next());
        self.numbers(run).find(|&task| Some(&*self.workflow(run).name_of(task)) == name)
    }

    fn check_amendment(
        &mut self,
        run: RunId,
        mut chosen: BTreeSet<u32>,
        named: Option<u32>,
        is_mark: bool,
        changes: &[Change],
    ) -> CheckResult {
        let workflow = self.workflow(run);
        chosen.retain(|&task| {
            let owner = workflow.owner(task);
            let is_meant =
                named.is_none_or(|it| it == task || workflow.owner(it) == task || it == owner && !is_mark);
            is_meant && (owner == task || !self.history.marked.contains(&(run, owner)))
        });
        let after = workflow.after(&chosen);
        let is_changed =
            |task| changes.iter().any(|it| matches!(it, Change::Task(id, ..) if *id == (run, task)));
        let left = chosen.iter().find(|&&task| !is_changed(task));
        ensure!(
            !chosen.is_empty() && left.is_none(),
            Amendments,
            "of {chosen:?} in run {run}, t{left:?} is left"
        );
        let is_free = changes.iter().any(
            |it| matches!(it, Change::Run(id, Some(before), _) if *id == run && before.halt() == Halt::None),
        );
        ensure!(
            is_free,
            Amendments,
            "run {run} is amended while it is halted, or without a write of its record"
        );

        let reached =
            self.numbers(run).filter(|&task| chosen.contains(&task) || after.contains(&workflow.owner(task)));
        let reached = BTreeSet::from_iter(reached.map(|task| (run, task)));
        let succeeded = self
            .numbers(run)
            .map(|task| (run, task))
            .filter(|&id| self.store.state(id) == TaskState::Succeeded);
        let (succeeded, has_items) =
            (Vec::from_iter(succeeded), chosen.iter().any(|&it| workflow.item(it).is_some()));
        self.history.kept.extend(succeeded);
        self.history.events.push(if is_mark { "amendments by a mark" } else { "amendments by a retry" });
        self.history.events.extend(has_items.then_some("amendments of items"));
        for change in changes {
            if let Change::Task(id, before, _) = change
                && reached.contains(id)
                && after.contains(&id.1)
            {
                ensure!(
                    before.state() != TaskState::Running,
                    Amendments,
                    "{run}/t{} is taken back while it runs",
                    id.1
                );
                self.history.events.push(match before.state() {
                    TaskState::Pending => "amendments of joins",
                    state if state.has_ended() => "amendments of ended tasks",
                    _ => "amendments of waiting tasks",
                });
            }
        }
        self.amended.extend(reached);
        Ok(())
    }
}
