//! The pool and the concurrency limits.

use porpoise_schema::{
    TaskState,
    keys::{self, Key},
    record::{Hold, JobKind, Stage},
};

use super::{Judge, Verdict};
use crate::flow::POOL;

impl Judge {
    pub(super) fn check_gates(&self) -> Verdict {
        let tasks = self.store.tasks.iter().filter(|&(&id, task)| {
            !task.state().has_ended() && self.spec(id).pooled && self.flow(id.0).items(id.1).is_none()
        });
        let holding =
            tasks.clone().filter(|(_, task)| matches!(task.state(), TaskState::Queued | TaskState::Running));
        let waiting = tasks.filter(|(_, task)| task.hold() == Hold::Pool);
        self.check_gate(POOL, keys::pool(POOL), self.scenario.pool_limit, holding.count(), waiting.count())?;
        for flow in &self.scenario.flows {
            let Some((limit, _)) = flow.concurrency else { continue };
            let live =
                self.store.runs.values().filter(|run| run.workflow == flow.name && !run.state().has_ended());
            let holding = live.clone().filter(|run| run.stage() == Stage::Going).count();
            let waiting = live.filter(|run| run.stage() == Stage::InLine && run.verdict.is_none()).count();
            self.check_gate(&flow.name, keys::concurrency_limit(&flow.name, ""), limit, holding, waiting)?;
        }
        Ok(())
    }

    fn check_gate(&self, name: &str, gate: Key, limit: u32, holding: usize, waiting: usize) -> Verdict {
        let stored =
            [keys::holders(&gate), keys::wait_queue(&gate)].map(|range| self.store.keys.range(range).count());
        let is_filling = self.store.timers.values().any(|timer| timer.job.kind() == JobKind::Admit);
        let is_right = holding == limit as usize || holding < limit as usize && (waiting == 0 || is_filling);
        ensure!(
            is_right && stored == [holding, waiting],
            Limits,
            "{name} has a limit of {limit}, {holding} holders and {waiting} in line, and keys for {stored:?}"
        );
        Ok(())
    }
}
