use std::time::Duration;

use porpoise_engine::{Error, Report};
use porpoise_schema::record::{self, Outcome};
use porpoise_schema::{Actor, AttemptId, Project, RunId, RunState, TaskState, keys, workflow::Body};
use porpoise_store::Faults;
use prost::Message;
use serde_json::json;

use crate::rig::{Rig, ended, flow, name, names, succeeded};

const SECOND: Duration = Duration::from_secs(1);

/// A run with a task in each state, and the claim of the one that is running.
async fn in_every_state(
    rig: &mut Rig,
    timeout: Option<&str>,
) -> (RunId, porpoise_engine::Offer, porpoise_engine::Claim) {
    let worker = rig.worker(1).await;
    let mut source = flow([
        ("done", json!({})),
        ("running", json!({"retry": {"times": 3}})),
        ("queued", json!({})),
        ("waiting", json!({"delay": "1h"})),
        ("pending", json!({"needs": ["running", "waiting"], "when": "always"})),
    ]);
    timeout.into_iter().for_each(|timeout| source["timeout"] = timeout.into());
    let run = rig.run_of(source).await;
    let done = rig.turn(&worker, []).await;
    let running = rig.turn(&worker, done.iter().map(succeeded)).await.remove(0);
    assert_eq!(
        rig.summary(run).await,
        "done=succeeded pending=pending queued=queued running=running waiting=waiting"
    );
    (run, worker, running)
}

#[tokio::test]
async fn a_cancel_reaches_every_state_and_the_run_ends_when_its_attempt_has() {
    for (outcome, state) in [
        (Outcome::Cancelled, "cancelled"),
        (Outcome::Lost, "cancelled"),
        (Outcome::Returned, "cancelled"),
        (Outcome::Failed, "failed"),
        (Outcome::Succeeded, "succeeded"),
    ] {
        let mut rig = Rig::new().await;
        let (run, worker, running) = in_every_state(&mut rig, None).await;
        rig.engine.control.cancel(run, &Actor::named("tester"), rig.now).await.unwrap();
        rig.settle().await;
        let held = rig.engine.sessions.held(worker.session, worker.epoch).await.unwrap();
        assert_eq!(held, [(running.attempt, record::Held { cancelled: true, charge: None, demand: None })]);
        assert_eq!(rig.run(run).await.reason.unwrap(), "cancelled by tester; stopping its tasks");
        assert_eq!(rig.reason(run, "running").await, "stopping: the run was cancelled");

        assert!(rig.turn(&worker, [ended(&running, outcome)]).await.is_empty());
        assert_eq!(
            rig.summary(run).await,
            format!("done=succeeded pending=cancelled queued=cancelled running={state} waiting=cancelled")
        );
        assert_eq!(rig.run(run).await.state, RunState::Cancelled);
        assert_eq!(rig.engine.control.cancel(run, &Actor::named("tester"), rig.now).await, Ok(()));
        rig.assert_at_rest().await;
    }
}

#[tokio::test]
async fn nothing_is_claimed_between_a_cancel_and_its_sweep() {
    let mut rig = Rig::new().await;
    let run = rig.run_of(flow((0..3000).map(|n| (n, json!({}))))).await;
    rig.engine.control.cancel(run, &Actor::named("tester"), rig.now).await.unwrap();
    let worker = rig.worker(8).await;
    assert!(rig.turn(&worker, []).await.is_empty());
    rig.settle().await;
    assert_eq!(rig.run(run).await.state, RunState::Cancelled);
    assert!(rig.states(run).await.values().all(|&state| state == TaskState::Cancelled));
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn a_run_that_has_ended_cannot_be_cancelled_and_leaves_no_timeout() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let run = rig.run_of("{name: w, timeout: 1h, tasks: {a: {noop: {}}}}").await;
    rig.drain(&worker, succeeded).await;
    assert_eq!(
        rig.engine.control.cancel(run, &Actor::named("tester"), rig.now).await,
        Err(Error::Conflict(format!("run {run} has already succeeded")))
    );
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn a_run_s_timeout_stops_its_tasks_and_fails_it() {
    let mut rig = Rig::new().await;
    let (run, worker, running) = in_every_state(&mut rig, Some("10s")).await;
    assert_eq!(rig.pass(9 * SECOND).await, Some(SECOND));
    assert_eq!(rig.run(run).await.reason, None);
    rig.pass(SECOND).await;
    rig.turn(&worker, [ended(&running, Outcome::Cancelled)]).await;
    assert_eq!(
        rig.summary(run).await,
        "done=succeeded pending=cancelled queued=cancelled running=cancelled waiting=cancelled"
    );
    let run = rig.run(run).await;
    assert_eq!((run.state, run.reason.as_deref()), (RunState::Failed, Some("timed out after 10s")));
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn on_failure_stop_cancels_the_rest_and_spares_failure_and_always_tasks() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(2).await;
    let mut source = flow([
        ("bad", json!({})),
        ("beside", json!({})),
        ("later", json!({})),
        ("after", json!({"needs": ["bad"]})),
        ("alert", json!({"needs": ["bad"], "when": "failure"})),
        ("tidy", json!({"needs": ["beside", "later"], "when": "always"})),
    ]);
    source["on_failure"] = "stop".into();
    let run = rig.run_of(source).await;
    let first = rig.turn(&worker, []).await;
    assert!(
        rig.turn(&worker, [ended(&first[0], Outcome::Failed)])
            .await
            .iter()
            .all(|claim| name(claim) == "alert")
    );
    rig.settle().await;
    let mut reports = vec![];
    for (attempt, held) in rig.engine.sessions.held(worker.session, worker.epoch).await.unwrap() {
        reports.push(Report::bare(
            worker.session,
            attempt,
            if held.cancelled { Outcome::Cancelled } else { Outcome::Succeeded },
            String::new(),
        ));
    }
    let spared = rig.turn(&worker, reports).await;
    rig.turn(&worker, spared.iter().map(succeeded)).await;
    assert_eq!(
        rig.summary(run).await,
        "after=upstream_failed alert=succeeded bad=failed beside=cancelled later=cancelled tidy=succeeded"
    );
    assert_eq!(rig.run(run).await.state, RunState::Failed);
}

#[tokio::test]
async fn a_retry_is_never_early_holds_no_slot_and_keeps_each_attempt() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let run = rig
        .run_of(flow([
            ("flaky", json!({"retry": {"times": 2, "delay": "10s", "backoff": 2}})),
            ("sibling", json!({})),
        ]))
        .await;
    let first = rig.turn(&worker, []).await;
    let sibling = rig.turn(&worker, [ended(&first[0], Outcome::Failed)]).await;
    assert_eq!(names(&sibling), ["sibling"]);
    assert_eq!(
        rig.reason(run, "flaky").await,
        "attempt 1 failed: it said so; retry 1 of 2 at 2030-01-01T00:00:10.000Z"
    );
    assert!(rig.turn(&worker, sibling.iter().map(succeeded)).await.is_empty());

    for delay in [10 * SECOND, 20 * SECOND] {
        rig.pass(delay - Duration::from_micros(1)).await;
        assert!(rig.turn(&worker, []).await.is_empty());
        rig.pass(Duration::from_micros(1)).await;
        let again = rig.turn(&worker, []).await;
        rig.turn(&worker, [ended(&again[0], Outcome::Failed)]).await;
    }
    let flaky = rig.task(run, "flaky").await;
    assert_eq!((flaky.state, flaky.attempt), (TaskState::Failed, 3));
    let attempts = rig.engine.tasks.attempts(AttemptId { run, task: 0, number: 1 }, 10).await.unwrap().items;
    assert_eq!(
        attempts.iter().map(|it| (it.attempt, &*it.outcome)).collect::<Vec<_>>(),
        [(1, "failed"), (2, "failed"), (3, "failed")]
    );
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn a_damaged_run_is_set_aside_visibly_and_goes_on_once_it_is_mended() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let bad = rig.run_of(flow([("a", json!({})), ("b", json!({})), ("c", json!({"needs": ["a"]}))])).await;
    let good = rig.start(json!({})).await;
    let running = rig.turn(&worker, []).await;
    let whole = rig.stored(&keys::run(bad)).await.unwrap();
    rig.overwrite(keys::run(bad), b"\xff\xff").await;
    rig.engine = rig.other_engine().await;

    rig.turn(&worker, running.iter().map(succeeded)).await;
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.run(good).await.state, RunState::Succeeded);
    assert!(
        rig.run(bad)
            .await
            .reason
            .unwrap()
            .starts_with("the run is set aside until 2030-01-01T00:00:01Z: a stored record is damaged")
    );
    assert_eq!(rig.engine.runs.list(&Project::default(), None, None, None, 10).await.unwrap().items.len(), 2);
    assert_eq!(rig.pass(SECOND).await, Some(2 * SECOND));
    assert_eq!(rig.pass(2 * SECOND).await, Some(4 * SECOND));

    rig.overwrite(keys::run(bad), &whole).await;
    rig.pass(4 * SECOND).await;
    assert_eq!(rig.drain(&worker, succeeded).await, ["b", "c"], "the result of a was kept");
    let bad = rig.run(bad).await;
    assert_eq!((bad.state, bad.reason), (RunState::Succeeded, None));
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn a_run_whose_work_panics_holds_up_no_other() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(8).await;
    let good = rig.run_of(flow([("only", json!({}))])).await;
    let bad = rig.run_of(flow([("a", json!({})), ("b", json!({}))])).await;
    // With the shorter workflow's definition, its second task is out of bounds.
    let read = async |id| record::Run::decode(&*rig.stored(&keys::run(id)).await.unwrap()).unwrap();
    let confused = record::Run { definition: read(good).await.definition, ..read(bad).await };
    rig.overwrite(keys::run(bad), &confused.encode_to_vec()).await;

    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.run(good).await.state, RunState::Succeeded);
    assert!(rig.run(bad).await.reason.unwrap().contains("a bug in Porpoise: a number is of this plan"));
}

#[tokio::test]
async fn a_claim_whose_run_is_cancelled_is_not_launched() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let run = rig.run_of("{name: w, tasks: {a: {shell: 'true'}}}").await;
    let claim = rig.turn(&worker, []).await.remove(0);
    let Body::Shell(script) = &claim.plan.task(0).body else { unreachable!() };
    assert!(rig.engine.launcher.launch(&claim, script).await.unwrap().is_some());
    rig.engine.control.cancel(run, &Actor::named("tester"), rig.now).await.unwrap();
    assert!(rig.engine.launcher.launch(&claim, script).await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_cancel_goes_on_in_smaller_pages_on_a_slow_store_and_under_a_clock_that_is_behind() {
    let mut rig = Rig::new().await;
    let run = rig
        .run_of(flow(
            (0..700u32)
                .map(|n| (n, json!({"needs": Vec::from_iter(n.checked_sub(1).map(|n| n.to_string()))}))),
        ))
        .await;
    rig.memory.set_faults(Faults { latency: Duration::from_millis(100), ..Faults::default() });
    rig.engine.control.cancel(run, &Actor::named("tester"), rig.now.after(3600 * SECOND)).await.unwrap();
    rig.settle().await;
    assert_eq!(rig.run(run).await.state, RunState::Cancelled);
}
