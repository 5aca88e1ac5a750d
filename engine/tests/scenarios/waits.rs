//! Approvals and child runs, which wait without a worker.

use std::time::Duration;

use porpoise_engine::{Error, MAX_DEPTH};
use porpoise_schema::api::Verdict;
use porpoise_schema::{Actor, Project, RunId, RunState, TaskState, record::Outcome};
use porpoise_store::Faults;
use serde_json::{Value, json};

use crate::rig::{Rig, ended, names, succeeded};

const MINUTE: Duration = Duration::from_secs(60);

fn then_after(task: Value) -> Value {
    json!({"name": "w", "tasks": {"wait": task, "after": {"needs": ["wait"], "noop": {}}}})
}

async fn apply_child(rig: &Rig) {
    rig.apply(json!({"name": "child", "params": {"n": 0}, "tasks": {"inner": {"noop": {}}}})).await;
}

async fn child_of(rig: &Rig, run: RunId) -> RunId {
    rig.task(run, "wait").await.child_run.unwrap().parse().unwrap()
}

#[tokio::test]
async fn an_approval_holds_no_slot_and_is_answered_once() {
    for approved in [true, false] {
        let mut rig = Rig::new().await;
        let worker = rig.worker(1).await;
        let run =
            rig.run_of(then_after(json!({"approval": {"message": "Ship ${{ 1 + 1 }}?"}, "retry": 2}))).await;
        assert!(rig.turn(&worker, []).await.is_empty());
        assert_eq!(rig.reason(run, "wait").await, "waiting for approval: Ship 2?");
        rig.engine
            .control
            .answer_approval(
                run,
                0,
                approved,
                &Actor::named("lead"),
                &Verdict::with_comment("as agreed"),
                rig.now,
            )
            .await
            .unwrap();
        let late = rig
            .engine
            .control
            .answer_approval(
                run,
                0,
                !approved,
                &Actor::named("other"),
                &Verdict::with_comment(""),
                rig.now.after(MINUTE),
            )
            .await;
        assert!(matches!(late, Err(Error::Conflict(_))), "{late:?}");
        let task = rig.task(run, "wait").await;
        if approved {
            assert_eq!(Value::from(task.outputs), json!({"by": "lead", "comment": "as agreed"}));
            assert_eq!(names(&rig.turn(&worker, []).await), ["after"]);
        } else {
            assert_eq!((task.attempt, task.reason.unwrap()), (1, "rejected by lead: as agreed".into()));
            assert_eq!(rig.run(run).await.state, RunState::Failed);
        }
    }
}

#[tokio::test]
async fn a_timeout_or_a_cancel_ends_an_approval() {
    let mut rig = Rig::new().await;
    let late = rig.run_of(then_after(json!({"approval": {}, "timeout": "1m"}))).await;
    let cancelled = rig.start(json!({})).await;
    rig.engine.control.cancel(cancelled, &Actor::named("tester"), rig.now).await.unwrap();
    rig.pass(MINUTE).await;
    assert_eq!(rig.reason(late, "wait").await, "timed out after 1m");
    assert_eq!(rig.summary(cancelled).await, "after=cancelled wait=cancelled");
    rig.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_child_is_started_once_an_attempt_and_passes_its_end_up() {
    for seed in 0..20 {
        let mut rig = Rig::seeded(seed).await;
        apply_child(&rig).await;
        let worker = rig.worker(1).await;
        rig.apply(then_after(
            json!({"workflow": {"name": "child", "params": {"n": "${{ 6 * 7 }}"}}, "retry": 1}),
        ))
        .await;
        rig.memory.set_faults(Faults { conflict: 0.3, unknown: 0.3, ..Faults::default() });
        let run = rig.start(json!({"priority": "high"})).await;
        rig.memory.set_faults(Faults::default());
        let child = rig.run(child_of(&rig, run).await).await;
        assert_eq!(
            (child.params["n"].clone(), child.priority.as_str(), child.parent),
            (json!(42), "high", Some(run.to_string()))
        );

        let mut outcomes = [Outcome::Failed, Outcome::Succeeded, Outcome::Succeeded].into_iter();
        assert_eq!(
            rig.drain(&worker, |claim| ended(claim, outcomes.next().unwrap())).await,
            ["inner", "inner", "after"]
        );
        assert_eq!(rig.task(run, "wait").await.outputs["run_id"], child_of(&rig, run).await.to_string());
        assert_eq!(
            rig.engine
                .runs
                .list(&Project::default(), Some("child"), None, None, 10)
                .await
                .unwrap()
                .items
                .len(),
            2
        );
        rig.assert_at_rest().await;
    }
}

#[tokio::test]
async fn a_cancel_or_a_timeout_reaches_the_child_and_waits_for_it() {
    for (cancels, state) in [(true, TaskState::Cancelled), (false, TaskState::Failed)] {
        let mut rig = Rig::new().await;
        apply_child(&rig).await;
        let worker = rig.worker(1).await;
        let run = rig.run_of(then_after(json!({"workflow": {"name": "child"}, "timeout": "2m"}))).await;
        let inner = rig.turn(&worker, []).await.remove(0);
        if cancels {
            rig.engine.control.cancel(run, &Actor::named("tester"), rig.now).await.unwrap();
        }
        rig.pass(if cancels { Duration::ZERO } else { 2 * MINUTE }).await;
        assert!(rig.engine.sessions.held(worker.session, worker.epoch).await.unwrap()[0].1.cancelled);
        assert_eq!(rig.run(run).await.state, RunState::Running);
        rig.turn(&worker, [ended(&inner, Outcome::Cancelled)]).await;
        rig.pass(MINUTE * 2).await;
        assert_eq!(rig.task(run, "wait").await.state, state);
        assert!(rig.run(run).await.state.has_ended());
        rig.assert_at_rest().await;
    }
}

#[tokio::test]
async fn a_child_that_cannot_start_fails_its_task_with_the_cause() {
    for (child, cause) in [
        (json!({"name": "absent"}), "no workflow"),
        (json!({"name": "child", "params": {"m": 1}}), "`m`"),
        (json!({"name": "w"}), "limited to 16 levels"),
    ] {
        let mut rig = Rig::new().await;
        apply_child(&rig).await;
        let (worker, run) = (rig.worker(1).await, rig.run_of(then_after(json!({"workflow": child}))).await);
        assert!(rig.drain(&worker, succeeded).await.is_empty());
        let (reason, runs) = (
            rig.reason(run, "wait").await,
            rig.engine.runs.list(&Project::default(), None, None, None, 100).await.unwrap().items,
        );
        assert!(reason.contains(cause), "{reason}");
        assert!(runs.len() <= MAX_DEPTH as usize + 1 && runs.iter().all(|run| run.state == RunState::Failed));
    }
}

#[tokio::test]
async fn a_child_that_ends_among_the_claims_does_not_halt_a_run_that_was_just_claimed_for() {
    let mut rig = Rig::new().await;
    apply_child(&rig).await;
    let tasks = json!({"wait": {"workflow": {"name": "child"}}, "other": {"noop": {}}});
    let run = rig.run_of(json!({"name": "w", "on_failure": "stop", "tasks": tasks})).await;
    // Before the child's sweep, so that it is the claim that finds its task halted.
    rig.engine.control.cancel(child_of(&rig, run).await, &Actor::named("tester"), rig.now).await.unwrap();
    let worker = rig.worker(2).await;
    assert_eq!(names(&rig.turn(&worker, []).await), ["other"]);
    assert_eq!(rig.summary(run).await, "other=running wait=waiting");
    rig.settle().await;
    assert_eq!(rig.summary(run).await, "other=running wait=failed");
    assert!(rig.engine.sessions.held(worker.session, worker.epoch).await.unwrap()[0].1.cancelled);
}
