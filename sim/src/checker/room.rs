//! The processors, memory and GPUs of workers.

use std::collections::BTreeMap;

use porpoise_schema::{AttemptId, Project, SessionId, keys::Rank, resources::Resources};
use porpoise_store::Landed;

use super::{Checker, mirror::label};
use crate::violation::CheckResult;

type Parts = [u64; 3];

fn parts(amount: Resources) -> Parts {
    [amount.millicores, amount.memory, amount.gpus]
}

impl Checker {
    pub(super) fn demand(&self, rank: Rank) -> Parts {
        parts(self.spec((rank.run, rank.task)).resources)
    }

    pub(super) fn rank(&self, id: AttemptId) -> Rank {
        let (run_priority, task_priority) =
            (self.store.runs[&id.run].priority(), self.spec((id.run, id.task)).priority);
        Rank { run_priority, run: id.run, task_priority, task: id.task }
    }

    fn total(&self, session: SessionId) -> Parts {
        parts(self.store.workers[&session].resources.unwrap_or_default())
    }

    fn used(&self, session: SessionId) -> Parts {
        let held = self.store.held.iter().filter(|(holder, _)| *holder == session);
        [0, 1, 2].map(|part| held.clone().map(|&(_, attempt)| self.demand(self.rank(attempt))[part]).sum())
    }

    pub(super) fn check_room(&self) -> CheckResult {
        for (&session, lease) in &self.store.leases {
            let (used, total, counted) =
                (self.used(session), self.total(session), parts(lease.used.unwrap_or_default()));
            let is_right = used == counted && (0..3).all(|part| used[part] <= total[part]);
            ensure!(
                is_right,
                Room,
                "session {session} has given {used:?} of {total:?}, and counts {counted:?}"
            );
        }
        Ok(())
    }

    pub(super) fn reservations(&self) -> BTreeMap<SessionId, Resources> {
        self.store.leases.iter().filter_map(|(&session, lease)| Some((session, lease.reserved?))).collect()
    }

    /// A claim may take what a project's first task in want of room lacks only if room is being made elsewhere, or for
    /// another. This is for a commit of the only gateway that saw the store as it stood. `earlier` has what was reserved then.
    pub(super) fn check_starvation(
        &mut self,
        id: AttemptId,
        claims: &[AttemptId],
        earlier: &BTreeMap<SessionId, Resources>,
        landed: &Landed,
    ) -> CheckResult {
        let (session, taken, later) = (self.claims[&id], self.rank(id), self.reservations());
        let (worker, used, total) = (&self.store.workers[&session], self.used(session), self.total(session));
        let mut is_any = false;
        for project in &self.scenario.projects.all() {
            let waiting = self.store.ready.iter().filter(|(ready, _)| {
                let (spec, (owner, group)) =
                    (self.spec((ready.rank.run, ready.rank.task)), Project::split(&ready.queue.group));
                let could_hold = (0..3).all(|part| self.demand(ready.rank)[part] <= total[part]);
                owner == *project
                    && worker.serves(group, spec.task_type)
                    && could_hold
                    && !spec.resources.is_none()
            });
            let Some((first, &queued)) = waiting.min_by_key(|(ready, _)| ready.rank) else { continue };
            let (wanted, given) = (self.demand(first.rank), self.demand(taken));
            let is_in_its_way = (0..3).any(|part| given[part] > 0 && wanted[part] > total[part] - used[part]);
            let is_ahead = first.rank < taken || *project != self.store.runs[&id.run].project();
            let may_run = self.may_serve(worker, project) && self.settings(project).limit.is_none();
            if !is_in_its_way || !is_ahead || !may_run || wanted == given || queued > landed.read_version {
                continue;
            }
            let is_for_it = |amount: &Resources| parts(*amount) == wanted;
            let is_alone = claims.len() == 1;
            let has_another = later.iter().any(|(&other, amount)| other != session && is_for_it(amount));
            let is_betrayed = is_alone
                && !has_another
                && self.scenario.projects.all().len() == 1
                && earlier.get(&session).is_some_and(is_for_it);
            let is_forgotten = !has_another && !later.contains_key(&session) && is_alone;
            ensure!(
                !is_betrayed && !is_forgotten,
                Starvation,
                "{} takes the room that {first:?} waits for",
                label(id)
            );
            is_any = true;
        }
        self.history.events.extend(is_any.then_some("claims beside a reservation"));
        Ok(())
    }
}
