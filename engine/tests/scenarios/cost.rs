//! What a task costs in commits and keys, which no clock affects.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use porpoise_engine::Batch;
use porpoise_schema::RunState;
use porpoise_store::Stats;
use serde_json::json;

use crate::rig::{Rig, flow, succeeded};

/// The cost of one hop in a chain, and of a page of runs, behind `others` runs that are `ended` or queued.
async fn hop_and_page(others: usize, ended: bool) -> (Stats, Stats) {
    let mut rig = Rig::new().await;
    rig.apply(flow([("a", json!({})), ("b", json!({"needs": ["a"]})), ("c", json!({"needs": ["b"]}))])).await;
    for _ in 0..others {
        rig.start(json!({"priority": "low"})).await;
    }
    if ended {
        let sweeper = rig.worker(256).await;
        rig.drain(&sweeper, succeeded).await;
    }
    let worker = rig.worker(1).await;
    rig.start(json!({})).await;
    let a = rig.turn(&worker, []).await;

    let before = rig.engine.store().stats();
    assert_eq!(rig.turn(&worker, a.iter().map(succeeded)).await.len(), 1);
    let between = rig.engine.store().stats();
    assert_eq!(rig.engine.runs.list(Some("w"), None, None, 5).await.unwrap().items.len(), 5);
    (between - before, rig.engine.store().stats() - between)
}

#[tokio::test]
async fn a_hop_is_one_commit_of_five_keys_whatever_the_queue_and_the_history() {
    for ended in [false, true] {
        let (few, many) = (hop_and_page(10, ended).await, hop_and_page(1000, ended).await);
        assert_eq!((few.0.commits, few.0.keys_written), (1, 5));
        assert_eq!(
            (few.0.keys_read, few.0.keys_written, few.1.keys_read),
            (many.0.keys_read, many.0.keys_written, many.1.keys_read)
        );
    }
}

/// The sizing model in `docs/performance.md` rests on these counts.
#[tokio::test]
async fn a_hundred_diamonds_share_four_commits() {
    let mut rig = Rig::new().await;
    let after = |needs: &[&str]| json!({"needs": needs});
    rig.apply(flow([
        ("a", after(&[])),
        ("b", after(&["a"])),
        ("c", after(&["a"])),
        ("d", after(&["b", "c"])),
    ]))
    .await;
    let worker = rig.worker(200).await;

    let (before, bytes) = (rig.engine.store().stats(), Arc::new(AtomicUsize::new(0)));
    let counted = bytes.clone();
    rig.memory.on_commit(move |landed| {
        let sizes = landed
            .writes
            .keys
            .iter()
            .map(|(key, write)| key.len() + write.apply(None).map_or(0, |it| it.len()));
        counted.fetch_add(sizes.sum(), Relaxed);
    });
    let mut batch = Batch { offers: vec![worker.clone()], ..Batch::default() };
    for _ in 0..100 {
        batch.starts.push(rig.prepared(json!({}), None).await);
    }
    let (mut claims, mut tasks) = (rig.engine.scheduler.dispatch(&batch, rig.now).await.unwrap().claims, 0);
    while !claims.is_empty() {
        tasks += claims.len();
        claims = rig.turn(&worker, claims.iter().map(succeeded)).await;
    }
    let cost = rig.engine.store().stats() - before;
    assert_eq!((tasks, cost.commits, cost.keys_read, cost.keys_written), (400, 4, 1613, 2406));
    assert_eq!(bytes.load(Relaxed) / tasks, 413);
}

/// Keys read and written for each task of a fan-out and join, whose needs end in or against their order.
async fn fan_out(width: u64, against: bool) -> u64 {
    let mut rig = Rig::new().await;
    let middle: Vec<_> = (0..width).map(|n| n.to_string()).collect();
    let ends = [("first".to_owned(), json!({})), ("join".to_owned(), json!({"needs": middle}))];
    rig.apply(flow(middle.iter().map(|name| (name.clone(), json!({"needs": ["first"]}))).chain(ends))).await;
    let worker = rig.worker(if against { 4096 } else { 200 }).await;

    let before = rig.engine.store().stats();
    let run = rig.start(json!({})).await;
    let mut ran = 0;
    if against {
        let first = rig.turn(&worker, []).await;
        let mut claims = rig.turn(&worker, first.iter().map(succeeded)).await;
        while claims.len() < width as usize {
            rig.settle().await;
            claims.extend(rig.turn(&worker, []).await);
        }
        let idle = porpoise_engine::Offer { capacity: 0, ..worker.clone() };
        for batch in claims.rchunks(10) {
            rig.turn(&idle, batch.iter().map(succeeded)).await;
        }
        ran = 1 + claims.len();
    }
    ran += rig.drain(&worker, succeeded).await.len();
    let cost = rig.engine.store().stats() - before;
    assert_eq!((ran as u64, rig.run(run).await.state), (width + 2, RunState::Succeeded));
    (cost.keys_read + cost.keys_written) / width
}

#[tokio::test]
async fn a_wide_fan_out_joins_once_and_each_task_costs_the_same() {
    for (narrow, wide, against) in [(3000, 12_000, false), (1500, 4000, true)] {
        let (narrow, wide) = (fan_out(narrow, against).await, fan_out(wide, against).await);
        assert!(wide <= narrow + 2 && wide <= 20, "{narrow} keys a task when narrow, {wide} when wide");
    }
}
