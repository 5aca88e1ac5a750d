//! The backfill.

use porpoise_schema::BackfillState;

use super::Checker;
use crate::{scenario::Backfill, violation::CheckResult};

impl Checker {
    pub(super) fn check_backfill(&self) -> CheckResult {
        let (Some(stored), Some(asked)) = (&self.store.backfill, &self.scenario.backfill) else {
            return Ok(());
        };
        let runs = Vec::from_iter(self.store.runs.values().filter(|run| run.trigger == "backfill"));
        let times = Vec::from_iter(runs.iter().map(|run| run.time));
        let is_in_order =
            times.is_sorted_by(|earlier, later| earlier < later) && times.len() == stored.started as usize;
        ensure!(is_in_order, Backfills, "it counts {} runs, and has made {times:?}", stored.started);
        let (live, state) = (runs.iter().filter(|run| !run.state().has_ended()).count(), stored.state());
        let is_right = match state {
            BackfillState::Running => live <= asked.limit as usize,
            BackfillState::Cancelled => live == 0 && asked.cancel_after.is_some(),
            BackfillState::Succeeded | BackfillState::Failed => {
                live == 0 && times.len() == Backfill::TIMES.len()
            }
        };
        ensure!(is_right, Backfills, "it is {state} with {live} of {} runs under way", times.len());
        Ok(())
    }
}
