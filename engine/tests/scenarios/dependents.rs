//! Dependents, on a clock that starts on 2030-01-01.

use std::time::Duration;

use porpoise_engine::{Batch, Offer};
use porpoise_schema::{Actor, Project, RunId, RunState};
use porpoise_store::Faults;
use serde_json::{Value, json};

use crate::retention::{KEEP_NONE, tidy_after};
use crate::rig::{Rig, assert_mentions, failed, failing, succeeded};

const HOUR: Duration = Duration::from_secs(3600);

fn waiting(dependent: Value) -> Value {
    json!({"name": "w", "timezone": "Europe/Berlin", "tasks": {"wait": {"dependent": dependent, "timeout": "100d"}}})
}

async fn with_upstreams(seed: u64) -> (Rig, Offer) {
    let mut rig = Rig::seeded(seed).await;
    for name in ["u", "v"] {
        rig.apply(json!({"name": name, "tasks": {"a": {"noop": {}}, "b": {"needs": ["a"], "noop": {}}}}))
            .await;
    }
    let worker = rig.worker(1).await;
    (rig, worker)
}

/// Runs an upstream for a logical time, with these tasks failing.
async fn play(rig: &mut Rig, worker: &Offer, workflow: &str, time: &str, failures: &[&str]) -> RunId {
    let run = rig.start_of(workflow, json!({"time": format!("{time}:00:00Z")})).await;
    rig.drain(worker, failing(failures)).await;
    run
}

#[tokio::test]
async fn each_period_needs_a_success_by_logical_time_in_the_dependents_zone_and_in_any_order() {
    let (mut rig, worker) = with_upstreams(0).await;
    play(&mut rig, &worker, "u", "2029-12-28T23", &[]).await;
    let run =
        rig.run_of(waiting(json!({"workflow": "u", "window": {"each": "day", "from": -3, "to": -1}}))).await;
    assert_eq!(rig.reason(run, "wait").await, "waiting for u (2029-12-30, 2029-12-31)");
    play(&mut rig, &worker, "u", "2029-12-31T23", &[]).await;
    play(&mut rig, &worker, "u", "2029-12-31T12", &["b"]).await;
    assert_eq!(rig.reason(run, "wait").await, "waiting for u (2029-12-30, 2029-12-31 after a failure)");
    // An older run that ends after a newer one has failed.
    play(&mut rig, &worker, "u", "2029-12-31T02", &[]).await;
    let repaired = play(&mut rig, &worker, "u", "2029-12-30T22", &["a"]).await;
    rig.retry(repaired, json!({})).await.unwrap();
    let a = rig.turn(&worker, []).await;
    let (b, before) = (rig.turn(&worker, a.iter().map(succeeded)).await, rig.engine.store().stats());
    rig.turn(&worker, b.iter().map(succeeded)).await;
    assert_eq!(
        ((rig.engine.store().stats() - before).commits, rig.state(run).await),
        (1, RunState::Succeeded)
    );
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn a_named_task_counts_at_once_and_results_outlive_their_runs() {
    let (mut rig, worker) = with_upstreams(0).await;
    let run = rig.run_of(waiting(json!({"workflow": "u", "task": "a", "window": {"each": "month"}}))).await;
    assert_eq!(rig.reason(run, "wait").await, "waiting for task a of u (2030-01)");
    rig.start_of("u", json!({})).await;
    let a = rig.turn(&worker, []).await;
    let b = rig.turn(&worker, a.iter().map(succeeded)).await;
    assert_eq!(rig.state(run).await, RunState::Succeeded);
    rig.turn(&worker, b.iter().map(failed)).await;
    rig.engine.workflows.delete("u", &Actor::named("tester"), rig.now).await.unwrap();
    tidy_after(&mut rig, 24 * HOUR, KEEP_NONE).await;
    assert!(rig.engine.runs.list(&Project::default(), None, None, None, 9).await.unwrap().items.is_empty());
    let later = rig.start(json!({})).await;
    assert_eq!(rig.state(later).await, RunState::Succeeded);
}

#[tokio::test]
async fn if_failed_fails_only_once_no_run_of_the_period_is_under_way() {
    let (mut rig, worker) = with_upstreams(0).await;
    let run = rig.run_of(waiting(json!({"workflow": "u", "if_failed": "fail"}))).await;
    let (first, second) = (
        rig.start_of("u", json!({})).await,
        rig.start_of("u", json!({"time": "2030-01-01T09:00:00Z"})).await,
    );
    rig.cancel(first).await;
    assert_eq!(rig.state(run).await, RunState::Running);
    rig.drain(&worker, failed).await;
    assert_eq!(rig.reason(run, "wait").await, "every run has ended without a success of u (2030-01-01)");
    rig.retry(second, json!({})).await.unwrap();
    rig.retry(run, json!({})).await.unwrap();
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.state(run).await, RunState::Succeeded);
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn all_and_any_are_decided_as_soon_as_they_can_be() {
    let one = |workflow, task| json!({"workflow": workflow, "task": task, "if_failed": "fail"});
    for (u_fails, v_fails, between, end) in [
        (&[][..], &["a"][..], "succeeded", "succeeded"),
        (&["b"], &[], "running", "succeeded"),
        (&["b"], &["b"], "running", "failed"),
        (&["a"], &[], "failed", "failed"),
    ] {
        let (mut rig, worker) = with_upstreams(0).await;
        let run = rig
            .run_of(waiting(json!({"all": [one("u", "a"), {"any": [one("u", "b"), one("v", "b")]}]})))
            .await;
        let reason =
            "waiting for task a of u (2030-01-01) and [task b of u (2030-01-01) or task b of v (2030-01-01)]";
        assert_eq!(rig.reason(run, "wait").await, reason);
        play(&mut rig, &worker, "u", "2030-01-01T01", u_fails).await;
        assert_eq!(rig.run_states(&[run]).await, between);
        play(&mut rig, &worker, "v", "2030-01-01T01", v_fails).await;
        assert_eq!(rig.run_states(&[run]).await, end);
    }
}

#[tokio::test]
async fn an_upstream_that_does_not_exist_warns_says_so_and_ends_in_a_timeout_or_a_mark() {
    let (mut rig, _) = with_upstreams(0).await;
    let applied =
        rig.apply(waiting(json!({"all": [{"workflow": "absent"}, {"workflow": "u", "task": "z"}]}))).await;
    let (runs, warnings) =
        ([rig.start(json!({})).await, rig.start(json!({})).await], applied.workflow.warnings.join("\n"));
    for cause in ["there is no workflow \"absent\"", "workflow \"u\" has no task \"z\""] {
        assert_mentions(&warnings, cause);
        assert_mentions(rig.reason(runs[0], "wait").await, cause);
    }
    rig.mark(runs[1], "wait", json!({})).await.unwrap();
    rig.pass(2400 * HOUR).await;
    assert_mentions(
        rig.reason(runs[0], "wait").await,
        "timed out after 100d, waiting for absent (2030-01-01)",
    );
    assert_eq!(rig.run_states(&runs).await, "failed succeeded");
    let waiters = porpoise_schema::keys::waiters(porpoise_schema::keys::Topic::end("absent"));
    assert!(!crate::retention::all_keys(&rig).await.iter().any(|key| waiters.contains(key)));
}

#[tokio::test]
async fn a_workflow_that_depends_on_itself_passes_only_before_its_first_run() {
    let mut rig = Rig::new().await;
    let mut file = waiting(json!({"workflow": "w", "window": "yesterday"}));
    file["tasks"]["work"] = json!({"needs": ["wait"], "noop": {}});
    rig.apply(file).await;
    let mut starts = Vec::new();
    for day in [1, 2, 4] {
        starts.push(rig.prepared(json!({"time": format!("2029-12-0{day}T12:00:00Z")}), None).await);
    }
    let runs = Vec::from_iter(starts.iter().map(|start| start.id));
    rig.engine.scheduler.dispatch(&Batch { starts, ..Batch::default() }, rig.now).await.unwrap();
    assert_eq!(rig.reason(runs[1], "wait").await, "waiting for w (2029-12-01)");
    let worker = rig.worker(1).await;
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.run_states(&runs).await, "succeeded succeeded running");
}

#[tokio::test(start_paused = true)]
async fn no_waiter_misses_an_upstream_that_ends_as_its_wait_begins() {
    for seed in 0..30 {
        let (mut rig, worker) = with_upstreams(seed).await;
        rig.apply(waiting(json!({"workflow": "u"}))).await;
        let mut starts = Vec::new();
        for _ in 0..if seed == 0 { 1500 } else { 100 } {
            starts.push(rig.prepared(json!({}), None).await);
        }
        let racing = starts.split_off(starts.len() - 3);
        rig.engine.scheduler.dispatch(&Batch { starts, ..Batch::default() }, rig.now).await.unwrap();
        rig.settle().await;
        rig.start_of("u", json!({})).await;
        let a = rig.turn(&worker, []).await;
        let b = rig.turn(&worker, a.iter().map(succeeded)).await;

        rig.memory.set_faults(Faults {
            latency: Duration::from_millis(4),
            unknown: 0.1,
            ..Faults::default()
        });
        let (other, batch) = (rig.other_engine().await, Batch { starts: racing, ..Batch::default() });
        let begins = async {
            tokio::time::sleep(Duration::from_millis(seed)).await;
            other.scheduler.dispatch(&batch, rig.now).await.unwrap()
        };
        tokio::join!(begins, rig.turn(&worker, b.iter().map(succeeded)));
        rig.memory.set_faults(Faults::default());
        rig.assert_at_rest().await;
        assert!(
            rig.engine
                .runs
                .list(&Project::default(), None, Some(RunState::Running), None, 1)
                .await
                .unwrap()
                .items
                .is_empty()
        );
    }
}

#[tokio::test]
async fn many_dependents_with_the_most_periods_begin_and_are_cancelled_within_the_stores_limits() {
    let (mut rig, _) = with_upstreams(0).await;
    let mut file = waiting(json!({"workflow": "u", "window": {"each": "hour", "from": -999, "to": 0}}));
    file["tasks"]["wait"]["for_each"] = "range(30)".into();
    let run = rig.run_of(file).await;
    rig.settle().await;
    assert_mentions(rig.reason(run, "wait[29]").await, "and 993 more");
    rig.cancel(run).await;
    assert_eq!(rig.state(run).await, RunState::Cancelled);
}
