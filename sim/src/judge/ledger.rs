//! What attempts really did, and whether the store says the same.

use std::ops::RangeInclusive;

use porpoise_proto::Outcome as Did;
use porpoise_schema::{
    AttemptId, SessionId, TaskState,
    record::{Attempt, Outcome},
    workflow::When,
};

use super::{Judge, Verdict, mirror::TaskId};
use crate::scenario::Climate;

/// An attempt that has started.
#[derive(Default)]
pub(super) struct Entry {
    /// `None` while it is alive.
    pub did: Option<Did>,
    frozen: bool,
}

/// Names an attempt. Each puts its own in its report, so a result cannot pass for another's.
pub(crate) fn stamp(id: AttemptId) -> String {
    format!("{}/t{}#{}", id.run, id.task, id.number)
}

pub(super) fn attempts_of((run, task): TaskId) -> RangeInclusive<AttemptId> {
    AttemptId { run, task, number: 0 }..=AttemptId { run, task, number: u32::MAX }
}

impl Judge {
    pub fn handle_start(&mut self, id: AttemptId, session: SessionId) -> Verdict {
        let name = || stamp(id);
        ensure!(!self.ledger.contains_key(&id), OneStart, "{} starts twice", name());
        ensure!(self.claims.get(&id) == Some(&session), OneClaim, "{} starts without its claim", name());
        ensure!(!self.results.contains_key(&id), OneStart, "{} starts after its result", name());
        let step = self.flow(id.run).step(id.task);
        // Nothing fences an attempt that may not repeat, so whoever retries its run answers for it.
        let earlier = if step.at_most_once { self.store.tasks[&(id.run, id.task)].earlier } else { 0 };
        for (&other, entry) in
            self.ledger.range(attempts_of((id.run, id.task))).filter(|(it, _)| it.number > earlier)
        {
            let is_harmless = entry.did.is_some() || entry.frozen;
            ensure!(is_harmless, NoOverlap, "{} starts while attempt {} is alive", name(), other.number);
            let may_follow = !step.at_most_once || entry.did == Some(Did::Failed);
            ensure!(may_follow, AtMostOnce, "{} follows one that did not fail by itself", name());
        }
        for &need in step.needs.iter().filter(|_| step.when == When::Success) {
            let is_met =
                self.store.state((id.run, need)) == TaskState::Skipped || self.has_succeeded((id.run, need));
            ensure!(is_met, Edges, "{} starts before t{need} has succeeded", name());
        }
        self.ledger.insert(id, Entry::default());
        Ok(())
    }

    /// By the ledger, for all that runs on a worker.
    fn has_succeeded(&self, id @ (run, task): TaskId) -> bool {
        match self.flow(run).items(task) {
            Some(mut items) => items.all(|item| self.has_succeeded((run, item))),
            None if self.spec(id).wait.is_some() => self.store.state(id) == TaskState::Succeeded,
            None => self.ledger.range(attempts_of(id)).any(|(_, entry)| entry.did == Some(Did::Succeeded)),
        }
    }

    pub fn handle_end(&mut self, id: AttemptId, did: Did) {
        self.ledger.entry(id).and_modify(|entry| entry.did = Some(did));
    }

    pub fn handle_frozen(&mut self, id: AttemptId, frozen: bool) {
        self.ledger.entry(id).and_modify(|entry| entry.frozen = frozen);
    }

    pub(super) fn check_result(&mut self, id: AttemptId, attempt: &Attempt) -> Verdict {
        let Some(end) = &attempt.end else { return Ok(()) };
        let (name, outcome) = (stamp(id), end.outcome());
        if let Some(first) = self.results.get(&id) {
            ensure!(first == end, OwnResult, "{name} has two results: {first:?} and {end:?}");
            return Ok(());
        }
        self.results.insert(id, end.clone());
        if self.spec((id.run, id.task)).wait.is_some() {
            return self.check_wait(id, attempt, end);
        }
        let did = self.ledger.get(&id).map(|entry| entry.did);
        let is_own = |said| did == Some(Some(said)) && end.reason == name;
        let is_true = match outcome {
            Outcome::Succeeded => is_own(Did::Succeeded),
            Outcome::Failed => is_own(Did::Failed),
            Outcome::Cancelled => is_own(Did::Cancelled) || did.is_none(),
            Outcome::Returned => did.is_none(),
            Outcome::NoRoom => did.is_none() && end.reason == name,
            Outcome::Lost => is_own(Did::Interrupted) || !self.is_attached(&attempt.session),
            Outcome::Unrunnable => false,
        };
        let did = match did {
            None => "has not started".into(),
            Some(None) => "is alive".into(),
            Some(Some(did)) => format!("ended as {did:?}"),
        };
        ensure!(is_true, OwnResult, "{name} {did}, and is recorded as {outcome:?}: {}", end.reason);
        let is_fair = outcome != Outcome::Lost || self.scenario.climate != Climate::Mild;
        ensure!(is_fair, Leases, "{name} is lost to an outage shorter than half a lease");
        Ok(())
    }

    fn is_attached(&self, session: &[u8]) -> bool {
        self.store.workers.iter().any(|(id, worker)| id.0 == session && !worker.ended)
    }
}
