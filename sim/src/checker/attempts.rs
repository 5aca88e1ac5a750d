//! What attempts really did, and whether the store says the same.

use porpoise_proto::Outcome as Actual;
use porpoise_schema::record::{Attempt, Outcome};
use porpoise_schema::{AttemptId, SessionId, TaskState, workflow::When};

use super::Checker;
use super::mirror::{TaskId, attempts_of, label};
use crate::violation::CheckResult;

/// An attempt that has started.
#[derive(Default)]
pub(super) struct Observed {
    /// `None` while it is alive.
    pub outcome: Option<Actual>,
    frozen: bool,
}

impl Checker {
    pub fn handle_start(&mut self, id: AttemptId, session: SessionId) -> CheckResult {
        let name = || label(id);
        ensure!(!self.attempts.contains_key(&id), OneStart, "{} starts twice", name());
        ensure!(self.claims.get(&id) == Some(&session), OneClaim, "{} starts without its claim", name());
        ensure!(!self.results.contains_key(&id), OneStart, "{} starts after its result", name());
        let spec = self.spec((id.run, id.task));
        // No lease deadline stops an attempt that may not repeat, so a retry of its run may overlap it.
        let earlier = if spec.at_most_once { self.store.tasks[&(id.run, id.task)].earlier } else { 0 };
        let started = self.attempts.range(attempts_of((id.run, id.task)));
        for (&other, entry) in started.filter(|(it, _)| it.number > earlier) {
            let is_harmless = entry.outcome.is_some() || entry.frozen;
            ensure!(is_harmless, NoOverlap, "{} starts while attempt {} is alive", name(), other.number);
            let may_follow = !spec.at_most_once || entry.outcome == Some(Actual::Failed);
            ensure!(may_follow, AtMostOnce, "{} follows one that did not fail by itself", name());
        }
        for &need in spec.needs.iter().filter(|_| matches!(spec.when, When::Success | When::AllSucceeded)) {
            let is_met =
                self.store.state((id.run, need)) == TaskState::Skipped || self.has_succeeded((id.run, need));
            ensure!(is_met, Edges, "{} starts before t{need} has succeeded", name());
        }
        self.attempts.insert(id, Observed::default());
        Ok(())
    }

    /// For a task that runs on a worker, this goes by what its attempts did, and not by the store.
    fn has_succeeded(&self, id @ (run, task): TaskId) -> bool {
        match self.workflow(run).items(task) {
            _ if self.history.marked.contains(&id) => true,
            Some(mut items) => items.all(|item| self.has_succeeded((run, item))),
            None if self.spec(id).wait.is_some() => self.store.state(id) == TaskState::Succeeded,
            None => self.attempts.range(attempts_of(id)).any(|(_, it)| it.outcome == Some(Actual::Succeeded)),
        }
    }

    pub fn handle_end(&mut self, id: AttemptId, outcome: Actual) {
        self.attempts.entry(id).and_modify(|entry| entry.outcome = Some(outcome));
    }

    pub fn handle_frozen(&mut self, id: AttemptId, frozen: bool) {
        self.attempts.entry(id).and_modify(|entry| entry.frozen = frozen);
    }

    pub(super) fn check_result(&mut self, id: AttemptId, attempt: &Attempt) -> CheckResult {
        let Some(end) = &attempt.end else { return Ok(()) };
        let (name, outcome) = (label(id), end.outcome());
        if let Some(first) = self.results.get(&id) {
            ensure!(first == end, OwnResult, "{name} has two results: {first:?} and {end:?}");
            return Ok(());
        }
        self.results.insert(id, end.clone());
        if self.spec((id.run, id.task)).wait.is_some() {
            let is_withdrawn = self.amended.contains(&(id.run, id.task)) && attempt.child.is_none();
            return if is_withdrawn { Ok(()) } else { self.check_wait(id, attempt, end) };
        }
        let actual = self.attempts.get(&id).map(|entry| entry.outcome);
        let is_own = |reported| {
            actual == Some(Some(reported))
                && end.reason.trim_end_matches(" while its worker was drained") == name
        };
        let skips = self.spec((id.run, id.task)).skips();
        let is_right = match outcome {
            Outcome::Succeeded => is_own(Actual::Succeeded),
            Outcome::Failed => is_own(Actual::Failed) && !skips,
            Outcome::Skipped => actual == Some(Some(Actual::Failed)) && skips,
            Outcome::Cancelled => is_own(Actual::Cancelled) || actual.is_none(),
            Outcome::Returned => actual.is_none(),
            Outcome::NoRoom => actual.is_none() && end.reason == name,
            Outcome::Lost => is_own(Actual::Interrupted) || !self.is_attached(&attempt.session),
            Outcome::Unrunnable => false,
        };
        let actual = match actual {
            None => "has not started".into(),
            Some(None) => "is alive".into(),
            Some(Some(actual)) => format!("ended as {actual:?}"),
        };
        ensure!(is_right, OwnResult, "{name} {actual}, and is recorded as {outcome:?}: {}", end.reason);
        let is_allowed = outcome != Outcome::Lost || !self.scenario.is_mild;
        ensure!(is_allowed, Leases, "{name} is lost to an outage shorter than half a lease");
        Ok(())
    }

    fn is_attached(&self, session: &[u8]) -> bool {
        self.store.workers.iter().any(|(id, worker)| id.0 == session && !worker.ended)
    }
}
