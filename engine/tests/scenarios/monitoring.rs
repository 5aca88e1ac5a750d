//! Queues, open approvals, runs' ends, and the spans that wait to be sent.

use std::{sync::Arc, time::Duration};

use porpoise_engine::{Batch, MAX_UNSENT_AGE, MAX_UNSENT_BYTES, Notification, Observer};
use porpoise_schema::api::Verdict;
use porpoise_schema::{Actor, Project, keys, record::Format};
use porpoise_store::Faults;
use prost::Message;
use serde_json::json;

use crate::rig::{Rig, failed, flow, succeeded};

struct Tracing;

impl Observer for Tracing {
    fn is_tracing(&self) -> bool {
        true
    }

    fn samples(&self, _: &[u8], _: Option<bool>) -> bool {
        true
    }

    fn observe(&self, _: &[Notification]) {}
}

async fn traced(seed: u64) -> Rig {
    let mut rig = Rig::seeded(seed).await;
    rig.engine = rig.engine.with_observer(Arc::new(Tracing));
    rig
}

#[tokio::test(start_paused = true)]
async fn each_ending_is_stored_once_through_bad_commits_and_is_dropped_and_counted_at_its_age() {
    for seed in 0..5 {
        let mut rig = traced(seed).await;
        let worker = rig.worker(200).await;
        rig.run_of(flow([("a", json!({"for_each": "range(200)"}))])).await;
        let claims = rig.turn(&worker, []).await;
        rig.memory.set_faults(Faults { conflict: 0.3, unknown: 0.5, ..Faults::default() });
        rig.turn(&worker, claims.iter().map(succeeded)).await;
        rig.memory.set_faults(Faults::default());
        assert_eq!(rig.engine.spans.shed(rig.now.after(MAX_UNSENT_AGE)).await, Ok(0));
        // Each item's time in the queue and its attempt, their task, and the run.
        assert_eq!(rig.engine.spans.shed(rig.now.after(2 * MAX_UNSENT_AGE)).await, Ok(402));
        assert_eq!(
            (rig.engine.spans.unsent_bytes().await, rig.engine.spans.shards().await),
            (Ok(0), Ok(vec![]))
        );
    }
}

#[tokio::test]
async fn past_their_size_the_oldest_spans_are_dropped() {
    let mut rig = traced(0).await;
    rig.apply(flow([("a", json!({"enabled": false}))])).await;
    for _ in 0..300 {
        rig.start(json!({})).await;
    }
    rig.overwrite(keys::span_bytes(), &(MAX_UNSENT_BYTES + 1).to_le_bytes()).await;
    let dropped = rig.engine.spans.shed(rig.now).await.unwrap();
    assert!(
        (1..600).contains(&dropped) && rig.engine.spans.unsent_bytes().await.unwrap() <= MAX_UNSENT_BYTES
    );
}

#[tokio::test]
async fn queues_and_approvals_are_listed_even_if_they_were_stored_before_their_indexes() {
    let mut rig = Rig::new().await;
    let tasks = json!({"many": {"for_each": "range(50)", "noop": {}}, "far": {"group": "gpu", "noop": {}}, "ask": {"approval": {"message": "Go?"}}});
    rig.apply(json!({"name": "w", "tasks": tasks})).await;
    let (old, began) = (rig.start(json!({"priority": "low"})).await, rig.now.wall);
    rig.pass(Duration::from_secs(60)).await;
    let (worker, new) = (rig.worker(10).await, rig.start(json!({})).await);
    rig.turn(&worker, []).await;
    for is_migrated in [false, true] {
        if is_migrated {
            let forget = rig.engine.store().transact(|tx| {
                [keys::approvals(), keys::queue_depths()].into_iter().for_each(|index| tx.clear_range(index));
                async { Ok::<_, porpoise_engine::Error>(()) }
            });
            forget.await.unwrap();
            rig.overwrite(keys::format(), &Format { version: 3, migrating_at: None }.encode_to_vec()).await;
            rig.engine = rig.other_engine().await;
        }
        let queues = rig.engine.waiting.queues(&Project::default(), None, 9).await.unwrap().items;
        let queues = Vec::from_iter(
            queues.iter().map(|it| (&*it.group, it.depth, it.oldest.unwrap().as_microsecond())),
        );
        assert_eq!(queues, [("default", 90, began), ("gpu", 2, began)]);
        let first = rig.engine.waiting.approvals(&Project::default(), None, 1).await.unwrap();
        let second = rig
            .engine
            .waiting
            .approvals(&Project::default(), Some(first.next.unwrap().parse().unwrap()), 1)
            .await
            .unwrap();
        assert_eq!(
            (&first.items[0].run, &second.items[0].run, second.next),
            (&old.to_string(), &new.to_string(), None)
        );
    }
    rig.cancel(old).await;
    rig.engine
        .control
        .answer_approval(new, 2, true, &Actor::named("lead"), &Verdict::with_comment(""), rig.now)
        .await
        .unwrap();
    assert!(rig.engine.waiting.approvals(&Project::default(), None, 9).await.unwrap().items.is_empty());
    assert_eq!(rig.engine.waiting.queues(&Project::default(), None, 1).await.unwrap().items[0].depth, 40);
}

#[tokio::test(start_paused = true)]
async fn a_start_learns_of_its_end_without_a_read_or_else_from_the_store() {
    for ends_here in [true, false] {
        let mut rig = traced(0).await;
        let worker = rig.worker(1).await;
        rig.apply(json!({"name": "w", "params": {"p": ""}, "tasks": {"a": {"noop": {}}}})).await;
        let start = rig.prepared(json!({"params": {"p": "given"}}), None).await;
        let engine = if ends_here { rig.engine.clone() } else { rig.other_engine().await };
        let (id, started, end) =
            (start.id, engine.runs.describe_start(&start), engine.starts.expect_end(start.id));
        rig.engine
            .scheduler
            .dispatch(&Batch { starts: vec![start], ..Batch::default() }, rig.now)
            .await
            .unwrap();
        rig.drain(&worker, failed).await;

        let before = engine.store().stats();
        let told = end.wait(&started, Duration::from_secs(5)).await.unwrap();
        assert_eq!((engine.store().stats() - before).keys_read == 0, ends_here);
        assert_eq!(json!(told), json!(engine.runs.get(id).await.unwrap()));
        assert_eq!(json!([told.state, told.params]), json!(["failed", {"p": "given"}]));
    }
}

#[tokio::test(start_paused = true)]
async fn slow_runs_begin_to_be_watched_a_few_at_a_time() {
    let mut rig = traced(0).await;
    rig.apply(json!({"name": "w", "tasks": {"a": {"noop": {}}}})).await;
    let (engine, mut batch, worker) = (rig.other_engine().await, Batch::default(), rig.worker(100).await);
    for _ in 0..100 {
        batch.starts.push(rig.prepared(json!({}), None).await);
    }
    rig.commit(&batch).await;
    let started =
        Vec::from_iter(batch.starts.iter().map(|start| (start.id, engine.runs.describe_start(start))));
    let waits =
        started.iter().map(|(id, run)| engine.starts.expect_end(*id).wait(run, Duration::from_secs(5)));
    let mut waits = std::pin::pin!(futures::future::try_join_all(waits));

    rig.memory.set_faults(Faults { latency: Duration::from_millis(400), ..Faults::default() });
    let before = rig.memory.snapshots();
    assert!(tokio::time::timeout(Duration::from_secs(1), &mut waits).await.is_err());
    assert!((4..40).contains(&(rig.memory.snapshots() - before)));

    rig.memory.set_faults(Faults::default());
    rig.drain(&worker, succeeded).await;
    assert!(waits.await.unwrap().iter().all(|run| run.state.has_ended()));
}
