//! Scheduled runs.

use porpoise_schema::workflow::Missed;

use super::Checker;
use crate::scenario::{EPOCH, INSTANTS};
use crate::violation::CheckResult;

impl Checker {
    /// Every instant before a schedule's next is accounted for once, and no other is.
    pub(super) fn check_instants(&self) -> CheckResult {
        for (name, schedule) in &self.store.schedules {
            let runs =
                self.store.runs.values().filter(|run| run.trigger == "schedule" && run.workflow == *name);
            let instants = INSTANTS.map(|seconds| EPOCH + seconds * 1_000_000).into_iter();
            let skipped = schedule
                .gaps
                .iter()
                .flat_map(|gap| instants.clone().filter(|it| (gap.first..=gap.last).contains(it)));
            let mut found: Vec<_> = runs.map(|run| run.time).chain(skipped).collect();
            found.sort_unstable();
            let passed: Vec<_> =
                instants.filter(|&instant| schedule.next.is_none_or(|next| instant < next)).collect();
            ensure!(found == passed, Instants, "{name} has passed {passed:?}, and accounts for {found:?}");
            let may_skip = self.scenario.workflow(name).missed != Some(Missed::All);
            ensure!(may_skip || schedule.gaps.is_empty(), Instants, "{name} has skipped {:?}", schedule.gaps);
        }
        Ok(())
    }
}
