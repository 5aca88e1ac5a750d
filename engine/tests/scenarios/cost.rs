//! What a task costs in transactions and keys, which no clock affects.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use porpoise_engine::{Batch, Claim, Report};
use porpoise_schema::{Project, RunState};
use porpoise_store::Stats;
use serde_json::{Value, json};

use crate::rig::{Rig, calling, flow, returning, succeeded};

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
    assert_eq!(
        rig.engine.runs.list(&Project::default(), Some("w"), None, None, 5).await.unwrap().items.len(),
        5
    );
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

/// What the 400 tasks of a hundred diamonds cost, launches included.
#[derive(Debug, PartialEq)]
struct Cost {
    transactions: u64,
    keys_read: u64,
    keys_written: u64,
    bytes_a_task: usize,
}

async fn diamonds(task: impl Fn(&[&str]) -> Value, answer: impl Fn(&Claim) -> Report) -> Cost {
    let mut rig = Rig::new().await;
    let tasks = json!({"a": task(&[]), "b": task(&["a"]), "c": task(&["a"]), "d": task(&["b", "c"])});
    rig.apply(json!({"name": "w", "tasks": tasks})).await;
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
    let snapshots = rig.memory.snapshots();
    let (mut outcome, mut tasks) = (rig.commit(&batch).await, 0);
    while !outcome.claims.is_empty() {
        tasks += outcome.claims.len();
        for claim in outcome.claims.iter().filter(|it| it.plan.task(it.attempt.task).body.script().is_some())
        {
            rig.launch(&outcome, claim).await.unwrap().unwrap();
        }
        outcome = rig.dispatch(&worker, outcome.claims.iter().map(&answer)).await;
    }
    let Stats { commits, keys_read, keys_written, .. } = rig.engine.store().stats() - before;
    assert_eq!((tasks, commits), (400, 4));
    let transactions = rig.memory.snapshots() - snapshots;
    Cost { transactions, keys_read, keys_written, bytes_a_task: bytes.load(Relaxed) / tasks }
}

/// The sizing model in `docs/performance.md` rests on these counts.
#[tokio::test(start_paused = true)]
async fn a_hundred_diamonds_share_four_transactions() {
    let noops = diamonds(|needs| json!({"needs": needs, "noop": {}}), succeeded).await;
    assert_eq!(noops, Cost { transactions: 4, keys_read: 1618, keys_written: 2017, bytes_a_task: 378 });
    let functions = diamonds(calling, |claim| returning(claim, &1.into())).await;
    assert_eq!(functions, Cost { transactions: 4, keys_read: 1618, keys_written: 2417, bytes_a_task: 430 });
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
