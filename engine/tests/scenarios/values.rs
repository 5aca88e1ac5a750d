//! Values that functions pass on as artifacts.

use porpoise_engine::{BLOB_GRACE, Claim, Offer, Report, Retention};
use porpoise_schema::record::{File, Outcome};
use porpoise_schema::{Digest, RunId, RunState};
use serde_json::{Value, json};

use crate::backups::{back_up, end_lost_sessions, restore};
use crate::retention::{assert_leaves_nothing, tidy_after};
use crate::rig::{Rig, calling, ended, name, returning, succeeded};

fn reference(content: &str) -> Value {
    json!({"$artifact": Digest::of(content.as_bytes()).to_string(), "kind": "text"})
}

fn file(content: &str) -> File {
    let digest = Digest::of(content.as_bytes());
    let path = format!(".porpoise/values/{digest}");
    File { path, digest: digest.0.into(), size: content.len() as u64, executable: false }
}

/// A success with `result`, which has left these values in its folder.
async fn leaving(rig: &Rig, claim: &Claim, result: Value, contents: &[&str]) -> Report {
    for content in contents {
        rig.engine.blobs.put(content.as_bytes(), rig.now).await.unwrap();
    }
    Report { artifacts: contents.iter().copied().map(file).collect(), ..returning(claim, &result) }
}

async fn files_of(rig: &Rig, claim: &Claim) -> Vec<File> {
    let script = claim.plan.task(claim.attempt.task).body.script().unwrap();
    rig.engine.launcher.launch(claim, script).await.unwrap().unwrap().files
}

/// Asks another gateway, which has sent nothing.
async fn may_fetch(rig: &Rig, worker: &Offer, content: &str) -> bool {
    let (engine, blob) = (rig.other_engine().await, Digest::of(content.as_bytes()));
    engine.blob_access.attempt_needing(worker.session, blob).await.unwrap().is_some()
}

/// A run whose second task has been claimed, with a reference to `frame`.
async fn pair(rig: &mut Rig, worker: &Offer) -> (RunId, Claim) {
    let tasks = json!({"make": calling(&[]), "take": calling(&["make"])});
    let run = rig.run_of(json!({"name": "w", "tasks": tasks})).await;
    let make = rig.turn(worker, []).await.remove(0);
    let made = leaving(rig, &make, json!({"deep": [reference("frame")]}), &["frame", "spare"]).await;
    (run, rig.turn(worker, [made]).await.remove(0))
}

#[tokio::test]
async fn a_function_gets_and_may_fetch_only_what_it_refers_to_and_its_run_holds() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    let (_, take) = pair(&mut rig, &worker).await;
    assert_eq!(files_of(&rig, &take).await, [file("frame")]);
    assert!(may_fetch(&rig, &worker, "frame").await && !may_fetch(&rig, &worker, "spare").await);
    rig.turn(&worker, [succeeded(&take)]).await;
    assert!(!may_fetch(&rig, &worker, "frame").await, "its attempt has ended");

    rig.start(json!({})).await;
    let make = rig.turn(&worker, []).await.remove(0);
    let result = ["frame", "never stored", "own"].map(reference).into();
    let take = rig.turn(&worker, [leaving(&rig, &make, result, &["own"]).await]).await.remove(0);
    assert_eq!(files_of(&rig, &take).await, [file("own")]);
    assert!(!may_fetch(&rig, &worker, "frame").await, "it is another run's");
}

#[tokio::test]
async fn a_value_that_is_an_input_too_is_given_once() {
    let mut rig = Rig::new().await;
    let (worker, mut tasks) =
        (rig.worker(1).await, json!({"make": calling(&[]), "take": calling(&["make"])}));
    (tasks["make"]["artifacts"], tasks["take"]["inputs"]) = (json!([".porpoise"]), json!(["make"]));
    rig.run_of(json!({"name": "w", "tasks": tasks})).await;
    let make = rig.turn(&worker, []).await.remove(0);
    let made = leaving(&rig, &make, reference("frame"), &["frame", "spare"]).await;
    assert_eq!(files_of(&rig, &rig.turn(&worker, [made]).await[0]).await, [file("spare"), file("frame")]);
}

#[tokio::test]
async fn an_item_gets_and_pays_for_only_its_own_value_and_a_join_gets_all() {
    let mut costs = Vec::new();
    for count in [3, 1500] {
        let mut rig = Rig::new().await;
        let each = json!({
            "needs": ["make"],
            "for_each": "tasks.make.outputs.result",
            "function": {"call": "m:f", "args": {"x": "${{ item }}"}},
        });
        let all = json!({"needs": ["each"], "function": {"call": "m:f", "args": {"x": "${{ tasks.each.results }}"}}});
        rig.run_of(json!({"name": "w", "tasks": {"make": calling(&[]), "each": each, "all": all}})).await;
        let (worker, contents) = (rig.worker(2).await, Vec::from_iter((0..count).map(|it| it.to_string())));
        let contents = Vec::from_iter(contents.iter().map(String::as_str));
        let make = rig.turn(&worker, []).await.remove(0);
        let made = leaving(&rig, &make, contents.iter().copied().map(reference).collect(), &contents).await;
        let mut claims = rig.turn(&worker, [made]).await;

        let before = rig.engine.store().stats();
        assert_eq!(files_of(&rig, &claims[1]).await, [file("1")]);
        let cost = rig.engine.store().stats() - before;
        costs.push((cost.keys_read, cost.keys_written));
        assert!(may_fetch(&rig, &worker, "1").await && !may_fetch(&rig, &worker, "2").await);

        while name(&claims[0]) == "each" {
            let own =
                |claim: &Claim| reference(contents[claim.plan.item(claim.attempt.task).unwrap().1 as usize]);
            claims = rig.turn(&worker, claims.iter().map(|claim| returning(claim, &own(claim)))).await;
        }
        let mut expected = Vec::from_iter(contents.iter().copied().map(file));
        expected.sort_by(|a, b| a.path.cmp(&b.path));
        assert_eq!(files_of(&rig, &claims[0]).await, expected);
    }
    assert_eq!(costs[0], costs[1]);
}

#[tokio::test]
async fn values_outlast_a_retry_and_a_restore_and_go_with_their_run() {
    let mut first = Rig::new().await;
    let worker = first.worker(1).await;
    let (run, take) = pair(&mut first, &worker).await;
    files_of(&first, &take).await;
    first.turn(&worker, [ended(&take, Outcome::Failed)]).await;

    let mut rig = Rig::new().await;
    restore(&rig.engine, &back_up(&first.engine).await, 2).await.unwrap();
    end_lost_sessions(&rig).await;
    tidy_after(&mut rig, 3 * BLOB_GRACE, Retention::default()).await;
    assert_eq!(rig.retry(run, json!({})).await.unwrap(), ["take"]);
    rig.settle().await;
    let worker = rig.worker(1).await;
    let take = rig.turn(&worker, []).await.remove(0);
    assert_eq!(files_of(&rig, &take).await, [file("frame")]);
    assert!(may_fetch(&rig, &worker, "frame").await);
    assert_eq!(rig.engine.blobs.read(Digest::of(b"frame")).await.unwrap(), b"frame");
    rig.turn(&worker, [succeeded(&take)]).await;

    rig.retry(run, json!({"from": ["make"]})).await.unwrap();
    rig.settle().await;
    let make = rig.turn(&worker, []).await.remove(0);
    let take = rig.turn(&worker, [leaving(&rig, &make, reference("new"), &["new"]).await]).await.remove(0);
    assert_eq!(files_of(&rig, &take).await, [file("new")]);
    assert!(!may_fetch(&rig, &worker, "frame").await, "only earlier attempts were given it");
    rig.turn(&worker, [succeeded(&take)]).await;
    assert_eq!(rig.state(run).await, RunState::Succeeded);
    assert_leaves_nothing(&mut rig).await;
}
