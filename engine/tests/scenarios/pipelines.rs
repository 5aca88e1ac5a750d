//! Batches that overlap, and what a gateway remembers between them.

use std::time::Duration;

use porpoise_engine::{Batch, Claim, Error, Offer, Report, StartRequest};
use porpoise_schema::{AttemptId, RunId, RunState, api::StartRun};
use serde_json::json;

use crate::rig::{Rig, flow, names, succeeded};

fn batch(worker: &Offer, reports: impl IntoIterator<Item = Report>) -> Batch {
    Batch { reports: reports.into_iter().collect(), offers: vec![worker.clone()], ..Batch::default() }
}

/// A worker that holds the first tasks of three chains.
async fn three_chains() -> (Rig, Offer, Vec<Claim>) {
    let mut rig = Rig::new().await;
    rig.apply(flow([("a", json!({})), ("b", json!({"needs": ["a"]}))])).await;
    for _ in 0..3 {
        rig.start(json!({})).await;
    }
    let worker = rig.worker(3).await;
    let claims = rig.turn(&worker, []).await;
    (rig, worker, claims)
}

fn slow_store(rig: &Rig) {
    rig.memory.set_faults(porpoise_store::Faults { latency: Duration::from_millis(5), ..Default::default() });
}

#[tokio::test(start_paused = true)]
async fn batches_of_one_worker_overlap_and_keep_its_count() {
    let (rig, worker, claims) = three_chains().await;
    slow_store(&rig);
    let pipeline = rig.engine.scheduler.pipeline();
    let batches = [batch(&worker, [succeeded(&claims[0])]), batch(&worker, [succeeded(&claims[1])])];
    let staged = [pipeline.stage(&batches[0], rig.now).await, pipeline.stage(&batches[1], rig.now).await];
    for (mut staged, batch) in staged.into_iter().zip(&batches) {
        assert!(staged.settle().await, "it commits at its first try");
        let outcome = staged.finish(batch, rig.now).await.unwrap();
        assert_eq!((names(&outcome.claims), outcome.leases[&worker.session].unwrap().held), (vec!["b"], 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_that_moves_between_two_batches_gets_nothing_from_the_second() {
    let (rig, worker, claims) = three_chains().await;
    slow_store(&rig);
    let pipeline = rig.engine.scheduler.pipeline();
    let [first, second] = [0, 1].map(|at| batch(&worker, [succeeded(&claims[at])]));
    let (earlier, mut later) =
        (pipeline.stage(&first, rig.now).await, pipeline.stage(&second, rig.now).await);
    earlier.finish(&first, rig.now).await.unwrap();
    // A new stream changes nothing but the lease.
    let moved = porpoise_schema::record::Worker { epoch: 99, ..(*worker.worker).clone() };
    rig.engine.sessions.attach(worker.session, &moved, true).await.unwrap();
    assert!(!later.settle().await);
    let outcome = later.finish(&second, rig.now).await.unwrap();
    let lease = outcome.leases[&worker.session].unwrap();
    assert_eq!((outcome.claims.len(), lease.epoch, lease.held), (0, Some(99), 2));
}

#[tokio::test]
async fn a_report_of_a_task_that_its_run_lacks_is_dropped() {
    let (rig, worker, claims) = three_chains().await;
    for task in [2, 1 << 30, 1 << 31, u32::MAX] {
        let report = Report { attempt: AttemptId { task, ..claims[0].attempt }, ..succeeded(&claims[0]) };
        assert!(rig.turn(&worker, [report]).await.is_empty());
    }
    assert_eq!(rig.state(claims[0].attempt.run).await, RunState::Running);
}

#[tokio::test]
async fn a_start_on_a_remembered_version_is_refused_once_there_is_a_newer() {
    let mut rig = Rig::new().await;
    rig.run_of(flow([("old", json!({}))])).await;
    let body = &StartRun::default();
    let start = async |rig: &Rig, id| {
        let request =
            StartRequest { id: RunId([id; 16]), workflow: "w", body, idempotency_key: None, by: "tester" };
        let starts = vec![rig.engine.starts.prepare_from_memory(&request, rig.now).await.unwrap()];
        rig.engine
            .scheduler
            .dispatch(&Batch { starts, ..Batch::default() }, rig.now)
            .await
            .unwrap()
            .starts
            .remove(0)
    };
    assert!(start(&rig, 1).await.is_ok());
    rig.apply(flow([("new", json!({}))])).await;
    assert!(matches!(start(&rig, 2).await, Err(Error::Conflict(_))));
    assert!(rig.engine.runs.get(RunId([2; 16])).await.is_err());
}

#[tokio::test]
async fn quick_tasks_go_to_few_workers_and_slow_ones_to_many() {
    for (takes, workers_woken) in [(Duration::from_millis(1), 1), (Duration::from_secs(1), 4)] {
        let mut rig = Rig::new().await;
        rig.apply(flow([("a", json!({}))])).await;
        let mut offers = Vec::new();
        for _ in 0..4 {
            offers.push(rig.worker(4).await);
        }
        rig.start(json!({})).await;
        let first = rig.turn(&offers[0], []).await;
        rig.pass(takes).await;
        rig.turn(&offers[0], first.iter().map(succeeded)).await;

        let mut batch = Batch { offers, ..Batch::default() };
        for _ in 0..4 {
            batch.starts.push(rig.prepared(json!({}), None).await);
        }
        let claims = rig.engine.scheduler.dispatch(&batch, rig.now).await.unwrap().claims;
        let sessions = std::collections::BTreeSet::from_iter(claims.iter().map(|claim| claim.session));
        assert_eq!((claims.len(), sessions.len()), (4, workers_woken));
    }
}
