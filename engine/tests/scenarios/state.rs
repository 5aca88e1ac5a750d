//! The state that a workflow keeps between runs.

use porpoise_schema::RunState;
use porpoise_schema::api::NewState;
use serde_json::{Value, json};

use crate::backfills::backfill;
use crate::retention::assert_leaves_nothing;
use crate::rig::{Rig, assert_mentions, failed, succeeded, tester};

async fn values(rig: &Rig) -> Value {
    rig.engine.states.get("w").await.unwrap().values.into()
}

#[tokio::test]
async fn only_a_success_that_is_no_older_moves_it() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    rig.apply(json!({"name": "w", "params": {"v": null}, "state": {"v": "${{ params.v }}"}, "tasks": {"a": {"noop": {}}}})).await;
    for (day, value, succeeds, expected) in [
        ("05", json!(1), true, 1),
        ("06", json!(2), false, 1),
        ("04", json!(3), true, 1),
        ("07", Value::Null, true, 1),
        ("07", json!(4), true, 4),
    ] {
        rig.start(json!({"time": format!("2029-01-{day}T00:00:00Z"), "params": {"v": value}})).await;
        rig.drain(&worker, if succeeds { succeeded } else { failed }).await;
        assert_eq!(values(&rig).await, json!({"v": expected}), "{day}");
    }
    backfill(&mut rig, json!({"times": ["2029-06-01T00:00:00Z"], "params": {"v": 5}})).await.unwrap();
    assert_eq!((rig.drain(&worker, succeeded).await.len(), values(&rig).await), (1, json!({"v": 4})));

    // What is set by hand stands against a run that began before it.
    rig.start(json!({"params": {"v": 6}})).await;
    let new = NewState { values: json!({"v": 0}).as_object().unwrap().clone() };
    rig.engine.states.set("w", &new, &tester(), rig.now).await.unwrap();
    rig.drain(&worker, succeeded).await;
    assert_eq!(values(&rig).await, json!({"v": 0}));

    let large = rig.start(json!({"params": {"v": "x".repeat(17 << 10)}})).await;
    rig.drain(&worker, succeeded).await;
    assert_eq!((rig.state(large).await, values(&rig).await), (RunState::Failed, json!({"v": 0})));
    assert_mentions(rig.run(large).await.reason.unwrap(), "its `state` cannot be saved");
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test]
async fn a_run_that_has_waited_for_its_turn_sees_what_the_one_before_has_saved() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    rig.apply(json!({"name": "w", "concurrency": 1, "state": {"n": "${{ state.n | default(0) + 1 }}"}, "tasks": {"a": {"noop": {}}}})).await;
    for _ in 0..3 {
        rig.start(json!({})).await;
    }
    rig.drain(&worker, succeeded).await;
    assert_eq!(values(&rig).await, json!({"n": 3}));
}
