//! Approvals that need several people.

use std::collections::BTreeSet;

use porpoise_schema::{TaskState, record::Task};

use super::{Checker, mirror::TaskId};
use crate::scenario::{APPROVERS, QUORUM};
use crate::violation::CheckResult;

impl Checker {
    pub fn has_quorum(&self, id: TaskId) -> bool {
        self.spec(id).has_quorum
    }

    pub(super) fn check_quorum(&self, id @ (run, task): TaskId, before: &Task, after: &Task) -> CheckResult {
        if !self.has_quorum(id) || after.attempt.is_none() {
            return Ok(());
        }
        let [earlier, ballot] = [before, after].map(|it| it.ballot.clone().unwrap_or_default());
        let names = &ballot.approvers;
        // A commit takes one answer, and an attempt begins with none.
        let is_same_attempt = before.attempt_number() == after.attempt_number();
        let most = if is_same_attempt { earlier.approvers.len() + 1 } else { 0 };
        ensure!(names.len() <= most, Waits, "{run}/t{task} has {names:?} after {:?}", earlier.approvers);
        let agreeing = APPROVERS.iter().filter(|(_, rate)| ballot.inputs == format!(r#"{{"rate":{rate}}}"#));
        let agreeing = BTreeSet::from_iter(agreeing.filter(|(name, _)| names.iter().any(|it| it == name)));
        ensure!(agreeing.len() == names.len(), Waits, "{run}/t{task} counts {names:?} for {}", ballot.inputs);
        let is_met = names.len() == QUORUM;
        let is = after.state();
        ensure!(is_met == (is == TaskState::Succeeded), Waits, "{run}/t{task} is {is} with {names:?}");
        Ok(())
    }
}
