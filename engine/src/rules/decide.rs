//! What becomes of a task once all that it needs have ended.

use porpoise_schema::{
    TaskState,
    record::{self, Halt, Join},
    workflow::When,
};

use super::stops;
use crate::Plan;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    /// It runs, if its `if` agrees.
    Run,
    /// It is not enabled, and counts as a success for what follows.
    Pass(&'static str),
    End(TaskState, String),
}

/// Adds a need that has ended to what a join has seen.
pub(crate) fn count_need(join: &mut Join, need: u32, record: &record::Task) {
    join.ended += 1;
    match record.state() {
        TaskState::Failed => join.failed = Some(need),
        TaskState::UpstreamFailed => join.upstream_failed = Some(need),
        TaskState::Skipped if !record.passed => join.skipped += 1,
        _ => {}
    }
}

/// Everything but `if`, which needs other tasks' outputs.
pub(crate) fn decide(plan: &Plan, run: &record::Run, index: u32, join: Join) -> Decision {
    let task = plan.task(index);
    let name = |need| &plan.task(need).name;
    let upstream = match (task.when, join.failed, join.upstream_failed) {
        (When::Success, Some(need), _) => Some(format!("it needs {}, which failed", name(need))),
        (When::Success | When::Finished, _, Some(need)) => {
            Some(format!("it needs {}, whose upstream failed", name(need)))
        }
        _ => None,
    };
    // Under `on_failure: stop`, the failure is the better explanation for what is downstream of it.
    if let Some(reason) = upstream.filter(|_| run.halt() <= Halt::Stop) {
        return Decision::End(TaskState::UpstreamFailed, reason);
    }
    if let Some(reason) = stops(run, task) {
        return Decision::End(TaskState::Cancelled, reason.into());
    }
    match task.when {
        When::Success | When::Finished if join.ended > 0 && join.skipped == join.ended => {
            Decision::End(TaskState::Skipped, "all that it needs was skipped".into())
        }
        When::Failure if join.failed.is_none() => {
            Decision::End(TaskState::Skipped, "it runs on failure, and nothing that it needs failed".into())
        }
        _ if !task.enabled => Decision::Pass("it is not enabled"),
        _ if run.skip.binary_search(&index).is_ok() => {
            Decision::Pass("the run was started with this task skipped")
        }
        _ => Decision::Run,
    }
}
