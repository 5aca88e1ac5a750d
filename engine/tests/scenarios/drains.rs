use std::time::Duration;

use porpoise_schema::record::Outcome;
use serde_json::json;

use crate::rig::{Rig, assert_mentions, ended, flow, names, succeeded, tester};

#[tokio::test(start_paused = true)]
async fn a_drained_worker_ends_what_it_has_and_gets_nothing_more_even_after_a_restart() {
    let mut rig = Rig::new().await;
    let id = rig.run_of(flow([("a", json!({})), ("b", json!({"needs": ["a"]}))])).await;
    let worker = rig.worker(2).await;
    let claims = rig.turn(&worker, []).await;
    rig.engine.drains.drain("w1", None, &tester(), rig.now).await.unwrap();
    rig.engine
        .drains
        .stop_overdue(worker.session, rig.now.after(Duration::from_secs(1 << 30)))
        .await
        .unwrap();
    assert!(!rig.engine.sessions.held(worker.session, worker.epoch).await.unwrap()[0].1.cancelled);
    assert!(rig.turn(&worker, [succeeded(&claims[0])]).await.is_empty());
    assert_mentions(rig.reason(id, "b").await, "drained");

    let restarted = rig.worker_with(2, |it| it.name = "w1".into()).await;
    assert!(rig.turn(&restarted, []).await.is_empty());
    rig.engine.drains.resume("w1", &tester(), rig.now).await.unwrap();
    assert_eq!(names(&rig.turn(&restarted, []).await), ["b"]);
    assert_mentions(rig.engine.drains.drain("w9", None, &tester(), rig.now).await.unwrap_err(), "no worker");
}

#[tokio::test(start_paused = true)]
async fn a_drain_with_a_timeout_then_stops_the_attempts_and_says_so() {
    let (mut rig, limit) = (Rig::new().await, Duration::from_secs(30));
    let (id, worker) = (rig.run_of(flow([("a", json!({}))])).await, rig.worker(1).await);
    let claims = rig.turn(&worker, []).await;
    rig.engine.drains.drain("w1", Some(limit), &tester(), rig.now).await.unwrap();
    for (after, is_stopped) in [(limit / 2, false), (limit, true)] {
        rig.engine.drains.stop_overdue(worker.session, rig.now.after(after)).await.unwrap();
        assert_eq!(
            rig.engine.sessions.held(worker.session, worker.epoch).await.unwrap()[0].1.cancelled,
            is_stopped
        );
    }
    rig.turn(&worker, [ended(&claims[0], Outcome::Cancelled)]).await;
    assert_mentions(rig.reason(id, "a").await, "attempt 1 was lost: it said so while its worker was drained");
}
