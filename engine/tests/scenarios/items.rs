//! `for_each`, and the artifacts that items and tasks pass on.

pub mod masked;
mod reading;

use std::time::Duration;

use porpoise_engine::{BLOB_GRACE, Claim, Report, Retention};
use porpoise_schema::record::{File, Outcome};
use porpoise_schema::{Actor, RunState, keys};
use porpoise_store::Faults;
use serde_json::{Value, json};

use crate::retention::{all_keys, tidy_after};
use crate::rig::{Rig, ended, flow, succeeded};

fn full_name(claim: &Claim) -> String {
    claim.plan.name(claim.attempt.task).to_string()
}

fn full_names(claims: &[Claim]) -> Vec<String> {
    claims.iter().map(full_name).collect()
}

fn fan(items: Value, limit: u32) -> Value {
    flow([
        ("each", json!({"for_each": {"items": items, "limit": limit}})),
        ("after", json!({"needs": ["each"]})),
    ])
}

#[tokio::test]
async fn items_start_in_order_within_their_limit_and_retry_alone() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(10).await;
    let mut source = fan(json!(["a", "b", "c", "d"]), 2);
    source["tasks"]["each"]["retry"] = json!(1);
    source["tasks"]["after"]["if"] = json!("tasks.each.results | map(attribute='i') | list == [0, 1, 2, 3]");
    let run = rig.run_of(source).await;
    let with_index = |claim: &Claim| {
        let outputs = json!({"i": claim.plan.item(claim.attempt.task).unwrap().1}).to_string().into();
        Report { outputs, ..succeeded(claim) }
    };
    let first = rig.turn(&worker, []).await;
    assert_eq!(full_names(&first), ["each[0]", "each[1]"]);
    assert!(rig.reason(run, "each[3]").await.contains("limit"));
    let again = rig.turn(&worker, [ended(&first[1], Outcome::Failed)]).await;
    assert_eq!((full_names(&again), again[0].attempt.number), (vec!["each[1]".to_owned()], 2));
    let mut claims = again;
    for next in ["each[2]", "each[3]"] {
        claims = rig.turn(&worker, [with_index(&claims[0])]).await;
        assert_eq!(full_names(&claims), [next]);
    }
    assert!(rig.turn(&worker, [with_index(&claims[0])]).await.is_empty());
    assert_eq!(full_names(&rig.turn(&worker, [with_index(&first[0])]).await), ["after"]);
}

#[tokio::test]
async fn the_task_ends_as_its_items_do() {
    for (items, expected) in [
        (json!([]), "after=succeeded each=succeeded"),
        (
            json!([1, 2, 3]),
            "after=upstream_failed each=failed each[0]=succeeded each[1]=failed each[2]=succeeded",
        ),
        (json!("'3' | fromjson"), "after=upstream_failed each=failed"),
    ] {
        let mut rig = Rig::new().await;
        let (worker, run) = (rig.worker(1).await, rig.run_of(fan(items, 1)).await);
        let answer = |claim: &Claim| {
            ended(claim, if full_name(claim) == "each[1]" { Outcome::Failed } else { Outcome::Succeeded })
        };
        rig.drain(&worker, answer).await;
        assert_eq!(rig.summary(run).await, expected);
        assert!(rig.run(run).await.state.has_ended());
        rig.assert_at_rest().await;
    }
}

#[tokio::test]
async fn a_cancel_ends_running_queued_and_unstarted_items() {
    let mut rig = Rig::new().await;
    let (worker, run) = (rig.worker(3).await, rig.run_of(fan(json!("range(3000)"), 1000)).await);
    let running = rig.turn(&worker, []).await;
    rig.engine.control.cancel(run, &Actor::named("tester"), rig.now).await.unwrap();
    rig.settle().await;
    assert_eq!(rig.run(run).await.state, RunState::Running);
    assert!(rig.turn(&worker, running.iter().map(|claim| ended(claim, Outcome::Cancelled))).await.is_empty());
    rig.pass(Duration::from_secs(5)).await;
    let states = rig.states(run).await;
    assert!(states.len() == 3002 && states.values().all(|state| state.as_str() == "cancelled"));
    assert_eq!(rig.run(run).await.state, RunState::Cancelled);
    rig.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn each_item_runs_once_when_commits_conflict_or_go_unanswered() {
    for seed in 0..20 {
        let mut rig = Rig::seeded(seed).await;
        let (worker, run) = (rig.worker(4).await, rig.run_of(fan(json!("range(30)"), 7)).await);
        rig.memory.set_faults(Faults { conflict: 0.2, unknown: 0.2, ..Faults::default() });
        let mut ran = Vec::new();
        while !rig.run(run).await.state.has_ended() {
            // A claim whose commit went unanswered shows only in the store.
            let mut reports = Vec::new();
            for (attempt, _) in rig.engine.sessions.held(worker.session, worker.epoch).await.unwrap() {
                let claim = rig.engine.launcher.claim_of(worker.session, attempt).await.unwrap();
                ran.push(full_name(&claim));
                reports.push(succeeded(&claim));
            }
            assert!(ran.len() <= 31, "seed {seed}: {ran:?}");
            rig.turn(&worker, reports).await;
        }
        let expected: Vec<_> =
            (0..30).map(|index| format!("each[{index}]")).chain(["after".into()]).collect();
        assert_eq!(ran, expected, "seed {seed}");
    }
}

#[tokio::test]
async fn an_item_costs_the_same_however_many_there_are() {
    let mut costs = Vec::new();
    for count in [1000, 10_000] {
        let mut rig = Rig::new().await;
        let (worker, before) = (rig.worker(100).await, rig.engine.store().stats());
        rig.run_of(fan(json!(format!("range({count})")), 200)).await;
        assert_eq!(rig.drain(&worker, succeeded).await.len(), count + 1);
        let cost = rig.engine.store().stats() - before;
        costs.push((cost.keys_read + cost.keys_written) / count as u64);
    }
    assert!(costs[1] <= costs[0] && costs[1] <= 15, "{costs:?}");
}

#[tokio::test]
async fn artifacts_reach_their_reader_and_go_with_their_run() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(4).await;
    let mut expected = all_keys(&rig).await;
    let each = json!({"for_each": [1, 2], "shell": "true", "artifacts": ["out"]});
    let reader = json!({"needs": ["each"], "inputs": ["each"], "shell": "true"});
    rig.run_of(json!({"name": "w", "tasks": {"each": each, "reader": reader}})).await;
    let (mut reports, mut digests) = (Vec::new(), Vec::new());
    for claim in rig.turn(&worker, []).await {
        let path = full_name(&claim);
        digests.push(rig.engine.blobs.put(path.as_bytes(), rig.now).await.unwrap());
        let file = File {
            digest: digests.last().unwrap().0.into(),
            size: path.len() as u64,
            path,
            executable: false,
        };
        reports.push(Report { artifacts: vec![file], ..succeeded(&claim) });
    }
    let reader = rig.turn(&worker, reports).await.remove(0);
    let script = reader.plan.task(reader.attempt.task).body.script().unwrap();
    let files = rig.engine.launcher.launch(&reader, script).await.unwrap().unwrap().files;
    assert_eq!(Vec::from_iter(files.iter().map(|file| &file.path)), ["each[0]", "each[1]"]);
    rig.turn(&worker, [succeeded(&reader)]).await;

    tidy_after(&mut rig, 3 * BLOB_GRACE, Retention::default()).await;
    assert_eq!(rig.engine.blobs.read(digests[1]).await.unwrap(), b"each[1]");
    rig.engine.workflows.delete("w", &Actor::named("tester"), rig.now).await.unwrap();
    for _ in 0..2 {
        tidy_after(&mut rig, 3 * BLOB_GRACE, Retention { age: Some(Duration::ZERO), runs: None }).await;
    }
    expected.insert(keys::last_version("w"));
    assert_eq!(all_keys(&rig).await, expected);
}

#[tokio::test]
async fn a_skip_code_skips_a_task_or_an_item_without_a_retry_unless_it_timed_out() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(10).await;
    let tasks = json!({
        "one": {"shell": "x", "retry": 2},
        "next": {"shell": "x", "needs": ["one"]},
        "other": {"shell": "x"},
        "late": {"shell": "x"},
        "some": {"shell": "x", "for_each": {"items": [0, 1]}},
        "all": {"shell": "x", "for_each": {"items": [0, 1]}},
    });
    let run = rig.run_of(json!({"name": "w", "defaults": {"skip_code": 99}, "tasks": tasks})).await;
    let answer = |claim: &Claim| {
        let exit = |code| Report { exit_code: Some(code), ..ended(claim, Outcome::Failed) };
        match &*full_name(claim) {
            "other" => exit(98),
            "late" => Report { reason: "timed out after 1s".into(), ..exit(99) },
            "some[1]" => succeeded(claim),
            _ => exit(99),
        }
    };
    assert_eq!(rig.drain(&worker, answer).await.len(), 7);
    let states = rig.states(run).await;
    let of = |names: [&str; 6]| names.map(|name| states[name].to_string()).join(" ");
    assert_eq!(
        of(["one", "next", "other", "late", "some", "all"]),
        "skipped skipped failed failed succeeded skipped"
    );
    assert_eq!(rig.reason(run, "one").await, "it exited with its `skip_code`, 99");
}
