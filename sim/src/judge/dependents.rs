//! Dependents. All runs of a seed are in one period.

use porpoise_schema::{
    AttemptId, RunState, TaskState,
    record::{End, Outcome},
};

use super::{Change, Judge, Verdict, mirror::TaskId, stamp};
use crate::flow::Wait;

impl Judge {
    pub(super) fn note_results(&mut self, changes: &[Change]) {
        for change in changes {
            match change {
                Change::Run(_, _, run) if run.state().has_ended() => {
                    self.past.ends.insert(run.workflow.clone());
                    self.past
                        .successes
                        .extend((run.state() == RunState::Succeeded).then(|| (run.workflow.clone(), None)));
                }
                Change::Task((run, task), _, after) if after.state() == TaskState::Succeeded => {
                    self.past.successes.insert((self.store.runs[run].workflow.clone(), Some(*task)));
                }
                _ => {}
            }
        }
    }

    fn has_only_ended_runs(&self, flow: &str) -> bool {
        self.past.ends.contains(flow)
            && self.store.runs.values().all(|run| run.workflow != flow || run.state().has_ended())
    }

    pub(super) fn check_dependent(&self, id: AttemptId, end: &End) -> Verdict {
        let Some(Wait::Dependent { upstream, fails }) = &self.spec((id.run, id.task)).wait else {
            return Ok(());
        };
        let is_true = match end.outcome() {
            Outcome::Succeeded => self.past.successes.contains(upstream),
            Outcome::Failed => {
                end.reason.starts_with("timed out") || *fails && self.past.ends.contains(&upstream.0)
            }
            outcome => outcome == Outcome::Cancelled && self.is_halted((id.run, id.task)),
        };
        ensure!(is_true, Dependents, "{} waits for {upstream:?}, and ends as: {}", stamp(id), end.reason);
        Ok(())
    }

    /// For one that waits. Only work that is left over may stand between it and its news.
    pub(super) fn check_is_not_forgotten(&self, id @ (run, task): TaskId) -> Verdict {
        let Some(Wait::Dependent { upstream, fails }) = &self.spec(id).wait else { return Ok(()) };
        let is_due =
            self.past.successes.contains(upstream) || *fails && self.has_only_ended_runs(&upstream.0);
        let is_left_over = self.store.timers.values().any(|timer| timer.due == 0);
        ensure!(!is_due || is_left_over, Dependents, "{run}/t{task} has missed its news of {upstream:?}");
        Ok(())
    }
}
