//! Retrying and marking a failed task while its run goes on.

use porpoise_engine::{Claim, Offer};
use porpoise_schema::{RunId, RunState};
use serde_json::{Value, json};

use crate::retention::assert_leaves_nothing;
use crate::rig::{Rig, assert_mentions, failed, failing, flow, name, names, succeeded};

/// A run of these tasks and of `slow`, which is claimed and goes on. All else has run, and `failures` have failed.
async fn held_open(rig: &mut Rig, tasks: Vec<(&str, Value)>, failures: &[&str]) -> (RunId, Offer, Claim) {
    let id = rig.run_of(flow(tasks.into_iter().chain([("slow", json!({"group": "slow"}))]))).await;
    let other = rig.worker_with(1, |worker| worker.groups = vec!["slow".into()]).await;
    let (slow, worker) = (rig.turn(&other, []).await.remove(0), rig.worker(8).await);
    rig.drain(&worker, failing(failures)).await;
    (id, worker, slow)
}

#[tokio::test(start_paused = true)]
async fn what_was_decided_from_a_failure_is_decided_again_and_nothing_else() {
    let rig = &mut Rig::new().await;
    let tasks = vec![
        ("bad", json!({})),
        ("good", json!({})),
        ("next", json!({"needs": ["bad"]})),
        ("rescue", json!({"needs": ["bad"], "when": "failure"})),
        ("join", json!({"needs": ["slow", "next", "good"]})),
    ];
    let (id, worker, slow) = held_open(rig, tasks, &["bad"]).await;
    let before = "bad=failed good=succeeded join=pending next=upstream_failed rescue=succeeded slow=running";
    assert!(rig.run(id).await.failing);
    assert_eq!(rig.retry(id, json!({"dry_run": true})).await.unwrap(), ["bad", "next", "rescue"]);
    assert_eq!(rig.summary(id).await, before);

    assert_eq!(rig.retry(id, json!({"tasks": ["bad"]})).await.unwrap(), ["bad", "next", "rescue"]);
    let run = rig.run(id).await;
    assert_eq!((run.failing, run.reason, run.generation), (false, None, 1));
    assert_eq!(rig.drain(&worker, succeeded).await, ["bad", "next"]);
    let last = rig.turn(&worker, [succeeded(&slow)]).await;
    rig.turn(&worker, last.iter().map(succeeded)).await;
    let after = "bad=succeeded good=succeeded join=succeeded next=succeeded rescue=skipped slow=succeeded";
    assert_eq!((&*rig.summary(id).await, rig.state(id).await), (after, RunState::Succeeded));
    assert_leaves_nothing(rig).await;
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_is_not_named_still_fails_the_run() {
    let rig = &mut Rig::new().await;
    let tasks = vec![("a", json!({})), ("b", json!({})), ("c", json!({"needs": ["a"]}))];
    let (id, worker, slow) = held_open(rig, tasks, &["a", "b"]).await;
    assert_eq!(rig.mark(id, "a", json!({"outputs": {"rows": 3}})).await.unwrap(), ["c"]);
    assert_eq!(rig.drain(&worker, succeeded).await, ["c"]);
    assert_eq!(rig.task(id, "a").await.outputs["rows"], 3);
    rig.turn(&worker, [succeeded(&slow)]).await;
    let run = rig.run(id).await;
    assert_eq!(run.state, RunState::Failed);
    assert_mentions(run.reason.unwrap(), "task b failed");
}

#[tokio::test(start_paused = true)]
async fn an_item_is_retried_within_its_tasks_limit() {
    let mut rig = Rig::new().await;
    let id = rig.run_of(flow([("each", json!({"for_each": {"items": "range(3)", "limit": 1}}))])).await;
    let worker = rig.worker(8).await;
    let first = rig.turn(&worker, []).await;
    let mut claims = rig.turn(&worker, [failed(&first[0])]).await;
    assert_eq!(rig.retry(id, json!({"tasks": ["each[0]"]})).await.unwrap(), ["each[0]"]);
    assert_mentions(rig.reason(id, "each[0]").await, "at once");
    let mut order = Vec::new();
    while let [claim] = &claims[..] {
        order.push(claim.plan.name(claim.attempt.task).into_owned());
        claims = rig.turn(&worker, [succeeded(claim)]).await;
    }
    assert_eq!(order, ["each[1]", "each[0]", "each[2]"]);
    assert_eq!(rig.state(id).await, RunState::Succeeded);
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test(start_paused = true)]
async fn a_task_that_waits_after_the_failure_gives_its_place_in_a_pool_back() {
    let rig = &mut Rig::new().await;
    rig.set_pool("db", 1).await;
    let rescue = json!({"needs": ["bad"], "when": "failure", "pool": "db", "group": "nobody"});
    let (id, worker, _) = held_open(rig, vec![("bad", json!({})), ("rescue", rescue)], &["bad"]).await;
    assert_eq!(rig.pool("db").await, (1, 0));
    rig.retry(id, json!({})).await.unwrap();
    assert_eq!(rig.drain(&worker, succeeded).await, ["bad"]);
    assert_eq!(
        (rig.pool("db").await, &*rig.summary(id).await),
        ((0, 0), "bad=succeeded rescue=skipped slow=running")
    );
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_amended_is_refused_with_its_cause() {
    let mut rig = Rig::new().await;
    let id =
        rig.run_of(flow([("bad", json!({})), ("tidy", json!({"needs": ["bad"], "when": "always"}))])).await;
    let worker = rig.worker(8).await;
    let first = rig.turn(&worker, []).await;
    assert_mentions(rig.retry(id, json!({})).await.unwrap_err(), "no task of it has failed");
    let second = rig.turn(&worker, [failed(&first[0])]).await;
    assert_eq!((name(&first[0]), names(&second)), ("bad", vec!["tidy"]));
    for (request, cause) in [
        (json!({}), "\"tidy\" was started after that failure"),
        (json!({"tasks": ["tidy"]}), "running, not failed"),
        (json!({"tasks": ["other"]}), "no task"),
        (json!({"latest": true}), "has not ended"),
    ] {
        assert_mentions(rig.retry(id, request).await.unwrap_err(), cause);
    }
    rig.cancel(id).await;
    assert_mentions(rig.retry(id, json!({})).await.unwrap_err(), "it is stopping");
    assert_eq!(rig.summary(id).await, "bad=failed tidy=running");
}
