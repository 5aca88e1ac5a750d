//! What a claim costs among many projects, in round trips and keys.

use std::time::Duration;

use porpoise_engine::{Batch, Offer};
use porpoise_schema::Project;
use serde_json::json;
use tokio::time::Instant;

use super::{distant, owners, wide};
use crate::rig::{Rig, succeeded};

const ROUND_TRIP: Duration = Duration::from_millis(10);

/// The round trips, keys read and keys written of a commit that records the results of all of a worker's slots, and
/// fills them again.
async fn hop(rig: &Rig, worker: &Offer) -> (u128, u64, u64) {
    let engine = distant::engine(rig, ROUND_TRIP).await;
    // A plan is read once in a gateway's life, which is no cost of a claim.
    for project in rig.engine.projects.list(|_| true, None, 2000).await.unwrap().items {
        let _ = engine.workflows.get(&Project::from_stored(&project.name).qualify("w"), None).await;
    }
    let (mut batch, mut costs) = (Batch { offers: vec![worker.clone()], ..Batch::default() }, Vec::new());
    // The first ones take the projects that are at their limits out of the backlog.
    while costs.len() < 4 {
        let (before, start) = (engine.store().stats(), Instant::now());
        let staged = engine.scheduler.pipeline().stage(&batch, rig.now).await;
        let outcome = staged.finish(&batch, rig.now).await.unwrap();
        batch.reports = outcome.claims.iter().map(succeeded).collect();
        let (cost, trips) =
            (engine.store().stats() - before, start.elapsed().as_millis() / ROUND_TRIP.as_millis());
        assert!(outcome.more || outcome.claims.len() == worker.capacity as usize);
        costs.extend((!outcome.more).then_some((trips, cost.keys_read, cost.keys_written)));
    }
    costs[3]
}

/// The cost of a [`hop`] for a project that has `own` tasks queued, beside `count` others that are in this state.
async fn hop_beside(own: usize, count: usize, others: &str) -> (u128, u64, u64) {
    let mut rig = Rig::new().await;
    rig.backlog("own", json!({"groups": ["vault"]}), own).await;
    for project in (0..count).map(|number| format!("p{number:03}")) {
        match others {
            "idle" => rig.set_project(&project, json!({})).await,
            "at their limits" => _ = rig.backlog(&project, json!({"limit": 0}), 3).await,
            _ => _ = rig.backlog(&project, json!({}), 3).await,
        }
    }
    let groups: &[_] = if others == "closed to the worker" { &["vault"] } else { &[] };
    let worker = rig.worker_for(1, &["*"], groups).await;
    hop(&rig, &worker).await
}

#[tokio::test(start_paused = true)]
async fn a_claim_costs_the_same_among_a_thousand_projects_as_among_a_few() {
    let mut rig = Rig::new().await;
    rig.run_of(wide(10, json!({}))).await;
    let worker = rig.shared_worker(1).await;
    let mut costs = vec![("no project", hop(&rig, &worker).await)];
    costs.push(("one", hop_beside(10, 0, "idle").await));
    assert_eq!(hop_beside(10_000, 0, "idle").await, costs[1].1, "a long queue costs more");
    for others in ["idle", "at their limits", "closed to the worker", "queued"] {
        let (few, many) = (hop_beside(10, 10, others).await, hop_beside(10, 1000, others).await);
        assert_eq!(few, many, "{others}");
        costs.push((others, many));
    }
    assert_eq!(
        costs,
        [
            ("no project", (2, 15, 7)),
            ("one", (4, 24, 7)),
            ("idle", (4, 24, 7)),
            ("at their limits", (4, 24, 7)),
            ("closed to the worker", (6, 34, 7)),
            ("queued", (6, 32, 14))
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_full_batch_of_quick_tasks_serves_few_of_a_thousand_projects() {
    let mut costs = Vec::new();
    for (projects, tasks) in [(1, 2000), (1000, 12), (100, 100)] {
        let mut rig = Rig::new().await;
        for number in 0..projects {
            rig.backlog(&format!("p{number:03}"), json!({}), tasks).await;
        }
        // A first round shows that they are quick.
        let (worker, mut claims) = (rig.shared_worker(128).await, Vec::new());
        for _ in 0..8 {
            claims = rig.turn(&worker, claims.iter().map(succeeded)).await;
        }
        rig.turn(&Offer { capacity: 0, ..worker.clone() }, claims.iter().map(succeeded)).await;
        costs.push(hop(&rig, &worker).await);
    }
    assert_eq!(costs, [(4, 532, 515), (6, 936, 626), (5, 730, 542)]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_claim_gets_past_projects_that_stay_in_the_backlog() {
    let mut rig = Rig::new().await;
    for number in 0..30 {
        rig.backlog(&format!("x{number}"), json!({"groups": ["x"]}), 1).await;
        rig.backlog(&format!("y{number}"), json!({"groups": ["y"]}), 1).await;
    }
    rig.backlog("z", json!({"groups": ["x", "y"]}), 1).await;
    let batch = Batch { offers: vec![rig.worker_for(1, &["*"], &["x", "y"]).await], ..Batch::default() };
    let engine = distant::engine(&rig, 10 * ROUND_TRIP).await;
    assert_eq!(owners(&engine.scheduler.dispatch(&batch, rig.now).await.unwrap().claims), "z");
}
