//! Runs of only some tasks, and with mocks.

use porpoise_schema::{RunState, TaskState};
use serde_json::json;

use crate::retention::assert_leaves_nothing;
use crate::rig::{Rig, assert_mentions, flow, succeeded};

#[tokio::test(start_paused = true)]
async fn only_the_named_task_runs_and_reads_what_the_mocks_give() {
    let mut rig = Rig::new().await;
    rig.apply(flow([
        ("list", json!({})),
        ("each", json!({"needs": ["list"], "for_each": "tasks.list.outputs.names"})),
        ("count", json!({"needs": ["list"], "if": "tasks.list.outputs.names | length > 0"})),
        ("report", json!({"needs": ["each", "count"], "if": "tasks.count.outputs.rows == 3"})),
    ]))
    .await;
    let worker = rig.worker(8).await;
    let id = rig.start(json!({"only": ["report"], "mocks": {"each": {}, "count": {"rows": 3}}})).await;
    assert_eq!(rig.drain(&worker, succeeded).await, ["report"]);
    assert_eq!(rig.summary(id).await, "count=succeeded each=succeeded list=skipped report=succeeded");
    for body in [json!({"only": ["other"]}), json!({"mocks": {"other": {}}})] {
        assert_mentions(rig.prepare(body, None).await.err().unwrap(), "no task");
    }
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test(start_paused = true)]
async fn many_items_with_a_large_mock_fit_their_commits() {
    let mut rig = Rig::new().await;
    rig.apply(flow([("each", json!({"for_each": "range(300)"}))])).await;
    let id = rig.start(json!({"mocks": {"each": {"text": "x".repeat(60_000)}}})).await;
    rig.settle().await;
    assert_eq!(rig.state(id).await, RunState::Succeeded);
}

#[tokio::test(start_paused = true)]
async fn a_dependent_does_not_count_a_trial() {
    let mut rig = Rig::new().await;
    rig.apply(flow([("a", json!({}))])).await;
    let tasks = json!({"run": {"dependent": {"workflow": "w"}}, "task": {"dependent": {"workflow": "w", "task": "a"}}});
    rig.apply(json!({"name": "later", "tasks": tasks})).await;
    let (id, worker) = (rig.start_of("later", json!({})).await, rig.worker(1).await);
    for (body, state) in
        [(json!({"mocks": {"a": {}}}), TaskState::Waiting), (json!({}), TaskState::Succeeded)]
    {
        rig.start(body).await;
        rig.drain(&worker, succeeded).await;
        assert_eq!(Vec::from_iter(rig.states(id).await.into_values()), [state; 2]);
    }
}
