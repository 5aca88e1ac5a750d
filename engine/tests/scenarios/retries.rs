//! Retrying runs, and marking tasks as succeeded.

use porpoise_engine::{Claim, Error, Report};
use porpoise_schema::{AttemptId, RunState, record};
use porpoise_store::Faults;
use serde_json::{Value, json};

use crate::retention::assert_leaves_nothing;
use crate::rig::{Rig, assert_mentions, failed, failing, flow, names, succeeded};

fn needs(names: &[&str]) -> Value {
    json!({"needs": names})
}

fn diamond() -> Value {
    let cleanup = json!({"needs": ["d"], "when": "always"});
    flow([
        ("a", json!({})),
        ("b", needs(&["a"])),
        ("c", needs(&["a"])),
        ("d", needs(&["b", "c"])),
        ("tidy", cleanup),
    ])
}

#[tokio::test(start_paused = true)]
async fn a_retry_runs_what_failed_and_what_follows_once_and_keeps_the_earlier_attempts() {
    for seed in 0..10 {
        let mut rig = Rig::seeded(seed).await;
        let (worker, run) = (rig.worker(1).await, rig.run_of(diamond()).await);
        assert_mentions(rig.retry(run, json!({})).await.unwrap_err(), "has not ended");
        rig.drain(&worker, |claim| Report { log_tail: b"first".into(), ..failing(&["b"])(claim) }).await;
        assert_eq!(rig.retry(run, json!({"dry_run": true})).await.unwrap(), ["b", "d", "tidy"]);
        assert_eq!(rig.state(run).await, RunState::Failed);

        rig.memory.set_faults(Faults { conflict: 0.3, unknown: 0.4, ..Faults::default() });
        rig.retry(run, json!({})).await.unwrap();
        rig.memory.set_faults(Faults::default());
        assert_eq!(rig.summary(run).await, "a=succeeded b=queued c=succeeded d=pending tidy=pending");
        assert_eq!(rig.drain(&worker, succeeded).await, ["b", "d", "tidy"]);
        let ended = rig.run(run).await;
        assert_eq!((ended.state, ended.generation, ended.reason), (RunState::Succeeded, 2, None));
        let first = AttemptId { run, task: 1, number: 1 };
        let attempts = rig.engine.tasks.attempts(first, 9).await.unwrap().items;
        assert_eq!(Vec::from_iter(attempts.iter().map(|it| &it.outcome)), ["failed", "succeeded"]);
        assert_eq!(rig.engine.logs.read(first, 0).await.unwrap().data, b"first");
        assert_eq!(rig.engine.runs.actions(run, 0, 9).await.unwrap().items.len(), 1);
        assert_mentions(rig.retry(run, json!({})).await.unwrap_err(), "no task of run");
        assert_leaves_nothing(&mut rig).await;
    }
}

#[tokio::test]
async fn a_retry_from_a_task_drops_its_outputs_and_artifacts_and_leaves_other_failures_standing() {
    let mut rig = Rig::new().await;
    let (worker, run) = (rig.worker(1).await, rig.run_of(diamond()).await);
    let digest = rig.engine.blobs.put(b"data", rig.now).await.unwrap();
    let file = record::File { path: "f".into(), digest: digest.0.into(), size: 4, executable: false };
    let rich = |claim: &Claim| Report {
        outputs: br#"{"n": "1"}"#.into(),
        artifacts: vec![file.clone()],
        ..failing(&["b"])(claim)
    };
    rig.drain(&worker, rich).await;
    assert!(matches!(rig.retry(run, json!({"from": ["x"]})).await, Err(Error::NotFound(_))));
    assert_eq!(rig.retry(run, json!({"from": ["c"]})).await.unwrap(), ["c", "d", "tidy"]);
    assert_eq!(rig.drain(&worker, succeeded).await, ["c", "tidy"]);
    assert!(
        rig.task(run, "c").await.outputs.is_empty()
            && rig.engine.tasks.artifacts(run, 2).await.unwrap().is_empty()
    );
    assert_eq!(rig.engine.tasks.artifacts(run, 0).await.unwrap().len(), 1);
    assert_eq!(rig.run(run).await.reason.unwrap(), "task b failed: it said so");

    rig.retry(run, json!({"from": ["a"]})).await.unwrap();
    assert_eq!(rig.drain(&worker, succeeded).await.len(), 5);
    assert_eq!(rig.state(run).await, RunState::Succeeded);
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test]
async fn only_the_items_that_failed_run_again_unless_something_before_them_does() {
    let mut rig = Rig::new().await;
    let each = json!({"needs": ["a"], "for_each": {"items": "range(4)", "limit": 2}});
    let (worker, run) = (rig.worker(2).await, rig.run_of(flow([("a", json!({})), ("each", each)])).await);
    rig.drain(&worker, failing(&["each[1]", "each[2]"])).await;
    rig.mark(run, "each[1]", json!({})).await.unwrap();
    assert_eq!(rig.drain(&worker, failed).await, ["each"]);
    rig.retry(run, json!({})).await.unwrap();
    assert_eq!(rig.drain(&worker, succeeded).await, ["each"]);
    assert_eq!(
        (rig.task(run, "each[2]").await.attempt, rig.reason(run, "each").await),
        (3, "4 of 4 items succeeded".into())
    );
    rig.retry(run, json!({"from": ["a"]})).await.unwrap();
    assert_eq!(rig.drain(&worker, succeeded).await.len(), 5);
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test]
async fn a_run_larger_than_a_transaction_is_retried_in_pages_and_can_be_cancelled_between_them() {
    let mut rig = Rig::new().await;
    let middle = Vec::from_iter((0..5000).map(|n| n.to_string()));
    let ends = [("first".to_owned(), json!({})), ("join".to_owned(), json!({"needs": middle}))];
    let run = rig.run_of(flow(middle.iter().map(|name| (name.clone(), needs(&["first"]))).chain(ends))).await;
    let worker = rig.worker(500).await;
    rig.drain(&worker, succeeded).await;
    rig.retry(run, json!({"from": ["first"]})).await.unwrap();
    assert_eq!(rig.run(run).await.reason.unwrap(), "its retry is being prepared");
    rig.cancel(run).await;
    assert_eq!(rig.state(run).await, RunState::Cancelled);
    rig.retry(run, json!({})).await.unwrap();
    let order = rig.drain(&worker, succeeded).await;
    assert_eq!((order.len(), &*order[0], &*order[5001]), (5002, "first", "join"));
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn a_retry_keeps_its_version_unless_asked_and_then_follows_tasks_by_name() {
    let mut rig = Rig::new().await;
    let mut first = flow([("gone", json!({})), ("a", json!({})), ("b", needs(&["a"]))]);
    first["params"] = json!({"kept": "default", "dropped": 1});
    rig.apply(first).await;
    let (worker, run) = (rig.worker(1).await, rig.start(json!({"params": {"kept": "given"}})).await);
    let answer =
        |claim: &Claim| Report { outputs: br#"{"n": "1"}"#.into(), ..failing(&["b", "gone"])(claim) };
    rig.drain(&worker, answer).await;
    let reads = json!({"needs": ["new"], "if": "tasks.a.outputs.n == '1'"});
    let mut second = flow([("b", reads), ("new", needs(&["a"])), ("a", json!({}))]);
    second["params"] = json!({"kept": "other", "added": 2});
    rig.apply(&second).await;
    rig.retry(run, json!({})).await.unwrap();
    assert_eq!(
        (rig.drain(&worker, answer).await, rig.run(run).await.version),
        (vec!["gone".into(), "b".into()], 1)
    );

    assert_eq!(rig.retry(run, json!({"latest": true})).await.unwrap(), ["gone", "b", "new"]);
    rig.engine = rig.other_engine().await;
    assert_eq!(rig.drain(&worker, succeeded).await, ["new", "b"]);
    let ended = rig.run(run).await;
    assert_eq!(
        (ended.state, ended.version, json!(ended.params)),
        (RunState::Succeeded, 2, json!({"kept": "given", "added": 2}))
    );
    assert_eq!(
        (rig.summary(run).await, rig.task(run, "b").await.attempt),
        ("a=succeeded b=succeeded gone=skipped new=succeeded".into(), 3)
    );

    second["tasks"]["a"]["for_each"] = json!([1]);
    rig.apply(second).await;
    assert_mentions(
        rig.retry(run, json!({"latest": true, "from": ["a"]})).await.unwrap_err(),
        "its `for_each`",
    );
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test]
async fn a_marked_task_lets_what_follows_run_with_the_outputs_that_it_was_given() {
    let mut rig = Rig::new().await;
    let after = json!({"needs": ["a"], "if": "tasks.a.outputs.n == '7'"});
    let (worker, run) = (rig.worker(1).await, rig.run_of(flow([("a", json!({})), ("b", after)])).await);
    let claims = rig.turn(&worker, []).await;
    for (task, why) in [("a", "under way"), ("b", "not been reached")] {
        assert_mentions(rig.mark(run, task, json!({})).await.unwrap_err(), why);
    }
    rig.turn(&worker, claims.iter().map(failed)).await;
    assert_mentions(rig.mark(run, "b", json!({})).await.unwrap_err(), "it is upstream_failed");
    assert_eq!(
        rig.mark(run, "a", json!({"comment": "by hand", "outputs": {"n": "7"}})).await.unwrap(),
        ["b"]
    );
    assert_eq!(rig.drain(&worker, succeeded).await, ["b"]);
    assert_eq!(
        (rig.state(run).await, rig.reason(run, "a").await),
        (RunState::Succeeded, "marked as succeeded by tester: by hand".into())
    );

    let (queued, cancelled) = (rig.start(json!({})).await, rig.start(json!({})).await);
    rig.cancel(cancelled).await;
    assert_mentions(rig.mark(cancelled, "b", json!({})).await.unwrap_err(), "a task before it");
    rig.mark(queued, "a", json!({"dry_run": true})).await.unwrap();
    rig.mark(queued, "a", json!({"outputs": {"n": "7"}})).await.unwrap();
    assert_eq!(names(&rig.turn(&worker, []).await), ["b"]);
}

#[tokio::test]
async fn a_retry_waits_for_its_turn_whatever_the_policy_and_a_skipped_run_can_be_retried() {
    let mut rig = Rig::new().await;
    let file = json!({"name": "w", "concurrency": {"when_full": "skip"}, "tasks": {"a": {"noop": {}}}});
    let (worker, runs) = (rig.worker(2).await, [rig.run_of(file).await, rig.start(json!({})).await]);
    assert_eq!(rig.retry(runs[1], json!({})).await.unwrap(), ["a"]);
    assert_eq!(rig.run_states(&runs).await, "running waiting");
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.run_states(&runs).await, "succeeded succeeded");
    assert_leaves_nothing(&mut rig).await;
}
