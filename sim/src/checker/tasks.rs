//! Whether a change to a task's record is one that its workflow allows.

use porpoise_engine::MAX_LOSSES;
use porpoise_schema::record::{Halt, Outcome, Pause, Task};
use porpoise_schema::{AttemptId, SessionId, TaskState, workflow::When};

use super::Checker;
use super::mirror::{TaskId, attempts_of, label};
use crate::violation::{CheckResult, Violation};

impl Checker {
    /// Returns the attempt that the change claims, if any.
    pub(super) fn check_task(
        &mut self,
        id: TaskId,
        before: &Task,
        after: &Task,
    ) -> Result<Option<AttemptId>, Violation> {
        let ((run, task), mut was, is) = (id, before.state(), after.state());
        ensure!(self.store.runs.contains_key(&run), Agreement, "{run}/t{task} has no run");
        let is_amended = self.amended.contains(&id);
        if is_amended || was.has_ended() && before != after {
            if !is_amended {
                self.check_reset(id, before)?;
            }
            if is != TaskState::Succeeded {
                self.history.marked.remove(&id);
                self.history.kept.remove(&id);
            }
            self.history.ended_in.remove(&id);
            was = TaskState::Pending;
        }
        ensure!(
            was == TaskState::Pending || is != TaskState::Pending,
            Edges,
            "{run}/t{task} is pending again"
        );
        let attempt_id = |task: &Task| {
            task.attempt.as_ref().map(|attempt| AttemptId { run, task: id.1, number: attempt.number })
        };
        let (earlier, latest) = (attempt_id(before), attempt_id(after));
        if let Some((latest, attempt)) = latest.zip(after.attempt.as_ref()) {
            self.check_result(latest, attempt)?;
        }
        if was == TaskState::Pending && is != TaskState::Pending {
            self.check_decision(id, is)?;
        }
        ensure!(
            is != TaskState::Cancelled || self.is_halted(id),
            Halts,
            "{run}/t{task} is cancelled unasked"
        );
        self.check_items(id)?;
        if self.workflow(run).items(task).is_none() && !self.history.marked.contains(&id) {
            self.check_retries(id, after)?;
        }

        // Nothing but a claim writes the record of a running task.
        let claim = latest.zip(after.attempt.as_ref()).filter(|_| is == TaskState::Running);
        if let Some((claimed, attempt)) = claim {
            let session = SessionId::try_from(attempt.session.as_slice()).expect("a claim names its session");
            let is_first = self.claims.insert(claimed, session).is_none();
            ensure!(is_first, OneClaim, "{} is claimed twice", label(claimed));
            let is_drained = self.store.drains.values().any(|name| *name == attempt.worker);
            ensure!(!is_drained, Halts, "{} is claimed for a drained worker", label(claimed));
            ensure!(!self.is_halted(id), Halts, "{} is claimed for a halted run", label(claimed));
            let is_free =
                self.store.runs[&run].pause() == Pause::None || self.workflow(run).handler(task).is_some();
            ensure!(is_free, Halts, "{} is claimed for a paused run", label(claimed));
        }
        // A dependent's record changes while its attempt goes on.
        if let Some(earlier) = earlier.filter(|_| !after.is_awaiting() || earlier != latest) {
            ensure!(self.results.contains_key(&earlier), OneClaim, "{} is dropped unended", label(earlier));
        }
        Ok(claim.map(|(claimed, _)| claimed))
    }

    pub(super) fn is_halted(&self, id: TaskId) -> bool {
        match self.store.runs[&id.0].halt() {
            Halt::None => false,
            halt if self.workflow(id.0).handler(id.1).is_some() => halt == Halt::Cancel,
            Halt::Stop => matches!(self.spec(id).when, When::Success | When::Finished | When::AllSucceeded),
            Halt::Timeout | Halt::Cancel => true,
        }
    }

    pub(super) fn check_decision(&self, id: TaskId, is: TaskState) -> CheckResult {
        use TaskState::{Cancelled, Failed, Skipped, UpstreamFailed};
        let ((run, task), spec) = (id, self.spec(id));
        let needs: Vec<_> = spec.needs.iter().map(|&need| self.store.state((run, need))).collect();
        ensure!(needs.iter().all(|need| need.has_ended()), Edges, "{run}/t{task} is {is} after {needs:?}");
        let passed_over = match spec.when {
            When::Success | When::AllSucceeded
                if needs.contains(&Failed) || needs.contains(&UpstreamFailed) =>
            {
                Some(UpstreamFailed)
            }
            When::Finished if needs.contains(&UpstreamFailed) => Some(UpstreamFailed),
            When::Success | When::Finished
                if !needs.is_empty() && needs.iter().all(|&need| need == Skipped) =>
            {
                Some(Skipped)
            }
            When::AllSucceeded if needs.contains(&Skipped) => Some(Skipped),
            When::Failure if !needs.contains(&Failed) => Some(Skipped),
            _ => None,
        };
        let is_right = is == Cancelled || passed_over == matches!(is, Skipped | UpstreamFailed).then_some(is);
        ensure!(is_right, Edges, "{run}/t{task}, with when {:?}, is {is} after {needs:?}", spec.when);
        Ok(())
    }

    fn check_retries(&self, id: TaskId, record: &Task) -> CheckResult {
        let ((run, task), spec, is) = (id, self.spec(id), record.state());
        let results =
            self.results.range(attempts_of(id)).filter(|(attempt, _)| attempt.number > record.earlier);
        let count = |outcome| results.clone().filter(|(_, end)| end.outcome() == outcome).count() as u32;
        let (failures, losses) = (count(Outcome::Failed), count(Outcome::Lost));
        let is_spent = failures > spec.retries
            || count(Outcome::Unrunnable) > 0
            || spec.wait.is_some() && count(Outcome::Cancelled) > 0
            || spec.at_most_once && losses > 0
            || losses + count(Outcome::NoRoom) >= MAX_LOSSES;
        let is_right = match is {
            TaskState::Failed => is_spent || failures > 0 && self.is_halted(id),
            TaskState::Cancelled => true,
            _ => !is_spent,
        };
        ensure!(is_right, Retries, "{run}/t{task} is {is} after {failures} failures and {losses} losses");
        let successes = count(Outcome::Succeeded);
        let is_earned = successes == u32::from(is == TaskState::Succeeded);
        ensure!(is_earned, OwnResult, "{run}/t{task} is {is} with {successes} successes");
        let is_skipped = count(Outcome::Skipped) == 0 || is == TaskState::Skipped;
        ensure!(is_skipped, OwnResult, "{run}/t{task} is {is} after it skipped itself");
        Ok(())
    }
}
