//! Approvals and child runs.

use porpoise_schema::record::{Attempt, End, Halt, Outcome, Run};
use porpoise_schema::{AttemptId, RunId, RunState, TaskState};

use super::Checker;
use super::mirror::{TaskId, attempts_of, label};
use crate::{scenario::Wait, violation::CheckResult};

impl Checker {
    /// Those that wait, each with the answer that it is to get.
    pub fn approvals(&self) -> Vec<(TaskId, bool)> {
        let waiting = self.store.tasks.iter().filter(|(_, task)| task.is_awaiting());
        let with_answer = |(&id, _)| match self.spec(id).wait {
            Some(Wait::Approval(approved)) => Some((id, approved)),
            _ => None,
        };
        waiting.filter_map(with_answer).collect()
    }

    pub fn handle_answered(&mut self, id @ (run, task): TaskId) -> CheckResult {
        let has_result = self.results.range(attempts_of(id)).next().is_some();
        ensure!(has_result, Acknowledged, "the approval {run}/t{task} is answered, and has no result");
        Ok(())
    }

    fn child_of(&self, attempt: &Attempt) -> Option<&Run> {
        self.store.runs.get(&RunId::try_from(attempt.child.as_deref()?).ok()?)
    }

    /// Whether it runs a group in which an approval was refused, or a task was lost that runs at most once.
    fn bars_retry(&self, attempt: &Attempt) -> bool {
        let Some(group) = attempt.child.as_deref().and_then(|id| RunId::try_from(id).ok()) else {
            return false;
        };
        let mut tasks = self.store.tasks.range((group, 0)..(group, u32::MAX));
        self.workflow(group).is_group
            && tasks.any(|(&id, task)| {
                let latest = task.attempt.as_ref().filter(|it| it.number > task.earlier);
                let outcome = latest.and_then(|it| it.end.as_ref()).map(|end| end.outcome());
                matches!(outcome, Some(Outcome::Unrunnable | Outcome::Cancelled))
                    && task.state() == TaskState::Failed
                    || outcome == Some(Outcome::Lost) && self.spec(id).at_most_once
            })
    }

    /// Whether what an attempt waits for can still come.
    pub(super) fn can_end(&self, attempt: &Attempt) -> bool {
        attempt.child.is_none() || self.child_of(attempt).is_some_and(|child| !child.state().has_ended())
    }

    pub(super) fn check_wait(&self, id: AttemptId, attempt: &Attempt, end: &End) -> CheckResult {
        let (spec, outcome) = (self.spec((id.run, id.task)), end.outcome());
        let child =
            self.child_of(attempt).filter(|child| child.parent == Some(id.to_token())).map(Run::state);
        let is_right = match (&spec.wait, outcome) {
            (Some(Wait::Approval(approved)), Outcome::Succeeded) => *approved,
            (Some(Wait::Approval(approved)), Outcome::Unrunnable) => !approved,
            (Some(Wait::Approval(_)), Outcome::Failed) => spec.timeout_ms.is_some(),
            (Some(Wait::Approval(_)), Outcome::Cancelled) => self.is_halted((id.run, id.task)),
            (Some(Wait::Dependent { .. }), _) => return self.check_dependent(id, end),
            (_, Outcome::Succeeded) => child == Some(RunState::Succeeded),
            (_, Outcome::Failed) => {
                matches!(child, Some(RunState::Failed | RunState::Skipped)) && !self.bars_retry(attempt)
            }
            (_, Outcome::Unrunnable) => child == Some(RunState::Failed) && self.bars_retry(attempt),
            (_, Outcome::Cancelled) => child == Some(RunState::Cancelled),
            _ => false,
        };
        ensure!(
            is_right,
            Waits,
            "{} waits for {:?}, whose run is {child:?}, and ends as {outcome:?}",
            label(id),
            spec.wait
        );
        Ok(())
    }

    /// Whether a run's parent has cause to halt it in this way.
    pub(super) fn is_halted_by_parent(&self, child: &Run) -> bool {
        let parent = child.parent.as_ref().and_then(|token| AttemptId::from_token(token).ok());
        parent.is_some_and(|AttemptId { run, task, .. }| match child.halt() {
            Halt::Timeout => self.spec((run, task)).timeout_ms.is_some(),
            halt => halt == Halt::Cancel && self.is_halted((run, task)),
        })
    }
}
