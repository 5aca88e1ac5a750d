//! Runs that would wait for themselves.

use std::time::Duration;

use porpoise_schema::RunState;
use serde_json::{Value, json};

use crate::rig::{Rig, assert_mentions, failed, succeeded};

fn depending(name: &str, dependent: Value) -> Value {
    json!({"name": name, "tasks": {"wait": {"dependent": dependent}}})
}

fn starting_child_on(occasion: &str) -> Value {
    let handlers = json!({occasion: {"workflow": {"name": "child"}}});
    json!({"name": "w", "deadline": "1m", "tasks": {"a": {"noop": {}}}, "handlers": handlers})
}

#[tokio::test]
async fn a_handlers_child_may_depend_on_the_run_even_through_another() {
    for occasion in ["success", "late"] {
        for upstream in ["w", "between"] {
            let mut rig = Rig::new().await;
            rig.apply(depending("child", json!({"workflow": upstream}))).await;
            rig.apply(depending("between", json!({"workflow": "w"}))).await;
            let between = rig.start_of("between", json!({})).await;
            let (worker, run) = (rig.worker(1).await, rig.run_of(starting_child_on(occasion)).await);
            rig.pass(Duration::from_secs(61)).await;
            rig.drain(&worker, succeeded).await;
            assert_eq!(rig.run_states(&[run, between]).await, "succeeded succeeded");
            assert_mentions(rig.reason(run, &format!("handlers[{occasion}]")).await, "of child succeeded");
            rig.assert_at_rest().await;
        }
    }
}

#[tokio::test]
async fn a_failure_handlers_child_sees_the_failure() {
    let mut rig = Rig::new().await;
    rig.apply(depending("child", json!({"workflow": "w", "if_failed": "fail"}))).await;
    let (worker, run) = (rig.worker(1).await, rig.run_of(starting_child_on("failure")).await);
    rig.drain(&worker, failed).await;
    assert_eq!(rig.state(run).await, RunState::Failed);
    assert_mentions(rig.reason(run, "handlers[failure]").await, "without a success of w");
}

#[tokio::test]
async fn dependents_wait_for_a_handler_that_starts_no_run() {
    let mut rig = Rig::new().await;
    rig.apply(depending("after", json!({"workflow": "w"}))).await;
    let (worker, after) = (rig.worker(1).await, rig.start_of("after", json!({})).await);
    rig.run_of(json!({"name": "w", "tasks": {"a": {"noop": {}}}, "handlers": {"success": {"noop": {}}}}))
        .await;
    let task = rig.turn(&worker, []).await;
    let handler = rig.turn(&worker, task.iter().map(succeeded)).await;
    assert_eq!(rig.state(after).await, RunState::Running);
    rig.turn(&worker, handler.iter().map(succeeded)).await;
    assert_eq!(rig.state(after).await, RunState::Succeeded);
}

#[tokio::test]
async fn a_child_that_depends_on_what_follows_it_fails_at_once() {
    for (task, is_circle) in
        [(None, true), (Some("after"), true), (Some("call"), true), (Some("beside"), false)]
    {
        let mut rig = Rig::new().await;
        let upstream = task.map_or(json!({"workflow": "w"}), |task| json!({"workflow": "w", "task": task}));
        rig.apply(depending("leaf", upstream)).await;
        rig.apply(json!({"name": "child", "tasks": {"call": {"workflow": {"name": "leaf"}}}})).await;
        let tasks = json!({
            "call": {"workflow": {"name": "child"}}, "after": {"needs": ["call"], "noop": {}}, "beside": {"noop": {}},
        });
        let (worker, run) = (rig.worker(1).await, rig.run_of(json!({"name": "w", "tasks": tasks})).await);
        rig.drain(&worker, succeeded).await;
        let run = rig.run(run).await;
        assert_eq!(run.state, if is_circle { RunState::Failed } else { RunState::Succeeded }, "{task:?}");
        assert_eq!(run.reason.is_some_and(|reason| reason.contains("is waiting for this task")), is_circle);
    }
}

#[tokio::test]
async fn a_run_that_depends_on_its_own_period_waits_only_if_another_may_succeed() {
    let mut rig = Rig::new().await;
    let tasks = json!({"wait": {"dependent": {"workflow": "w"}}, "work": {"noop": {}}});
    let (worker, alone) = (rig.worker(2).await, rig.run_of(json!({"name": "w", "tasks": tasks})).await);
    assert_mentions(rig.reason(alone, "wait").await, "would wait for ever");
    rig.drain(&worker, succeeded).await;

    let first = rig.start(json!({"skip": ["wait"]})).await;
    let second = rig.start(json!({})).await;
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.run_states(&[alone, first, second]).await, "failed succeeded succeeded");
}

#[tokio::test]
async fn a_child_is_not_put_in_line_behind_the_run_that_waits_for_it() {
    for (concurrency, is_circle) in
        [(json!(1), true), (json!(2), false), (json!({"key": "${{ params.again }}"}), false)]
    {
        let mut rig = Rig::new().await;
        let again = json!({"if": "params.again", "workflow": {"name": "w", "params": {"again": false}}});
        let workflow = json!({
            "name": "w", "concurrency": concurrency, "params": {"again": true},
            "tasks": {"a": {"noop": {}}}, "handlers": {"success": again},
        });
        let (worker, run) = (rig.worker(1).await, rig.run_of(workflow).await);
        rig.drain(&worker, succeeded).await;
        assert_eq!(rig.state(run).await, RunState::Succeeded);
        let expected = if is_circle { "concurrency limit of 1" } else { "of w succeeded" };
        assert_mentions(rig.reason(run, "handlers[success]").await, expected);
    }
}
