//! Assets, and the runs that their updates start.

use std::time::Duration;

use porpoise_schema::api::NewAssetUpdate;
use porpoise_schema::keys;
use serde_json::{Value, json};

use crate::backups::{back_up, end_lost_sessions, restore};
use crate::repairs::lose;
use crate::retention::{KEEP_NONE, assert_leaves_nothing, tidy_after};
use crate::rig::{Rig, assert_mentions, failed, names, succeeded, tester};

fn consumer(name: &str, triggered_by: Value, produces: &[&str]) -> Value {
    json!({"name": name, "triggered_by": triggered_by, "tasks": {"use": {"noop": {}, "produces": produces}}})
}

async fn touch(rig: &mut Rig, asset: &str, request: &str) -> u64 {
    let now = rig.tick();
    let update =
        rig.engine.assets.touch(asset, request, &NewAssetUpdate::default(), &tester(), now).await.unwrap();
    rig.settle().await;
    update.number
}

async fn counts(rig: &Rig, workflow: &str, asset: &str) -> Vec<Value> {
    let runs = futures::future::join_all(rig.runs_of(workflow).await.into_iter().map(|id| rig.run(id))).await;
    runs.iter().map(|run| run.assets[asset]["count"].clone()).collect()
}

#[tokio::test]
async fn the_commit_of_a_success_starts_and_claims_its_consumer() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    rig.apply(consumer("marts", json!(["orders"]), &[])).await;
    rig.run_of(json!({"name": "w", "tasks": {"make": {"noop": {}, "retry": 1, "produces": "orders"}}})).await;
    let first = rig.turn(&worker, []).await;
    let second = rig.turn(&worker, [failed(&first[0])]).await;
    assert_mentions(rig.engine.assets.trigger("marts").await.unwrap().reason, "orders (produced by w)");
    assert_eq!(names(&rig.turn(&worker, [succeeded(&second[0])]).await), ["use"]);
    rig.turn(&worker, [succeeded(&second[0])]).await;
    assert_eq!(rig.engine.assets.get("orders").await.unwrap().updates, 1);
}

#[tokio::test]
async fn updates_during_a_run_are_folded_into_one_more_even_through_a_backup() {
    let mut rig = Rig::new().await;
    touch(&mut rig, "a", "before it was named").await;
    rig.apply(consumer("w", json!({"all": ["a", "b"]}), &[])).await;
    touch(&mut rig, "b", "1").await;
    assert_eq!(rig.runs_of("w").await, []);
    for (asset, request, number) in
        [("a", "1", 2), ("a", "2", 3), ("a", "2", 3), ("b", "2", 2), ("a", "3", 4)]
    {
        assert_eq!(touch(&mut rig, asset, request).await, number);
    }
    assert_mentions(rig.engine.assets.trigger("w").await.unwrap().reason, "wait for the end of run");

    let (file, now, mut rig) = (back_up(&rig.engine).await, rig.now, Rig::new().await);
    restore(&rig.engine, &file, 1).await.unwrap();
    end_lost_sessions(&rig).await;
    rig.now = now.after(Duration::from_secs(1));
    let worker = rig.worker(1).await;
    assert_eq!(rig.drain(&worker, failed).await, ["use", "use"]);
    assert_eq!([counts(&rig, "w", "a").await, counts(&rig, "w", "b").await], [[1, 2], [1, 1]]);

    // The index of consumers can be made again.
    lose(&mut rig, keys::asset_uses("a", keys::AssetRole::Consumer)).await;
    assert_eq!(rig.engine.assets.get("a").await.unwrap().consumers, ["w"]);

    tidy_after(&mut rig, Duration::from_secs(91 * 24 * 3600), KEEP_NONE).await;
    assert_eq!(
        Vec::from_iter(
            rig.engine.assets.updates("a", None, 10).await.unwrap().items.iter().map(|it| it.number)
        ),
        [4]
    );
    rig.apply("{name: w, tasks: {a: {noop: {}}}}").await;
    for asset in ["a", "b"] {
        rig.engine.assets.delete(asset, &tester(), rig.now).await.unwrap();
    }
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test]
async fn a_circle_stops_and_says_so() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    rig.apply(consumer("ping", json!("a"), &["b"])).await;
    rig.apply(consumer("pong", json!("b"), &["a"])).await;
    touch(&mut rig, "a", "1").await;
    assert_eq!(rig.drain(&worker, succeeded).await.len(), 32);
    assert_mentions(rig.engine.assets.trigger("ping").await.unwrap().reason, "circle");
}

#[tokio::test]
async fn a_run_that_cannot_start_keeps_its_updates_until_it_can() {
    let mut rig = Rig::new().await;
    let mut file = consumer("w", json!({"any": ["a", "b"]}), &[]);
    file["params"] = json!({"p": "${{ vars.late }}"});
    rig.apply(file).await;
    touch(&mut rig, "a", "1").await;
    touch(&mut rig, "a", "2").await;
    assert_mentions(rig.engine.assets.trigger("w").await.unwrap().reason, "no run can start");
    rig.engine.vars.set("late", &json!("x"), &tester(), rig.now).await.unwrap();
    rig.pass(Duration::from_secs(60)).await;
    assert_eq!([counts(&rig, "w", "a").await, counts(&rig, "w", "b").await], [[2], [0]]);
}
