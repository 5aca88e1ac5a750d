//! Concurrency limits and pools.

use std::time::Duration;

use porpoise_engine::{Error, SessionEnd};
use porpoise_schema::{Actor, Project, RunId, RunState, record::Outcome};
use serde_json::{Value, json};

use crate::retention::assert_leaves_nothing;
use crate::rig::{Rig, assert_mentions, ended, failed, flow, names, succeeded};

fn limited(concurrency: Value) -> Value {
    json!({"name": "w", "params": {"k": "eu"}, "concurrency": concurrency, "timeout": "1m", "tasks": {"a": {"noop": {}}}})
}

async fn start_many(rig: &mut Rig, count: usize) -> Vec<RunId> {
    let mut runs = Vec::new();
    for _ in 0..count {
        runs.push(rig.start(json!({})).await);
    }
    runs
}

#[tokio::test]
async fn however_a_run_ends_the_next_starts_and_a_repeated_end_frees_nothing_more() {
    let mut rig = Rig::new().await;
    rig.apply(limited(json!(1))).await;
    let (worker, runs) = (rig.worker(9).await, start_many(&mut rig, 6).await);
    let reason = rig.run(runs[1]).await.reason.unwrap();
    assert_mentions(reason, &format!("limit is reached; 1 of 1 under way ({}), 5 waiting", runs[0]));
    assert_mentions(rig.reason(runs[1], "a").await, "concurrency limit");

    let first = rig.turn(&worker, []).await.remove(0);
    let second = rig.turn(&worker, [succeeded(&first), succeeded(&first)]).await.remove(0);
    assert!(rig.turn(&worker, [succeeded(&first)]).await.is_empty());
    let third = rig.turn(&worker, [failed(&second)]).await.remove(0);
    rig.cancel(runs[4]).await;
    rig.cancel(runs[2]).await;
    assert_eq!(rig.run_states(&runs).await, "succeeded failed running waiting cancelled waiting");
    let fourth = rig.turn(&worker, [ended(&third, Outcome::Cancelled)]).await.remove(0);
    // Its time in line does not count against the last one's timeout.
    rig.pass(Duration::from_secs(60)).await;
    let last = rig.turn(&worker, [ended(&fourth, Outcome::Cancelled)]).await.remove(0);
    rig.turn(&worker, [succeeded(&last)]).await;
    assert_eq!(rig.run_states(&runs).await, "succeeded failed cancelled failed cancelled succeeded");
    assert_eq!(rig.summary(runs[4]).await, "a=cancelled");
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test]
async fn each_policy_deals_with_a_full_limit_in_its_own_way() {
    for (when_full, limit, at_once, at_last) in [
        ("wait", 2, "running running waiting waiting", "succeeded succeeded succeeded succeeded"),
        ("skip", 2, "running running skipped skipped", "succeeded succeeded skipped skipped"),
        ("latest", 1, "running skipped skipped waiting", "succeeded skipped skipped succeeded"),
        ("replace", 1, "running skipped skipped waiting", "cancelled skipped skipped succeeded"),
        ("replace", 3, "running running running waiting", "cancelled succeeded succeeded succeeded"),
    ] {
        let mut rig = Rig::new().await;
        rig.apply(limited(json!({"limit": limit, "when_full": when_full}))).await;
        let (worker, mut runs) = (rig.worker(9).await, start_many(&mut rig, 1).await);
        let first = rig.turn(&worker, []).await.remove(0);
        runs.extend(start_many(&mut rig, 3).await);
        rig.settle().await;
        assert_eq!(rig.run_states(&runs).await, at_once, "{when_full}");
        let others = rig.turn(&worker, [succeeded(&first)]).await;
        rig.turn(&porpoise_engine::Offer { capacity: 0, ..worker.clone() }, others.iter().map(succeeded))
            .await;
        rig.drain(&worker, succeeded).await;
        assert_eq!(rig.run_states(&runs).await, at_last, "{when_full}");
        for run in rig
            .engine
            .runs
            .list(&Project::default(), None, Some(RunState::Skipped), None, 9)
            .await
            .unwrap()
            .items
        {
            assert_mentions(
                run.reason.unwrap(),
                if when_full == "skip" { "was reached" } else { "took its place" },
            );
            assert_eq!(rig.summary(run.id.parse().unwrap()).await, "a=skipped");
        }
        assert_leaves_nothing(&mut rig).await;
    }
}

#[tokio::test]
async fn a_limit_is_by_key_across_versions_and_its_line_is_by_priority() {
    let mut rig = Rig::new().await;
    let rule = |limit| limited(json!({"limit": limit, "key": "${{ params.k }}"}));
    let old = rig.run_of(rule(1)).await;
    let mut edited = rule(1);
    edited["description"] = "edited".into();
    let (new, other) = (rig.run_of(edited).await, rig.start(json!({"params": {"k": "us"}})).await);
    let urgent = rig.start(json!({"priority": "high"})).await;
    assert_eq!(rig.run_states(&[old, new, other, urgent]).await, "running waiting running waiting");
    rig.cancel(old).await;
    assert_eq!(rig.run_states(&[new, urgent]).await, "waiting running");
    let last = rig.run_of(rule(2)).await;
    assert_eq!(rig.run_states(&[new, last]).await, "running waiting");
    let long = rig.prepare(json!({"params": {"k": "x".repeat(257)}}), None).await;
    assert!(matches!(long, Err(Error::Invalid(why)) if why.contains("256 bytes")));
}

fn pooled(count: usize) -> Value {
    flow((0..count).map(|n| (format!("t{n}"), json!({"pool": "db", "retry": {"times": 1, "delay": "1m"}}))))
}

#[tokio::test]
async fn tasks_behind_a_pool_say_so_and_hold_up_no_others() {
    let mut rig = Rig::new().await;
    assert_mentions(&rig.apply(pooled(3000)).await.workflow.warnings[0], "no pool \"db\"");
    let (worker, run) = (rig.worker(4000).await, rig.start(json!({"priority": "highest"})).await);
    rig.settle().await;
    assert_mentions(rig.reason(run, "t7").await, "no pool \"db\"");
    rig.set_pool("db", 2).await;
    rig.apply(
        json!({"name": "other", "tasks": {"free": {"noop": {}}, "shared": {"noop": {}, "pool": "db"}}}),
    )
    .await;
    rig.start_of("other", json!({})).await;
    let claims = rig.turn(&worker, []).await;
    assert_eq!(names(&claims), ["t0", "t1", "free"]);
    assert_eq!(rig.reason(run, "t7").await, "waiting for a place in pool db: 2 of 2 in use, 2999 waiting");

    rig.set_pool("db", 1).await;
    assert!(rig.turn(&worker, [succeeded(&claims[0]), succeeded(&claims[2])]).await.is_empty());
    assert_eq!(names(&rig.turn(&worker, [succeeded(&claims[1])]).await), ["t2"]);
    assert!(matches!(
        rig.engine.pools.delete("db", &Actor::named("tester"), rig.now).await,
        Err(Error::Conflict(_))
    ));
    rig.set_pool("db", 2500).await;
    rig.settle().await;
    assert_eq!(rig.pool("db").await, (2500, 499));
}

#[tokio::test]
async fn a_place_is_given_back_between_attempts_and_however_its_task_ends() {
    let mut rig = Rig::new().await;
    rig.set_pool("db", 1).await;
    let (worker, run) = (rig.worker(9).await, rig.run_of(pooled(4)).await);
    let first = rig.turn(&worker, []).await.remove(0);
    assert_eq!(names(&rig.turn(&worker, [failed(&first)]).await), ["t1"]);
    rig.pass(Duration::from_secs(60)).await;
    rig.engine.sessions.end(worker.session, SessionEnd::Dead, rig.now).await.unwrap();
    assert_eq!(rig.summary(run).await, "t0=queued t1=waiting t2=waiting t3=waiting");
    assert_mentions(rig.reason(run, "t1").await, "was lost");
    rig.cancel(run).await;
    assert_eq!((rig.state(run).await, rig.pool("db").await), (RunState::Cancelled, (0, 0)));
    rig.engine.pools.delete("db", &Actor::named("tester"), rig.now).await.unwrap();
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test]
async fn a_task_at_a_pool_costs_the_same_behind_any_line() {
    let mut costs = Vec::new();
    for count in [10, 2000] {
        let mut rig = Rig::new().await;
        rig.set_pool("db", 1).await;
        let (worker, _) = (rig.worker(1).await, rig.run_of(pooled(count)).await);
        rig.settle().await;
        let (first, before) = (rig.turn(&worker, []).await, rig.engine.store().stats());
        assert_eq!(rig.turn(&worker, first.iter().map(succeeded)).await.len(), 1);
        let cost = rig.engine.store().stats() - before;
        costs.push((cost.commits, cost.keys_read, cost.keys_written));
    }
    assert_eq!((costs[0], costs[0].0), (costs[1], 1));
}
