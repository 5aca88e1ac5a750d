//! Dependents. All runs of a seed are in one period.

use porpoise_schema::record::{End, Outcome};
use porpoise_schema::{AttemptId, RunState, TaskState};

use super::Checker;
use super::mirror::{Change, TaskId, label};
use crate::{scenario::Wait, violation::CheckResult};

impl Checker {
    pub(super) fn record_upstream_events(&mut self, changes: &[Change]) {
        for change in changes {
            match change {
                Change::Run(_, _, run) if run.state().has_ended() => {
                    self.history.ends.insert(run.workflow.clone());
                    if run.state() == RunState::Succeeded {
                        self.history.successes.insert((run.workflow.clone(), None));
                    }
                }
                Change::Task((run, task), _, after) if after.state() == TaskState::Succeeded => {
                    self.history.successes.insert((self.store.runs[run].workflow.clone(), Some(*task)));
                }
                _ => {}
            }
        }
    }

    fn has_only_ended_runs(&self, workflow: &str) -> bool {
        self.history.ends.contains(workflow)
            && self.store.runs.values().all(|run| run.workflow != workflow || run.state().has_ended())
    }

    pub(super) fn check_dependent(&self, id: AttemptId, end: &End) -> CheckResult {
        let Some(Wait::Dependent { upstream, fails }) = &self.spec((id.run, id.task)).wait else {
            return Ok(());
        };
        let is_right = match end.outcome() {
            Outcome::Succeeded => self.history.successes.contains(upstream),
            Outcome::Failed => {
                end.reason.starts_with("timed out") || *fails && self.history.ends.contains(&upstream.0)
            }
            outcome => outcome == Outcome::Cancelled && self.is_halted((id.run, id.task)),
        };
        ensure!(is_right, Dependents, "{} waits for {upstream:?}, and ends as: {}", label(id), end.reason);
        Ok(())
    }

    /// For a dependent that waits. Only deferred work may keep an upstream event from it.
    pub(super) fn check_no_event_is_missed(&self, id @ (run, task): TaskId) -> CheckResult {
        let Some(Wait::Dependent { upstream, fails }) = &self.spec(id).wait else { return Ok(()) };
        let is_due =
            self.history.successes.contains(upstream) || *fails && self.has_only_ended_runs(&upstream.0);
        let is_deferred = self.store.timers.values().any(|timer| timer.due == 0);
        ensure!(!is_due || is_deferred, Dependents, "{run}/t{task} has missed an event of {upstream:?}");
        Ok(())
    }
}
