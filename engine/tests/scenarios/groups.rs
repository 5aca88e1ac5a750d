//! Groups, which run as parts of their parent.

use porpoise_schema::{RunId, RunState};
use serde_json::{Value, json};

use crate::backups::{back_up, end_lost_sessions, restore};
use crate::retention::{HOUR, KEEP_NONE, assert_leaves_nothing, tidy_after};
use crate::rig::{Rig, assert_mentions, failed, failing, names, succeeded};

fn file(mut group: Value) -> Value {
    group["needs"] = json!(["before"]);
    group["tasks"] = json!({"a": {"noop": {}}, "b": {"needs": ["a"], "noop": {}}});
    json!({"name": "w", "tasks": {"before": {"noop": {}}, "each": group, "after": {"needs": ["each"], "noop": {}}}})
}

async fn part(rig: &Rig, run: RunId, task: &str) -> RunId {
    rig.task(run, task).await.child_run.unwrap().parse().unwrap()
}

#[tokio::test]
async fn an_item_waits_for_no_other_and_a_retry_runs_only_what_failed() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(4).await;
    let run = rig.run_of(file(json!({"for_each": "range(3)"}))).await;
    let before = rig.turn(&worker, []).await;
    let firsts = rig.turn(&worker, [succeeded(&before[0])]).await;
    assert_eq!(names(&firsts), ["a", "a", "a"]);
    let second = rig.turn(&worker, [failed(&firsts[0]), succeeded(&firsts[2])]).await;
    assert_eq!(names(&second), ["b"]);
    let last = rig.turn(&worker, [succeeded(&second[0]), succeeded(&firsts[1])]).await;
    rig.turn(&worker, [failed(&last[0])]).await;
    assert_eq!(rig.state(run).await, RunState::Failed);

    let (file, mut rig) = (back_up(&rig.engine).await, Rig::new().await);
    restore(&rig.engine, &file, 1).await.unwrap();
    end_lost_sessions(&rig).await;
    let worker = rig.worker(4).await;
    rig.retry(run, json!({})).await.unwrap();
    let mut again = rig.drain(&worker, succeeded).await;
    again.sort();
    assert_eq!((again.join(" "), rig.state(run).await), ("a after b b".into(), RunState::Succeeded));
    rig.retry(run, json!({"from": ["before"]})).await.unwrap();
    assert_eq!(rig.drain(&worker, succeeded).await.len(), 8);
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test]
async fn a_part_is_kept_as_long_as_its_parent() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let mut source = file(json!({"retry": 1}));
    source["tasks"]["after"] = json!({"needs": ["each"], "when": "always", "approval": {}});
    let run = rig.run_of(source).await;
    assert_eq!(rig.drain(&worker, failing(&["b"])).await, ["before", "a", "b", "b"]);
    assert_mentions(rig.reason(run, "each").await, "task b failed");
    tidy_after(&mut rig, 100 * HOUR, KEEP_NONE).await;
    assert_eq!(rig.summary(part(&rig, run, "each").await).await, "a=succeeded b=failed");
    rig.cancel(run).await;
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test]
async fn a_pause_and_a_cancel_reach_into_it() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let run = rig.run_of(file(json!({}))).await;
    let before = rig.turn(&worker, []).await;
    let first = rig.turn(&worker, [succeeded(&before[0])]).await;
    rig.set_paused(run, true).await;
    rig.settle().await;
    assert!(rig.turn(&worker, [succeeded(&first[0])]).await.is_empty());
    rig.cancel(run).await;
    assert_eq!(rig.run_states(&[run, part(&rig, run, "each").await]).await, "cancelled cancelled");
}

#[tokio::test]
async fn a_groups_retry_repeats_no_task_that_its_own_retry_would_not() {
    let mut rig = Rig::new().await;
    let (worker, inner) =
        (rig.worker(1).await, json!({"inner": {"retry": 2, "tasks": {"pay": {"noop": {}}}}}));
    let run = rig
        .run_of(json!({"name": "w", "tasks": {"g": {"on_lost": "fail", "retry": 2, "tasks": inner}}}))
        .await;
    assert_eq!(names(&rig.turn(&worker, []).await), ["pay"]);
    for (session, _) in rig.engine.sessions.all().await.unwrap() {
        rig.engine.sessions.end(session, porpoise_engine::SessionEnd::Dead, rig.now).await.unwrap();
    }
    rig.settle().await;
    assert_eq!((rig.state(run).await, rig.task(run, "g").await.attempt), (RunState::Failed, 1));
    let worker = rig.worker(1).await;
    rig.retry(run, json!({})).await.unwrap();
    assert_eq!(rig.drain(&worker, succeeded).await, ["pay"]);
}
