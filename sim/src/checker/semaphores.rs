//! Semaphores: the pools and the concurrency limits.

use porpoise_schema::TaskState;
use porpoise_schema::keys::{self, Key};
use porpoise_schema::record::{Hold, JobKind, Stage};

use super::Checker;
use crate::{scenario::POOL, violation::CheckResult};

impl Checker {
    pub(super) fn check_semaphores(&self) -> CheckResult {
        for project in self.scenario.projects.all() {
            let tasks = self.store.tasks.iter().filter(|&(&id, task)| {
                !task.state().has_ended()
                    && self.spec(id).pooled
                    && self.workflow(id.0).items(id.1).is_none()
                    && self.store.runs[&id.0].project() == project
            });
            let holding = tasks
                .clone()
                .filter(|(_, task)| matches!(task.state(), TaskState::Queued | TaskState::Running));
            let (waiting, pool) =
                (tasks.filter(|(_, task)| task.hold() == Hold::Pool), project.qualify(POOL));
            self.check_semaphore(
                &pool,
                keys::pool(&pool),
                self.scenario.pool_limit,
                holding.count(),
                waiting.count(),
            )?;
        }
        for workflow in &self.scenario.workflows {
            let Some((limit, _)) = workflow.concurrency else { continue };
            let live = self
                .store
                .runs
                .values()
                .filter(|run| run.workflow == workflow.name && !run.state().has_ended());
            let holding = live.clone().filter(|run| run.stage() == Stage::Going).count();
            let waiting = live.filter(|run| run.stage() == Stage::InLine && run.verdict.is_none()).count();
            self.check_semaphore(
                &workflow.name,
                keys::concurrency_limit(&workflow.name, ""),
                limit,
                holding,
                waiting,
            )?;
        }
        Ok(())
    }

    fn check_semaphore(
        &self,
        name: &str,
        key: Key,
        limit: u32,
        holding: usize,
        waiting: usize,
    ) -> CheckResult {
        let stored =
            [keys::holders(&key), keys::wait_queue(&key)].map(|range| self.store.keys.range(range).count());
        let is_filling = self.store.timers.values().any(|timer| timer.job.kind() == JobKind::Admit);
        let is_right = holding == limit as usize || holding < limit as usize && (waiting == 0 || is_filling);
        ensure!(
            is_right && stored == [holding, waiting],
            Limits,
            "{name} has a limit of {limit}, {holding} holders and {waiting} waiting, and keys for {stored:?}"
        );
        Ok(())
    }
}
