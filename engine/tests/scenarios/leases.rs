use std::{sync::Arc, time::Duration};

use porpoise_engine::{Batch, Error, LogPiece, MAX_LOSSES, Offer, Report, SessionEnd};
use porpoise_schema::record::{Outcome, Status, Worker};
use porpoise_schema::{RunState, TaskState};
use porpoise_store::Faults;
use serde_json::json;

use crate::rig::{Rig, ended, flow, succeeded};

/// What a gateway would conclude if the worker's count stayed as it is now.
async fn silence(rig: &Rig, worker: &Offer) -> SessionEnd {
    let sessions = rig.engine.sessions.all().await.unwrap();
    SessionEnd::Silent {
        beats: sessions.iter().find(|(session, _)| *session == worker.session).unwrap().1.beats,
    }
}

async fn lose(rig: &Rig, worker: &Offer) {
    assert_eq!(rig.engine.sessions.end(worker.session, silence(rig, worker).await, rig.now).await, Ok(true));
}

#[tokio::test]
async fn a_session_made_again_is_not_ended_for_the_silence_of_the_first() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let seen_by_another_gateway = silence(&rig, &worker).await;
    lose(&rig, &worker).await;
    let again = Worker { epoch: worker.epoch + 1, ..Worker::clone(&worker.worker) };
    rig.engine.sessions.attach(worker.session, &again, false).await.unwrap();
    assert_eq!(rig.engine.sessions.end(worker.session, seen_by_another_gateway, rig.now).await, Ok(false));
}

#[tokio::test(start_paused = true)]
async fn of_many_gateways_that_race_for_one_task_one_wins() {
    let mut rig = Rig::new().await;
    rig.run_of(flow([("a", json!({}))])).await;
    let mut batches = Vec::new();
    for _ in 0..10 {
        batches.push(Batch { offers: vec![rig.worker(1).await], ..Batch::default() });
    }
    rig.memory.set_faults(Faults { latency: Duration::from_millis(3), ..Faults::default() });
    let outcomes = futures::future::try_join_all(
        batches.iter().map(|batch| rig.engine.scheduler.dispatch(batch, rig.now)),
    )
    .await;
    assert_eq!(outcomes.unwrap().iter().map(|outcome| outcome.claims.len()).sum::<usize>(), 1);
    assert!(rig.engine.store().stats().conflicts > 0, "they did race");
}

#[tokio::test]
async fn a_lost_worker_uses_no_retry_and_all_that_it_sends_later_is_refused() {
    let mut rig = Rig::new().await;
    let (lost, next) = (rig.worker(1).await, rig.worker(1).await);
    let run = rig.run_of(flow([("a", json!({"retry": {"times": 1, "delay": "0s"}}))])).await;
    let first = rig.turn(&lost, []).await.remove(0);
    lose(&rig, &lost).await;
    assert!(
        rig.reason(run, "a")
            .await
            .starts_with("attempt 1 was lost: worker w1 did not renew its lease of 1m; ")
    );

    let late = Report { outputs: br#"{"late":"1"}"#.into(), log_tail: b"late".into(), ..succeeded(&first) };
    assert!(rig.turn(&lost, [late.clone()]).await.is_empty());
    assert_eq!(
        rig.engine.sessions.renew(lost.session, lost.epoch, &Status::default()).await,
        Err(Error::SessionEnded)
    );
    assert_eq!(rig.engine.sessions.attach(lost.session, &lost.worker, true).await, Err(Error::SessionEnded));
    rig.engine
        .logs
        .append(lost.session, "", &[LogPiece { attempt: first.attempt, offset: 0, data: b"late" }])
        .await
        .unwrap();
    assert_eq!(rig.engine.logs.read(first.attempt, 0).await.unwrap().data, b"");

    let second = rig.turn(&next, [late.clone(), Report { session: next.session, ..late }]).await;
    let third = rig.turn(&next, [ended(&second[0], Outcome::Failed)]).await;
    rig.turn(&next, third.iter().map(succeeded)).await;
    let task = rig.task(run, "a").await;
    assert_eq!((task.state, task.attempt, task.outputs.len()), (TaskState::Succeeded, 3, 0));
}

#[tokio::test]
async fn a_renewal_or_a_result_between_the_scan_and_the_expiry_stands() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let run = rig.run_of(flow([("a", json!({}))])).await;
    let claims = rig.turn(&worker, []).await;
    let scanned = silence(&rig, &worker).await;
    rig.engine.sessions.renew(worker.session, worker.epoch, &Status::default()).await.unwrap();
    assert_eq!(rig.engine.sessions.end(worker.session, scanned, rig.now).await, Ok(false));

    rig.turn(&worker, [succeeded(&claims[0]), ended(&claims[0], Outcome::Failed)]).await;
    lose(&rig, &worker).await;
    assert_eq!(rig.summary(run).await, "a=succeeded");
}

#[tokio::test]
async fn a_task_that_must_not_repeat_fails_when_lost_but_not_when_it_never_started() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let run = rig.run_of(flow([("pay", json!({"on_lost": "fail", "retry": {"times": 3}}))])).await;
    let returned = rig.turn(&worker, []).await;
    assert_eq!(rig.turn(&worker, [ended(&returned[0], Outcome::Returned)]).await[0].attempt.number, 2);
    lose(&rig, &worker).await;
    assert_eq!(
        rig.reason(run, "pay").await,
        "worker w1 did not renew its lease of 1m; its outcome is unknown, and on_lost is fail"
    );
    assert_eq!(rig.run(run).await.state, RunState::Failed);
}

#[tokio::test]
async fn a_task_that_kills_every_worker_stops_at_the_cap() {
    let mut rig = Rig::new().await;
    let run = rig.run_of(flow([("deadly", json!({}))])).await;
    for _ in 0..MAX_LOSSES {
        let worker = rig.worker(1).await;
        assert_eq!(rig.turn(&worker, []).await.len(), 1);
        lose(&rig, &worker).await;
    }
    assert_eq!(
        rig.reason(run, "deadly").await,
        "worker w5 did not renew its lease of 1m; it has lost its worker 5 times"
    );
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn a_task_that_fits_on_no_worker_uses_no_retry_and_stops_at_the_cap() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let run = rig.run_of(flow([("huge", json!({"on_lost": "fail", "retry": {"times": 9}}))])).await;
    let mut claims = rig.turn(&worker, []).await;
    for number in 1..=MAX_LOSSES {
        assert_eq!(claims[0].attempt.number, number);
        claims = rig.turn(&worker, [ended(&claims[0], Outcome::NoRoom)]).await;
    }
    assert!(rig.reason(run, "huge").await.ends_with("; 5 of its attempts found no room or were lost"));
    assert_eq!((claims.len(), rig.run(run).await.state), (0, RunState::Failed));
}

#[tokio::test]
async fn a_large_worker_is_released_whole() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1000).await;
    let run = rig.run_of(flow((0..1000).map(|n| (n, json!({}))))).await;
    rig.settle().await;
    assert_eq!(rig.turn(&worker, []).await.len() + rig.turn(&worker, []).await.len(), 1000);
    lose(&rig, &worker).await;
    assert!(rig.states(run).await.values().all(|&state| state == TaskState::Queued));
    assert_eq!(rig.engine.sessions.all().await.unwrap(), []);
}

#[tokio::test]
async fn after_a_move_the_attempt_goes_on_and_only_the_new_stream_claims() {
    let mut rig = Rig::new().await;
    let old = rig.worker(1).await;
    let run = rig.run_of(flow([("a", json!({})), ("b", json!({}))])).await;
    let a = rig.turn(&old, []).await.remove(0);
    let moved = Worker { epoch: 99, ..(*old.worker).clone() };
    let thief = Worker { owner: "another token".into(), ..moved.clone() };
    assert_eq!(rig.engine.sessions.attach(old.session, &thief, true).await, Err(Error::SessionEnded));
    rig.engine.sessions.attach(old.session, &moved, true).await.unwrap();
    let new = Offer { epoch: 99, worker: Arc::new(moved), ..old.clone() };

    assert_eq!(
        rig.engine.sessions.renew(old.session, old.epoch, &Status::default()).await,
        Err(Error::SessionMoved)
    );
    assert!(rig.turn(&new, []).await.is_empty(), "its one slot is still in use");
    assert!(rig.turn(&old, [succeeded(&a)]).await.is_empty());
    assert_eq!(rig.turn(&new, [succeeded(&a)]).await.len(), 1);
    assert_eq!(rig.task(run, "a").await.attempt, 1);
}

#[tokio::test]
async fn a_log_reads_back_once_however_its_appends_were_repeated() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    rig.run_of(flow([("a", json!({}))])).await;
    let claim = rig.turn(&worker, []).await.remove(0);
    let text: Vec<u8> = (0..300_000u32).map(|n| (n % 251) as u8).collect();
    for (start, end) in [(0, 10), (0, 150_000), (0, 10), (100_000, 299_990)] {
        let piece = LogPiece { attempt: claim.attempt, offset: start as u64, data: &text[start..end] };
        rig.engine.logs.append(worker.session, "", &[piece]).await.unwrap();
    }
    rig.turn(
        &worker,
        [Report { log_offset: 299_990, log_tail: text[299_990..].into(), ..succeeded(&claim) }],
    )
    .await;
    for offset in [0, 5, 123_456, 300_000] {
        assert!(rig.engine.logs.read(claim.attempt, offset as u64).await.unwrap().data == text[offset..]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_claim_whose_commit_is_unknown_is_returned_or_said_to_be_in_doubt() {
    let mut hidden = 0;
    for seed in 0..20 {
        let mut rig = Rig::seeded(seed).await;
        let worker = rig.worker(2).await;
        rig.run_of(flow([("a", json!({}))])).await;
        rig.memory.set_faults(Faults { unknown: 0.6, ..Faults::default() });
        let batch = Batch { offers: vec![worker.clone()], ..Batch::default() };
        let outcome = rig.engine.scheduler.dispatch(&batch, rig.now).await.unwrap();
        assert_eq!(rig.engine.sessions.held(worker.session, worker.epoch).await.unwrap().len(), 1);
        assert!(outcome.claims.len() == 1 || outcome.in_doubt.contains(&worker.session));
        hidden += usize::from(outcome.claims.is_empty());
    }
    assert!(hidden > 0);
}
