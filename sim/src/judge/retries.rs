//! What a retry may change, and what it must.

use std::collections::BTreeSet;

use porpoise_schema::{
    RunId, TaskState,
    record::{Stage, Task},
    workflow::Occasion,
};

use super::{Change, Judge, Verdict, mirror::TaskId};

impl Judge {
    /// Whether the task has ended before its run's latest retry.
    pub(super) fn is_kept(&self, id: TaskId) -> bool {
        self.store.state(id).has_ended()
            && self.past.ended_in.get(&id).is_some_and(|&it| it < self.store.runs[&id.0].generation)
    }

    /// For a change to a task that had ended.
    pub(super) fn check_reset(&self, id @ (run, task): TaskId, before: &Task) -> Verdict {
        let (flow, again) = (self.flow(run), self.past.again.get(&run));
        let is_again = |task| again.is_some_and(|again| again.contains(&task));
        let is_meant = match (flow.handler(task), flow.item(task)) {
            (Some((occasion, _)), _) => *occasion != Occasion::Late,
            (_, Some((owner, _))) => {
                is_again(owner)
                    && (before.state() != TaskState::Succeeded
                        || flow.step(owner).needs.iter().copied().any(is_again))
            }
            _ => is_again(task),
        };
        let is_retried = self.past.ended_in[&id] < self.store.runs[&run].generation;
        ensure!(
            is_meant && is_retried,
            FinalIsFinal,
            "{run}/t{task} was {}, and is {}",
            before.state(),
            self.store.state(id)
        );
        Ok(())
    }

    /// After a commit's own checks.
    pub(super) fn note_endings(&mut self, changes: &[Change]) -> Verdict {
        for change in changes {
            if let Change::Task(id, _, task) = change
                && task.state().has_ended()
            {
                self.past.ended_in.insert(*id, self.store.runs[&id.0].generation);
            }
        }
        for change in changes {
            let Change::Run(id, _, run) = change else { continue };
            if run.state().has_ended() {
                let mut asked = self.past.again.get(id).into_iter().flatten();
                let left = asked.find(|&&task| self.is_kept((*id, task)) && run.stage() == Stage::Going);
                ensure!(left.is_none(), FinalIsFinal, "the retry of run {id} has left out t{left:?}");
                self.past.again.insert(*id, self.unfinished_and_after(*id));
            }
        }
        Ok(())
    }

    fn unfinished_and_after(&self, run: RunId) -> BTreeSet<u32> {
        let mut again = BTreeSet::new();
        for (step, task) in self.flow(run).steps.iter().zip(0..) {
            let is_done = matches!(self.store.state((run, task)), TaskState::Succeeded | TaskState::Skipped);
            if !is_done || step.needs.iter().any(|need| again.contains(need)) {
                again.insert(task);
            }
        }
        again
    }
}
