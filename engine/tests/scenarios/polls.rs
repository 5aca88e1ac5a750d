//! Tasks with `poll`.

use std::time::Duration;

use porpoise_schema::{RunState, TaskState};
use serde_json::json;

use crate::retention::{all_keys, assert_leaves_nothing};
use crate::rig::{Rig, assert_mentions, failed, flow, succeeded};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn a_thousand_tries_hold_no_slot_and_leave_one_attempt() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    rig.set_pool("one", 1).await;
    let run = rig.run_of(flow([("wait", json!({"poll": "1m", "pool": "one"}))])).await;
    let mut keys = Vec::new();
    for tries in 1..=1000 {
        assert_eq!(rig.drain(&worker, failed).await, ["wait"]);
        if tries % 999 == 1 {
            assert_mentions(rig.reason(run, "wait").await, &format!("not yet after {tries} tr"));
            assert_eq!(rig.engine.sessions.held(worker.session, worker.epoch).await.unwrap(), []);
            assert_eq!(rig.pool("one").await, (0, 0));
            keys.push(all_keys(&rig).await.len());
        }
        rig.pass(MINUTE).await;
    }
    assert_eq!(keys[0], keys[1]);
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.state(run).await, RunState::Succeeded);
}

#[tokio::test]
async fn the_timeout_is_for_all_tries_and_a_retry_begins_them_again() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let run =
        rig.run_of(flow([("wait", json!({"poll": {"every": "1m"}, "timeout": "2m", "retry": 1}))])).await;
    let mut tries = 0;
    while rig.task(run, "wait").await.state != TaskState::Failed {
        tries += rig.drain(&worker, failed).await.len();
        rig.pass(MINUTE).await;
    }
    assert_eq!(tries, 6);
    assert_mentions(rig.reason(run, "wait").await, "timed out after 2m and 3 tries: it said so");
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test]
async fn a_child_run_can_be_polled() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let run = rig
        .run_of(json!({"name": "w", "tasks": {"wait": {"poll": "1m", "tasks": {"a": {"noop": {}}}}}}))
        .await;
    for _ in 0..3 {
        assert_eq!(rig.drain(&worker, failed).await, ["a"]);
        rig.pass(MINUTE).await;
    }
    assert_eq!(rig.drain(&worker, succeeded).await, ["a"]);
    assert_eq!(rig.state(run).await, RunState::Succeeded);
    assert_leaves_nothing(&mut rig).await;
}
