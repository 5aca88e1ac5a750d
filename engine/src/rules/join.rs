//! Joins: how a pending node follows its needs, and what becomes of a task once they have all ended.
//!
//! A node watches one of its needs, the first that it has not seen end. Any other need that ends reads
//! that and does nothing. The watched one moves the node past all that have ended. So no arrival is
//! missed, and each edge is read a bounded number of times.

use porpoise_schema::record::{self, Halt, Join, Run};
use porpoise_schema::{TaskState, workflow::When};

use super::run;
use crate::plan::{Plan, RUN};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    /// It runs, if its `if` agrees.
    Run,
    /// It is not enabled, and counts as a success for what follows.
    Pass(&'static str),
    End(TaskState, String),
}

/// `None` if the run is past joining.
pub(crate) fn of_run(run: &Run) -> Option<Join> {
    run.verdict.is_none().then(|| Join { ended: run.joined, ..Join::default() })
}

/// `None` if the task is past joining.
pub(crate) fn of_task(task: &record::Task) -> Option<Join> {
    (task.state() == TaskState::Pending).then(|| task.join.unwrap_or_default())
}

/// Whether the end of `need` moves the join of `node` on.
pub(crate) fn watches(plan: &Plan, node: u32, join: Join, need: u32) -> bool {
    need == RUN || plan.graph.needs_after(node, join.ended, 1) == [need]
}

pub(crate) fn is_complete(plan: &Plan, node: u32, join: Join) -> bool {
    join.ended as usize == plan.graph.needs(node).len()
}

/// Moves a join past the need that it watches if that has ended, and says whether it has.
pub(crate) fn pass(join: &mut Join, need: u32, record: &record::Task) -> bool {
    match record.state() {
        state if !state.has_ended() => return false,
        TaskState::Failed => join.failed = Some(need),
        TaskState::UpstreamFailed => join.upstream_failed = Some(need),
        TaskState::Skipped if !record.passed => join.skipped += 1,
        _ => {}
    }
    join.ended += 1;
    true
}

/// Everything but `if`, which needs other tasks' outputs.
pub(crate) fn decide(plan: &Plan, run: &record::Run, index: u32, join: Join) -> Decision {
    let task = plan.task(index);
    let name = |need| &plan.task(need).name;
    let upstream = match (join.failed, join.upstream_failed) {
        (Some(need), _) if task.when.stops_at_failure() => {
            Some(format!("it needs {}, which failed", name(need)))
        }
        (_, Some(need)) if task.when.stops_at_upstream_failure() => {
            Some(format!("it needs {}, whose upstream failed", name(need)))
        }
        _ => None,
    };
    // Under `on_failure: stop`, the failure is the better explanation for what is downstream of it.
    if let Some(reason) = upstream.filter(|_| run.halt() <= Halt::Stop) {
        return Decision::End(TaskState::UpstreamFailed, reason);
    }
    if let Some(reason) = run::stops(run, task) {
        return Decision::End(TaskState::Cancelled, reason.into());
    }
    match task.when {
        when if when.follows_skips(join.skipped as usize, join.ended as usize) => {
            let Join { skipped, ended, .. } = join;
            let some = || {
                format!("it runs only if all that it needs succeeded, and {skipped} of {ended} did not run")
            };
            Decision::End(
                TaskState::Skipped,
                if skipped < ended { some() } else { "all that it needs was skipped".into() },
            )
        }
        // Where only some tasks run, the failure that one is for may have been left out.
        When::Failure if join.failed.is_none() && run.only.is_empty() => {
            Decision::End(TaskState::Skipped, "it runs on failure, and nothing that it needs failed".into())
        }
        _ if !task.enabled => Decision::Pass("it is not enabled"),
        _ if run.skip.binary_search(&index).is_ok() => {
            Decision::Pass("the run was started with this task skipped")
        }
        _ if !run.only.is_empty() && run.only.binary_search(&index).is_err() && !is_mocked(run, index) => {
            Decision::Pass("the run was started for other tasks only")
        }
        _ => Decision::Run,
    }
}

pub(crate) fn is_mocked(run: &Run, task: u32) -> bool {
    run.mocked.binary_search(&task).is_ok()
}

/// Whether a task that is to run is a mock that only feeds those that were asked for. Its `if` and its `for_each` may read
/// what has not run.
pub(crate) fn only_feeds(run: &Run, task: u32) -> bool {
    !run.only.is_empty() && run.only.binary_search(&task).is_err()
}

#[cfg(test)]
mod tests {
    use porpoise_schema::TaskState::{Failed, Running, Skipped, Succeeded, UpstreamFailed};

    use super::*;

    fn plan(when: &str) -> Plan {
        let last = serde_json::json!({"noop": {}, "needs": ["a", "b"], "when": when});
        Plan::of(serde_json::json!({"tasks": {"a": {"noop": {}}, "b": {"noop": {}}, "c": last}}))
    }

    fn task(state: TaskState) -> record::Task {
        record::Task { state: state.into(), ..Default::default() }
    }

    #[test]
    fn a_join_watches_one_need_at_a_time_and_passes_only_those_that_have_ended() {
        let (plan, mut join) = (plan("success"), Join::default());
        assert_eq!([0, 1].map(|need| watches(&plan, 2, join, need)), [false, true]);
        assert!(!pass(&mut join, 1, &task(Running)) && join == Join::default());
        assert!(pass(&mut join, 1, &task(Succeeded)) && !is_complete(&plan, 2, join));
        assert_eq!([0, 1].map(|need| watches(&plan, 2, join, need)), [true, false]);
        assert!(pass(&mut join, 0, &task(Succeeded)) && is_complete(&plan, 2, join));
        assert_eq!(of_task(&task(Running)), None);
    }

    #[test]
    fn when_and_the_states_of_its_needs_decide_a_task() {
        for (when, needs, end) in [
            ("success", [Succeeded, Skipped], None),
            ("success", [Skipped, Skipped], Some(Skipped)),
            ("success", [Succeeded, Failed], Some(UpstreamFailed)),
            ("finished", [Succeeded, Failed], None),
            ("finished", [Succeeded, UpstreamFailed], Some(UpstreamFailed)),
            ("failure", [Succeeded, Succeeded], Some(Skipped)),
            ("always", [Failed, UpstreamFailed], None),
            ("all_succeeded", [Succeeded, Succeeded], None),
            ("all_succeeded", [Succeeded, Skipped], Some(Skipped)),
            ("all_succeeded", [Skipped, Failed], Some(UpstreamFailed)),
        ] {
            let mut join = Join::default();
            (0..).zip(needs).for_each(|(need, state)| assert!(pass(&mut join, need, &task(state))));
            match decide(&plan(when), &Run::default(), 2, join) {
                Decision::End(state, _) => assert_eq!(Some(state), end, "{when} {needs:?}"),
                other => assert_eq!((other, end), (Decision::Run, None), "{when} {needs:?}"),
            }
        }
    }
}
