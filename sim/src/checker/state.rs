//! The state that workflows keep between runs.

use porpoise_schema::record::{Run, Stage};
use porpoise_schema::{RunId, RunState, keys};
use serde_json::Value;

use super::{Checker, mirror::Change};
use crate::violation::CheckResult;

/// A state holds the id of the run that has saved it.
fn saver(json: &[u8]) -> Option<RunId> {
    serde_json::from_slice::<Value>(json).ok()?["run"].as_str()?.parse().ok()
}

impl Checker {
    pub(super) fn check_state(&mut self, changes: &[Change]) -> CheckResult {
        let scenario = self.scenario.clone();
        for workflow in scenario.workflows.iter().filter(|it| it.has_state) {
            let changed = changes.iter().filter_map(|change| match change {
                Change::Run(id, before, run) if run.workflow == workflow.name => {
                    Some((*id, before.as_deref(), run))
                }
                _ => None,
            });
            let has_succeeded = |run: &Run| run.state() == RunState::Succeeded;
            let succeeded =
                changed.clone().filter(|(_, before, run)| has_succeeded(run) && *before != Some(run));
            let (backfilled, others): (Vec<_>, Vec<_>) =
                succeeded.partition(|(.., run)| run.backfill.is_some());
            let before = self.history.saved.get(&workflow.name).copied();
            let time = |id: &RunId| self.store.runs[id].time;
            let newer = Vec::from_iter(
                others.iter().map(|it| it.0).filter(|id| Some(time(id)) >= before.as_ref().map(time)),
            );
            let stored = self.store.states.get(&keys::state(&workflow.name)).and_then(|it| saver(&it.json));
            let is_right = match newer.iter().map(time).max() {
                Some(newest) => stored.is_some_and(|id| newer.contains(&id) && time(&id) == newest),
                None => stored == before,
            };
            ensure!(
                is_right,
                State,
                "the state of {} was of {before:?}, and after {newer:?} is of {stored:?}",
                workflow.name
            );

            // With one run at a time, each must see what the one before it has saved.
            let is_begun = |run: &Run| run.stage() == Stage::Going && run.generation == 1;
            for (id, _, run) in
                changed.filter(|(_, before, run)| is_begun(run) && !before.is_some_and(is_begun))
            {
                let seen = saver(&run.saved);
                let is_latest = seen == before || seen.is_some_and(|it| newer.contains(&it));
                ensure!(
                    is_latest || workflow.concurrency.is_none(),
                    State,
                    "run {id} begins with the state of {seen:?}"
                );
            }
            self.history.saved.extend(stored.map(|id| (workflow.name.clone(), id)));
            let events = [
                (newer.len(), "states saved"),
                (others.len() - newer.len(), "states kept from older runs"),
                (backfilled.len(), "states kept from backfills"),
            ];
            self.history
                .events
                .extend(events.into_iter().filter(|(count, _)| *count > 0).map(|(_, name)| name));
        }
        Ok(())
    }
}
