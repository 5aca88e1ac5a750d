//! Pausing and resuming.

use std::time::Duration;

use porpoise_engine::Error;
use porpoise_schema::{Actor, RunState};
use serde_json::json;

use crate::rig::{Rig, flow, names, succeeded};

#[tokio::test]
async fn a_pause_meets_tasks_in_each_state_and_nothing_starts_until_the_resume() {
    for sweeps_first in [true, false] {
        let mut rig = Rig::new().await;
        rig.set_pool("db", 1).await;
        let tasks = [
            ("running", json!({})),
            ("queued", json!({"pool": "db"})),
            ("pooled", json!({"pool": "db"})),
            ("delayed", json!({"delay": "1m"})),
            ("pending", json!({"needs": ["running"]})),
        ];
        let (worker, run) = (rig.worker(1).await, rig.run_of(flow(tasks)).await);
        let running = rig.turn(&worker, []).await;
        rig.set_paused(run, true).await;
        if sweeps_first {
            rig.settle().await;
        }
        assert!(rig.turn(&worker, running.iter().map(succeeded)).await.is_empty());
        rig.pass(Duration::from_secs(60)).await;
        assert!(rig.drain(&worker, succeeded).await.is_empty());
        rig.assert_at_rest().await;
        assert_eq!((rig.state(run).await, rig.pool("db").await), (RunState::Paused, (0, 0)));
        for task in ["queued", "pooled", "delayed", "pending"] {
            assert_eq!(rig.reason(run, task).await, "the run is paused");
        }
        rig.set_paused(run, false).await;
        assert_eq!(rig.drain(&worker, succeeded).await, ["queued", "pooled", "delayed", "pending"]);
        assert_eq!(rig.state(run).await, RunState::Succeeded);
        assert!(matches!(
            rig.engine.control.set_paused(run, true, &Actor::named("late"), rig.now).await,
            Err(Error::Conflict(_))
        ));
    }
}

#[tokio::test]
async fn a_paused_run_can_be_cancelled_or_time_out_and_says_who_did_what() {
    let mut rig = Rig::new().await;
    let slow = rig.run_of(json!({"name": "w", "timeout": "1m", "tasks": {"a": {"noop": {}}}})).await;
    let unwanted = rig.start(json!({})).await;
    for run in [slow, unwanted, unwanted] {
        rig.set_paused(run, true).await;
    }
    rig.cancel(unwanted).await;
    rig.pass(Duration::from_secs(60)).await;
    assert_eq!(rig.run_states(&[slow, unwanted]).await, "failed cancelled");
    let actions = rig.engine.runs.actions(unwanted, 0, 9).await.unwrap().items;
    assert_eq!(
        Vec::from_iter(actions.iter().map(|it| (&*it.action, &*it.by))),
        [("pause", "tester"), ("cancel", "tester")]
    );
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn a_pause_reaches_children_and_a_resume_leaves_one_that_was_paused_by_itself() {
    let mut rig = Rig::new().await;
    rig.apply(json!({"name": "child", "tasks": {"inner": {"noop": {}}}})).await;
    let call = json!({"workflow": {"name": "child"}});
    let (worker, run) =
        (rig.worker(2).await, rig.run_of(json!({"name": "w", "tasks": {"a": call, "b": call}})).await);
    let child = async |rig: &Rig, task| rig.task(run, task).await.child_run.unwrap().parse().unwrap();
    let children = [child(&rig, "a").await, child(&rig, "b").await];
    rig.set_paused(children[0], true).await;
    rig.set_paused(run, true).await;
    assert!(rig.drain(&worker, succeeded).await.is_empty());
    assert_eq!(rig.run(children[1]).await.reason.unwrap(), "its parent is paused");
    rig.set_paused(run, false).await;
    rig.settle().await;
    assert_eq!(rig.run_states(&children).await, "paused running");
    assert_eq!(names(&rig.turn(&worker, []).await), ["inner"]);
}
