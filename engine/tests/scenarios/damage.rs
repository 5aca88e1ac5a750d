//! Records that this build cannot read.

use std::time::Duration;

use porpoise_engine::{Error, repair};
use porpoise_schema::record::{End, Job, JobKind, Run, Task, Token};
use porpoise_schema::{Actor, AttemptId, Digest, Project, Role, RunId, RunState, TaskState, api, keys};
use porpoise_store::Loss;
use prost::Message;
use serde_json::json;

use crate::retention::{KEEP_NONE, tidy_after};
use crate::rig::{Rig, assert_mentions, failed, flow, names, succeeded};

const UNKNOWN: i32 = 99;

async fn change<T: Message + Default>(rig: &Rig, key: Vec<u8>, change: impl FnOnce(&mut T)) {
    let mut record = T::decode(&*rig.stored(&key).await.unwrap()).unwrap();
    change(&mut record);
    rig.overwrite(key, &record.encode_to_vec()).await;
}

#[tokio::test]
async fn an_unknown_outcome_is_no_success() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let run = rig.run_of(flow([("a", json!({})), ("b", json!({"needs": ["a"]}))])).await;
    rig.turn(&worker, []).await;
    let end = Some(Box::new(End { outcome: UNKNOWN, ..End::default() }));
    let result = Job { kind: JobKind::Finish.into(), offset: 1, end, ..Job::default() };
    rig.overwrite(keys::timer(0, run, &result), &result.encode_to_vec()).await;
    rig.settle().await;
    assert_eq!(rig.summary(run).await, "a=running b=pending");
    assert_mentions(rig.run(run).await.reason.unwrap(), "99 is no outcome");
    rig.cancel(run).await;
    assert_eq!(rig.summary(run).await, "a=cancelled b=cancelled");

    let other = rig.start(json!({})).await;
    let idle = rig.worker(1).await;
    rig.drain(&idle, failed).await;
    let spoil = |task: &mut Task| task.attempt.as_mut().unwrap().end.as_mut().unwrap().outcome = UNKNOWN;
    change(&rig, keys::task(other, 0), spoil).await;
    let attempts = rig.engine.tasks.attempts(AttemptId { run: other, task: 0, number: 1 }, 10).await;
    assert!(matches!(attempts, Err(Error::Damaged(_))));
}

#[tokio::test]
async fn a_token_of_an_unknown_role_admits_nobody_and_can_be_revoked() {
    let (rig, secret) = (Rig::new().await, Digest::of(b"secret"));
    let new = api::TokenRequest {
        name: "t".into(),
        role: Role::Worker,
        groups: Vec::new(),
        projects: Vec::new(),
        expires_in: None,
    };
    rig.engine.tokens.create(new, secret, &Actor::named("tester"), rig.now).await.unwrap();
    for key in [keys::token(secret), keys::token_name("t")] {
        change(&rig, key, |token: &mut Token| token.role = UNKNOWN).await;
    }
    assert!(matches!(rig.engine.tokens.find(secret).await, Err(Error::Damaged(_))));
    rig.engine.tokens.revoke("t", |_| true, &Actor::named("tester"), rig.now).await.unwrap();
    assert!(rig.engine.tokens.find(secret).await.unwrap().is_none());
}

async fn spoil(rig: &mut Rig, run: RunId, how: &str) {
    let key = keys::run(run);
    match how {
        "garbage" => rig.overwrite(key, b"\xff\xff").await,
        "empty" => rig.overwrite(key, b"").await,
        "state" => change(rig, key, |run: &mut Run| run.state = UNKNOWN).await,
        "halt" => change(rig, key, |run: &mut Run| run.halt = UNKNOWN).await,
        "plan" => change(rig, key, |run: &mut Run| run.definition = vec![7; 32]).await,
        "task" => rig.overwrite(keys::task(run, 0), b"\xff\xff").await,
        "task state" => change(rig, keys::task(run, 1), |task: &mut Task| task.state = UNKNOWN).await,
        other => panic!("{other}"),
    }
    rig.engine = rig.other_engine().await;
}

#[tokio::test]
async fn a_run_that_cannot_be_read_is_cancelled_and_gives_up_all_that_it_held() {
    for how in ["garbage", "empty", "state", "halt", "plan", "task", "task state"] {
        let mut rig = Rig::new().await;
        rig.set_pool("db", 1).await;
        rig.apply(json!({"name": "leaf", "tasks": {"ask": {"approval": {}}}})).await;
        rig.apply(json!({"name": "w", "concurrency": 1, "timeout": "1h", "tasks": {
            "running": {"noop": {}, "pool": "db"},
            "in_line": {"noop": {}, "pool": "db"},
            "queued": {"noop": {}},
            "ask": {"approval": {}},
            "child": {"workflow": {"name": "leaf"}},
            "wait": {"dependent": {"workflow": "absent"}},
        }}))
        .await;
        rig.apply(json!({"name": "top", "tasks": {"call": {"workflow": {"name": "w"}}}})).await;
        let watch = json!({"dependent": {"workflow": "w", "if_failed": "fail"}});
        rig.apply(json!({"name": "watcher", "tasks": {"wait": watch}})).await;
        let (worker, top) = (rig.worker(1).await, rig.start_of("top", json!({})).await);
        let watcher = rig.start_of("watcher", json!({})).await;
        let child_of =
            async |rig: &Rig, run, task| rig.task(run, task).await.child_run.unwrap().parse().unwrap();
        let bad: RunId = child_of(&rig, top, "call").await;
        let leaf = child_of(&rig, bad, "child").await;
        let next = rig.start(json!({"time": "2030-02-01T00:00:00Z"})).await;
        let claims = rig.turn(&worker, []).await;
        assert_eq!(names(&claims), ["running"]);

        spoil(&mut rig, bad, how).await;
        rig.cancel(bad).await;
        let states = rig.run_states(&[bad, top, leaf, watcher, next]).await;
        assert_eq!(states, "cancelled failed cancelled failed running", "{how}");
        let run = rig.run(bad).await;
        assert_eq!(run.workflow, "w");
        assert_mentions(run.reason.unwrap(), "given up by tester, since");
        assert!(rig.states(bad).await.values().all(|&state| state == TaskState::Cancelled), "{how}");
        assert!(rig.engine.sessions.held(worker.session, worker.epoch).await.unwrap()[0].1.cancelled);
        assert_eq!(rig.engine.runs.actions(bad, 0, 10).await.unwrap().items.len(), 1, "{how}");
        assert!(rig.retry(bad, json!({})).await.is_err());

        rig.cancel(next).await;
        rig.turn(&worker, claims.iter().map(succeeded)).await;
        rig.cancel(bad).await;
        assert_eq!(rig.pool("db").await, (0, 0));
        assert!(rig.engine.waiting.approvals(&Project::default(), None, 10).await.unwrap().items.is_empty());
        rig.assert_at_rest().await;
        tidy_after(&mut rig, Duration::from_secs(60), KEEP_NONE).await;
        assert!(
            rig.engine.runs.list(&Project::default(), None, None, None, 10).await.unwrap().items.is_empty(),
            "{how}"
        );
    }
}

#[tokio::test]
async fn a_damaged_run_that_had_ended_keeps_its_state() {
    let mut rig = Rig::new().await;
    let (worker, run) = (rig.worker(1).await, rig.run_of(flow([("a", json!({}))])).await);
    rig.drain(&worker, failed).await;
    spoil(&mut rig, run, "garbage").await;
    assert_eq!(rig.state(run).await, RunState::Failed);
    assert_eq!(
        rig.engine
            .runs
            .list(&Project::default(), None, Some(RunState::Failed), None, 10)
            .await
            .unwrap()
            .items
            .len(),
        1
    );
    rig.cancel(run).await;
    assert_eq!(rig.state(run).await, RunState::Failed);
}

#[tokio::test]
async fn a_run_that_was_given_up_does_not_stop_a_repair() {
    let mut rig = Rig::new().await;
    let run = rig.run_of(flow([("a", json!({}))])).await;
    spoil(&mut rig, run, "garbage").await;
    rig.cancel(run).await;
    let loss = Loss { ranges: vec![keys::all_run_indexes()], ..Loss::default() };
    let gone = repair(rig.engine.store().clone(), &loss, rig.now).await.unwrap();
    assert_eq!((gone.runs, gone.other), ([(run, Some("w".into()))].into(), Vec::new()));
}

#[tokio::test]
async fn a_damaged_list_of_what_dependents_name_leaves_none_waiting() {
    let mut rig = Rig::new().await;
    rig.apply(flow([("a", json!({}))])).await;
    rig.apply(json!({"name": "d", "tasks": {"wait": {"dependent": {"workflow": "w", "task": "a"}}}})).await;
    let (worker, run) = (rig.worker(1).await, rig.start_of("d", json!({})).await);
    rig.overwrite(keys::subscriptions("w"), b"\xff\xff").await;
    rig.start(json!({})).await;
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.state(run).await, RunState::Succeeded);
}
