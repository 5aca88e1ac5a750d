use std::time::Duration;

use porpoise_engine::{Batch, Engine, Error, Prepared, Started};
use porpoise_schema::{Actor, Project, RunState, keys, record};
use porpoise_store::{Faults, Store};
use prost::Message;
use serde_json::json;

use crate::rig::{Rig, flow, succeeded};

const WITH_PARAMS: &str = "{name: w, params: {a: 1, b: x}, tasks: {only: {noop: {}}}}";

#[tokio::test]
async fn an_idempotency_key_makes_one_run_and_refuses_another_request() {
    let mut rig = Rig::new().await;
    rig.apply(WITH_PARAMS).await;
    let (same, other) = (json!({"params": {"a": 2, "b": "y"}}), json!({"params": {"a": 3}}));
    let mut starts = Vec::new();
    for body in [&same, &same, &other] {
        starts.push(rig.prepared(body.clone(), Some("k")).await);
    }
    let first = starts[0].id;
    let refusal =
        Error::Conflict(format!("this idempotency key started run {first} with a different request"));
    let batch = Batch { starts, ..Batch::default() };
    for _ in 0..2 {
        let answers = rig.engine.scheduler.dispatch(&batch, rig.now).await.unwrap().starts;
        assert_eq!(answers, [Ok(Started::New), Ok(Started::Repeat(first)), Err(refusal.clone())]);
    }

    rig.engine.workflows.delete("w", &Actor::named("tester"), rig.now).await.unwrap();
    let reordered = rig.prepare(json!({"params": {"b": "y", "a": 2}}), Some("k")).await;
    assert!(matches!(reordered, Ok(Prepared::Repeat(run)) if run == first));
    assert_eq!(rig.prepare(other, Some("k")).await.err(), Some(refusal));
    assert_eq!(rig.engine.runs.list(&Project::default(), None, None, None, 10).await.unwrap().items.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_start_whose_commit_is_unknown_or_late_makes_one_run() {
    let mut rig = Rig::seeded(7).await;
    let worker = rig.worker(8).await;
    rig.memory.set_faults(Faults { unknown: 0.4, late: 0.2, ..Faults::default() });
    assert_eq!(rig.apply(WITH_PARAMS).await.workflow.version, 1);
    for _ in 0..40 {
        rig.start(json!({})).await;
    }
    tokio::time::sleep(Duration::from_secs(6)).await;
    rig.memory.set_faults(Faults::default());
    assert_eq!(rig.drain(&worker, succeeded).await.len(), 40);
    assert_eq!(
        rig.engine
            .runs
            .list(&Project::default(), Some("w"), Some(RunState::Succeeded), None, 100)
            .await
            .unwrap()
            .items
            .len(),
        40
    );
}

#[tokio::test]
async fn a_run_keeps_its_version_through_an_edit_and_a_deletion() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let old = flow([("old", json!({})), ("older", json!({"needs": ["old"]}))]);
    let first = rig.run_of(&old).await;
    rig.pass(Duration::from_secs(1)).await;
    assert!(!rig.apply(&old).await.created);
    let second = rig.run_of(flow([("new", json!({}))])).await;
    rig.engine.workflows.delete("w", &Actor::named("tester"), rig.now).await.unwrap();
    assert!(matches!(rig.prepare(json!({}), None).await, Err(Error::NotFound(_))));

    rig.engine = rig.other_engine().await;
    assert_eq!(rig.drain(&worker, succeeded).await, ["old", "older", "new"]);
    assert_eq!((rig.run(first).await.version, rig.run(second).await.version), (1, 2));
    assert_eq!(rig.engine.workflows.get("w", Some(1)).await.unwrap().source, Some(old.to_string()));
    assert_eq!(rig.apply(&old).await.workflow.version, 3);
}

#[tokio::test]
async fn a_skipped_task_passes_straight_through() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    rig.apply(flow([("a", json!({})), ("b", json!({"needs": ["a"]})), ("c", json!({"needs": ["b"]}))])).await;
    assert!(matches!(rig.prepare(json!({"skip": ["d"]}), None).await, Err(Error::Invalid(_))));
    let run = rig.start(json!({"skip": ["b"]})).await;
    assert_eq!(rig.drain(&worker, succeeded).await, ["a", "c"]);
    assert_eq!(rig.summary(run).await, "a=succeeded b=skipped c=succeeded");
}

#[tokio::test]
async fn a_store_in_a_newer_format_is_refused() {
    let rig = Rig::new().await;
    let found = keys::FORMAT_VERSION + 1;
    rig.overwrite(keys::format(), &record::Format { version: found, migrating_at: None }.encode_to_vec())
        .await;
    assert_eq!(Engine::open(Store::new(rig.memory.clone()), "").await.err(), Some(Error::Format { found }));
}
