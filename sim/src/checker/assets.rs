//! The updates of assets, and the runs that they start.

use porpoise_schema::{Project, RunId, TaskState, keys};
use serde_json::Value;

use super::{Checker, mirror::Change};
use crate::{scenario::Workflow, violation::CheckResult};

impl Checker {
    pub(super) fn check_assets(&mut self, changes: &[Change]) -> CheckResult {
        for change in changes {
            if let Change::Task(id @ (run, task), before, after) = change
                && after.state() == TaskState::Succeeded
                && before != after
                && self.spec(*id).produces
                && self.workflow(*run).item(*task).is_none()
            {
                *self.history.updates.entry(self.workflow(*run).asset().into()).or_default() += 1;
            }
        }
        for Workflow { name: asset, .. } in &self.scenario.workflows {
            let counted = self.store.counters.get(&keys::asset(asset)).map_or(0, |&it| it as u64);
            let made = self.history.updates.get(asset).copied().unwrap_or_default();
            ensure!(counted == made, Assets, "{asset} counts {counted} updates after {made} successes");
        }
        for change in changes {
            if let Change::Run(id, None, run) = change
                && run.trigger == "asset"
            {
                self.check_triggered(*id)?;
            }
        }
        Ok(())
    }

    fn pending(&self, workflow: &Workflow, asset: &String) -> u64 {
        let consumed = self.history.consumed.get(&(workflow.name.clone(), asset.clone()));
        self.history.updates.get(asset).unwrap_or(&0) - consumed.unwrap_or(&0)
    }

    /// It may leave to the next run those updates that its own commit has made.
    fn check_triggered(&mut self, id: RunId) -> CheckResult {
        let scenario = self.scenario.clone();
        let workflow = scenario.workflow(&self.store.runs[&id].workflow);
        let (needs_all, assets) = workflow.triggered_by.clone().unwrap_or_default();
        let given: Value =
            self.store.given.get(&id).and_then(|it| serde_json::from_slice(it).ok()).unwrap_or_default();
        let mut counts = Vec::new();
        for asset in assets {
            let (told, pending) = (&given["assets"][Project::plain(&asset)], self.pending(workflow, &asset));
            let (count, last) = (told["count"].as_u64().unwrap_or(u64::MAX), told["last"]["number"].as_u64());
            let consumed = self.history.consumed.entry((workflow.name.clone(), asset.clone())).or_default();
            let is_next = count <= pending && last == (count > 0).then(|| *consumed + count);
            ensure!(
                is_next,
                Assets,
                "run {id} is for {told} of {asset}, after {consumed} and with {pending} to come"
            );
            *consumed += count;
            counts.push(count);
        }
        let is_due = counts.iter().any(|&it| it > 0) && !(needs_all && counts.contains(&0));
        ensure!(is_due, Assets, "run {id} is started for {counts:?} updates");
        let last =
            self.history.triggered.insert(workflow.name.clone(), id).map(|last| &self.store.runs[&last]);
        let is_alone = last.is_none_or(|last| last.state().has_ended() || last.generation > 1);
        ensure!(is_alone, Assets, "run {id} is started while the last one for its assets goes on");
        self.history.events.push(if counts.iter().any(|&it| it > 1) {
            "updates folded"
        } else {
            "updates followed"
        });
        Ok(())
    }

    /// A workflow that has had no run for updates that call for one.
    pub(super) fn untriggered(&self) -> Option<&Workflow> {
        self.scenario.workflows.iter().find(|workflow| {
            workflow.triggered_by.as_ref().is_some_and(|(needs_all, assets)| {
                let mut updated = assets.iter().map(|asset| self.pending(workflow, asset) > 0);
                if *needs_all { updated.all(|it| it) } else { updated.any(|it| it) }
            })
        })
    }
}
