//! Handlers and deadlines.

use std::time::Duration;

use porpoise_schema::{RunState, record::Outcome};
use serde_json::{Value, json};

use crate::rig::{Rig, assert_mentions, ended, failed, failing, names, succeeded};

const MINUTE: Duration = Duration::from_secs(60);

fn handled() -> Value {
    let handlers = json!({"failure": {"noop": {}}, "success": {"noop": {}}, "late": {"noop": {}}});
    json!({"name": "w", "deadline": "1m", "timeout": "2m", "on_failure": "stop", "handlers": handlers, "tasks": {"a": {"noop": {}}}})
}

#[tokio::test]
async fn each_ending_runs_its_own_handler_once_and_a_cancel_runs_none() {
    let mut rig = Rig::new().await;
    let (worker, run) = (rig.worker(2).await, rig.run_of(handled()).await);
    assert_eq!(rig.drain(&worker, failing(&["a"])).await, ["a", "handlers[failure]"]);
    assert_eq!(rig.summary(run).await, "a=failed handlers[failure]=succeeded");
    assert_eq!(rig.reason(run, "handlers[late]").await, "its event did not come");
    rig.retry(run, json!({})).await.unwrap();
    assert_eq!(rig.drain(&worker, succeeded).await, ["a", "handlers[success]"]);
    let cancelled = rig.start(json!({})).await;
    rig.cancel(cancelled).await;
    assert!(rig.drain(&worker, succeeded).await.is_empty());
    assert_eq!(rig.run_states(&[run, cancelled]).await, "succeeded cancelled");
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn a_handler_that_fails_or_is_cancelled_is_visible_and_leaves_the_verdict() {
    let mut rig = Rig::new().await;
    let (worker, run) = (rig.worker(1).await, rig.run_of(handled()).await);
    rig.drain(&worker, failing(&["handlers[success]"])).await;
    let ended = rig.run(run).await;
    assert_eq!(
        (ended.state, ended.reason.unwrap()),
        (RunState::Succeeded, "handlers[success] failed: it said so".into())
    );

    let stuck = rig.start(json!({})).await;
    let a = rig.turn(&worker, []).await;
    rig.turn(&porpoise_engine::Offer { capacity: 0, ..worker }, a.iter().map(failed)).await;
    assert_mentions(rig.run(stuck).await.reason.unwrap(), "it ends as failed once its handlers have");
    rig.cancel(stuck).await;
    assert_eq!(
        (rig.state(stuck).await, rig.summary(stuck).await),
        (RunState::Failed, "a=failed handlers[failure]=cancelled".into())
    );
}

#[tokio::test]
async fn a_deadline_kills_nothing_and_its_handler_outlives_a_pause_and_a_timeout() {
    let mut rig = Rig::new().await;
    let (worker, run) = (rig.worker(2).await, rig.run_of(handled()).await);
    let a = rig.turn(&worker, []).await.remove(0);
    rig.set_paused(run, true).await;
    rig.pass(MINUTE - Duration::from_millis(1)).await;
    assert!(!rig.run(run).await.late);
    rig.pass(Duration::from_millis(1)).await;
    let late = rig.turn(&worker, []).await;
    let held = async |rig: &Rig| {
        Vec::from_iter(
            rig.engine
                .sessions
                .held(worker.session, worker.epoch)
                .await
                .unwrap()
                .iter()
                .map(|it| it.1.cancelled),
        )
    };
    assert_eq!(
        (rig.run(run).await.late, names(&late), held(&rig).await),
        (true, vec!["handlers[late]"], vec![false, false])
    );
    rig.pass(MINUTE).await;
    assert_eq!(held(&rig).await, [true, false]);
    let failure = rig.turn(&worker, [ended(&a, Outcome::Cancelled)]).await;
    assert_eq!(failure[0].run.reason(), "timed out after 2m");
    rig.turn(&worker, failure.iter().map(succeeded)).await;
    assert!(!rig.state(run).await.has_ended());
    rig.turn(&worker, late.iter().map(succeeded)).await;
    rig.retry(run, json!({})).await.unwrap();
    assert_eq!(rig.drain(&worker, succeeded).await, ["a", "handlers[success]"]);
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn a_run_is_late_in_line_too_and_when_it_ends_before_its_timer_fires() {
    let mut rig = Rig::new().await;
    let mut file = handled();
    file["concurrency"] = json!(1);
    let (worker, runs) = (
        rig.worker(4).await,
        [rig.run_of(file).await, rig.start(json!({})).await, rig.start(json!({})).await],
    );
    let a = rig.turn(&worker, []).await;
    rig.now = rig.now.after(MINUTE);
    assert_eq!(
        names(&rig.turn(&worker, a.iter().map(succeeded)).await),
        ["handlers[late]", "handlers[success]"]
    );
    rig.settle().await;
    assert_eq!(rig.summary(runs[1]).await, "a=pending handlers[late]=queued");
    rig.cancel(runs[2]).await;
    assert_eq!(rig.run_states(&runs).await, "running waiting cancelled");
}
