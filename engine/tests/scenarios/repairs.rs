//! Stores that have lost some range of their keys.

use std::time::Duration;

use porpoise_engine::{Error, IDEMPOTENCY_LIFE, Retention, SessionEnd, repair};
use porpoise_schema::{Actor, Project, RunId, RunState, keys};
use porpoise_store::{KeyRange, Loss, key_after};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::json;

use crate::audit::actions;
use crate::retention::{all_keys, everything, tidy_after};
use crate::rig::{Rig, succeeded};

const FLOW: &str = "
name: w
schedule: { cron: '0 0 1 1 *' }
concurrency: { limit: 3 }
tasks:
  a: { noop: {}, pool: narrow }
  b: { needs: [a], for_each: range(3), noop: {} }
  c: { needs: [b], delay: 1m, noop: {} }
";

/// Four runs that have ended, and then five that run, are queued, and wait for a pool and for their turn.
async fn busy() -> (Rig, Vec<RunId>) {
    let (mut rig, mut ids) = (Rig::new().await, Vec::new());
    let worker = rig.worker(1).await;
    rig.set_pool("narrow", 2).await;
    rig.apply(FLOW).await;
    for number in 0..9 {
        ids.push(rig.start(json!({})).await);
        if number < 4 {
            rig.drain(&worker, succeeded).await;
            rig.pass(Duration::from_secs(60)).await;
            rig.drain(&worker, succeeded).await;
        }
    }
    assert_eq!(rig.turn(&worker, []).await.len(), 1);
    (rig, ids)
}

pub async fn lose(rig: &mut Rig, range: KeyRange) -> porpoise_engine::Losses {
    let clear = rig.engine.store().transact(|tx| {
        tx.clear_range(range.clone());
        async { Ok::<_, Error>(()) }
    });
    clear.await.unwrap();
    let loss = Loss { ranges: vec![range], ..Loss::default() };
    let gone = repair(rig.engine.store().clone(), &loss, rig.now).await.unwrap();
    rig.engine = rig.other_engine().await;
    gone
}

#[tokio::test]
async fn a_lost_index_costs_nothing() {
    let (mut rig, ids) = busy().await;
    let before = rig.run_states(&ids).await;
    let gone = lose(&mut rig, keys::all_run_indexes()).await;
    assert!(gone.runs.is_empty() && gone.cancelled_runs.is_empty() && gone.other.is_empty(), "{gone:?}");
    assert_eq!(rig.run_states(&ids).await, before);
    assert_eq!(
        rig.engine.runs.list(&Project::default(), None, None, None, 100).await.unwrap().items.len(),
        9
    );
}

#[tokio::test]
async fn the_audit_log_is_found_again_without_its_index_and_a_gap_in_it_is_reported() {
    let (mut rig, _) = busy().await;
    let before = actions(&rig).await;
    rig.tick();
    assert!(lose(&mut rig, keys::audit_indexes()).await.other.is_empty());
    assert_eq!(actions(&rig).await, [before, vec!["store.repair".into()]].concat());
    assert_eq!(lose(&mut rig, keys::audit_batches()).await.other, ["the audit log may lack some entries"]);
    assert_eq!(actions(&rig).await, ["store.repair"]);
}

#[tokio::test]
async fn a_run_that_lacks_one_task_is_deleted_and_others_go_on() {
    let (mut rig, ids) = busy().await;
    let gone = lose(&mut rig, keys::task(ids[1], 0)..keys::task(ids[1], 1)).await;
    assert_eq!(gone.runs, [(ids[1], Some("w".into()))].into());
    assert!(gone.cancelled_runs.is_empty());
    assert!(matches!(rig.engine.runs.get(ids[1]).await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn whatever_is_lost_each_run_is_named_or_right_and_can_finish() {
    for seed in 0..60 {
        let (mut random, (mut rig, ids)) = (Xoshiro256PlusPlus::seed_from_u64(seed), busy().await);
        let mut before = Vec::new();
        for &id in &ids {
            before.push(rig.summary(id).await);
        }
        let stored = Vec::from_iter(everything(rig.engine.store()).await.into_iter().map(|(key, _)| key));
        // The first few seeds lose the first keys, which are the workflow's.
        let first = if seed < 12 { seed as usize } else { random.random_range(0..stored.len()) };
        let last = (first + random.random_range(0..12)).min(stored.len() - 1);
        let gone = lose(&mut rig, stored[first].clone()..key_after(&stored[last])).await;

        assert_eq!(
            rig.engine.workflows.get("w", None).await.is_err(),
            !gone.workflows.is_empty(),
            "seed {seed}: {gone:?}"
        );
        rig.set_pool("narrow", 2).await;
        rig.apply(FLOW).await;
        let kept = Vec::from_iter(ids.iter().copied().filter(|id| !gone.runs.contains_key(id)));
        assert_eq!(
            rig.engine.runs.list(&Project::default(), None, None, None, 100).await.unwrap().items.len(),
            kept.len(),
            "seed {seed}"
        );
        for (&id, before) in ids.iter().zip(before).filter(|(id, _)| kept.contains(id)) {
            if gone.cancelled_runs.contains(&id) {
                assert_eq!(rig.state(id).await, RunState::Cancelled, "seed {seed}");
                rig.retry(id, json!({})).await.unwrap();
            } else {
                assert_eq!(rig.summary(id).await, before, "seed {seed}");
            }
        }

        for (session, _) in rig.engine.sessions.all().await.unwrap() {
            rig.engine.sessions.end(session, SessionEnd::Dead, rig.now).await.unwrap();
        }
        let worker = rig.worker(4).await;
        for _ in 0..4 {
            rig.drain(&worker, succeeded).await;
            rig.pass(Duration::from_secs(60)).await;
        }
        for &id in &kept {
            assert_eq!(rig.state(id).await, RunState::Succeeded, "seed {seed}: {}", rig.summary(id).await);
        }
        rig.assert_at_rest().await;

        // All that retention relies on is right too.
        rig.engine.workflows.delete("w", &Actor::named("tester"), rig.now).await.unwrap();
        rig.engine.pools.delete("narrow", &Actor::named("tester"), rig.now).await.unwrap();
        rig.engine.sessions.end(worker.session, SessionEnd::Dead, rig.now).await.unwrap();
        for _ in 0..2 {
            tidy_after(&mut rig, IDEMPOTENCY_LIFE, Retention { age: None, runs: Some(0) }).await;
        }
        assert_eq!(all_keys(&rig).await, [keys::format(), keys::last_version("w")].into(), "seed {seed}");
    }
}
