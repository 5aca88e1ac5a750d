//! The order of claims.

use porpoise_schema::{AttemptId, Project};
use porpoise_store::Landed;

use super::Checker;
use super::mirror::{Change, label};
use crate::violation::CheckResult;

impl Checker {
    /// No claim may pass over a task of its project that its transaction could see and its worker could run.
    pub(super) fn check_claim_order(
        &self,
        claimed: &[AttemptId],
        changes: &[Change],
        landed: &Landed,
    ) -> CheckResult {
        // A claim that meets a halted or paused task dequeues it, and what that frees is queued after
        // the claims.
        let queued_first = !changes.iter().any(Change::is_dequeue);
        let was_seen =
            |queued: u64| queued <= landed.read_version || queued_first && queued == landed.version;

        for &id in claimed {
            let spec = self.workflow(id.run).spec(id.task);
            let worker = self.store.workers.get(&self.claims[&id]);
            let serves = |group: &str, task_type: &str| {
                worker.is_some_and(|worker| {
                    worker.groups.iter().any(|it| it == group)
                        && worker.task_types.iter().any(|it| it == task_type)
                })
            };
            ensure!(serves(spec.group, spec.task_type), OneClaim, "{} goes to the wrong worker", label(id));

            let (taken, project) = (self.rank(id), self.store.runs[&id.run].project());
            for (ready, &queued) in &self.store.ready {
                let outranks = match self.scenario.gateways {
                    1 => ready.rank < taken,
                    _ => ready.rank.run_priority < taken.run_priority,
                };
                let (owner, group) = Project::split(&ready.queue.group);
                // One that asks for something else may have found no room.
                let had_room = [[0; 3], self.demand(taken)].contains(&self.demand(ready.rank));
                let is_able =
                    had_room && serves(group, self.spec((ready.rank.run, ready.rank.task)).task_type);
                let is_passed_over = outranks && owner == project && was_seen(queued) && is_able;
                ensure!(!is_passed_over, ClaimOrder, "{taken:?} is claimed before {ready:?}");
            }
        }
        Ok(())
    }
}
