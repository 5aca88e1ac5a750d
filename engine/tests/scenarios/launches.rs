//! What a launch finds in the commit that made its claim, and what it must read by itself.

use std::time::Duration;

use porpoise_engine::{Claim, Keyring, Offer, Report};
use porpoise_schema::workflow::Work;
use porpoise_schema::{Actor, keys};
use serde_json::{Value, json};

use crate::rig::{Rig, assert_mentions, calling, name, returning, succeeded};

fn serving_nothing(worker: &Offer) -> Offer {
    Offer { worker: Default::default(), ..worker.clone() }
}

/// One commit. Gives each claim with its arguments, and the number of transactions that its launch took.
async fn turn(rig: &Rig, worker: &Offer, reports: Vec<Report>) -> Vec<(Claim, Value, u64)> {
    let (outcome, mut sent) = (rig.dispatch(worker, reports).await, Vec::new());
    for claim in &outcome.claims {
        let before = rig.memory.snapshots();
        let Work::Function(call) = rig.launch(&outcome, claim).await.unwrap().unwrap().rendered.work else {
            panic!("not a function")
        };
        sent.push((claim.clone(), call.args.into(), rig.memory.snapshots() - before));
    }
    sent
}

#[tokio::test(start_paused = true)]
async fn params_secrets_outputs_items_and_results_come_with_the_claim() {
    // With one slot most tasks come out of the queue, in a commit that has not read what they need.
    for slots in [1, 1000] {
        let mut rig = Rig::new().await;
        rig.engine = rig.other_engine().await.with_keyring(Keyring::generate().parse().unwrap());
        rig.engine.secrets.set("key", "marlin", &Actor::named("tester"), rig.now).await.unwrap();
        let args = json!({
            "day": "${{ params.day }}",
            "key": "${{ secrets.key }}",
            "first": "${{ tasks.first.outputs.result }}",
            "item": "${{ item }}",
        });
        let items = Vec::from_iter((0..300).map(|index| format!("{index:020}")));
        let each = json!({
            "needs": ["first"],
            "for_each": {"items": items, "limit": 300},
            "function": {"call": "m:f", "args": args},
        });
        let all = json!({"needs": ["each"], "function": {"call": "m:f", "args": {"x": "${{ tasks.each.results }}"}}});
        let tasks = json!({"first": calling(&[]), "each": each, "all": all});
        rig.run_of(json!({"name": "w", "params": {"day": "monday"}, "tasks": tasks})).await;
        let (worker, mut reports, mut given) = (rig.worker(slots).await, Vec::new(), Vec::new());
        while given.len() < items.len() + 2 {
            for (claim, args, transactions) in turn(&rig, &worker, std::mem::take(&mut reports)).await {
                assert_eq!(transactions, 0, "{}", claim.plan.name(claim.attempt.task));
                reports.push(returning(&claim, &given.len().into()));
                given.push(args);
            }
        }
        let of_item = |item| json!({"day": "monday", "key": "marlin", "first": 0, "item": item});
        assert_eq!(given[1..=300], Vec::from_iter(items.iter().map(of_item)));
        assert_eq!(given[301]["x"], Value::from_iter((1..=300).map(|number| json!({"result": number}))));
    }
}

#[tokio::test]
async fn an_object_keeps_the_order_of_its_keys_from_function_to_function() {
    let mut rig = Rig::new().await;
    let args = json!({
        "item": "${{ item }}",
        "row": "${{ tasks['a'].outputs.result[index] }}",
        "picked": "${{ tasks.a.outputs.result | map(attribute='name') | list }}",
        "text": "${{ item | tojson }} ${{ item | join }} ${{ item == {'age': 7, 'name': item.name} }}",
    });
    let each = json!({"needs": ["a"], "for_each": "tasks.a.outputs.result", "function": {"call": "m:f", "args": args}});
    rig.run_of(json!({"name": "w", "tasks": {"a": calling(&[]), "each": each}})).await;
    let (worker, row) = (rig.worker(1).await, json!({"name": {"given": "A", "family": "B"}, "age": 7}));
    let first = rig.turn(&worker, []).await.remove(0);
    let (_, args, _) = turn(&rig, &worker, vec![returning(&first, &json!([row]))]).await.remove(0);
    let text = r#"{"age":7,"name":{"family":"B","given":"A"}} agename true"#;
    let expected = json!({"item": row, "row": row, "picked": [row["name"]], "text": text});
    assert_eq!(args.to_string(), expected.to_string());
}

#[tokio::test(start_paused = true)]
async fn what_a_commit_has_no_room_for_is_read_afterwards() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(100).await;
    rig.apply(json!({"name": "w", "tasks": {"a": calling(&[]), "b": calling(&["a"])}})).await;
    for (runs, bytes, prefetched) in [(1, 200_000, 0..=0), (20, 100_000, 5..=10)] {
        for _ in 0..runs {
            rig.start(json!({})).await;
        }
        let result = |claim: &Claim| json!(format!("{}{}", claim.attempt.run, "x".repeat(bytes)));
        let firsts = rig.turn(&worker, []).await;
        rig.turn(&serving_nothing(&worker), firsts.iter().map(|it| returning(it, &result(it)))).await;
        rig.settle().await;
        let sent = turn(&rig, &worker, Vec::new()).await;
        assert_eq!(sent.len(), runs);
        assert!(
            sent.iter().all(|(claim, args, transactions)| args["a"] == result(claim) && *transactions <= 1)
        );
        let count = sent.iter().filter(|(.., transactions)| *transactions == 0).count();
        assert!(prefetched.contains(&count), "{count}");
        rig.turn(&worker, sent.iter().map(|(claim, ..)| succeeded(claim))).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_has_waited_to_be_sent_is_not_launched_once_its_run_is_cancelled() {
    let mut rig = Rig::new().await;
    let (worker, run) =
        (rig.worker(1).await, rig.run_of(json!({"name": "w", "tasks": {"a": calling(&[])}})).await);
    let outcome = rig.dispatch(&worker, []).await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    rig.cancel(run).await;
    assert!(rig.launch(&outcome, &outcome.claims[0]).await.unwrap().is_none());
}

#[tokio::test]
async fn a_damaged_need_fails_only_the_launch_that_reads_it() {
    let mut rig = Rig::new().await;
    rig.apply(json!({"name": "w", "tasks": {"a": calling(&[]), "b": calling(&["a"])}})).await;
    let mut runs = Vec::new();
    for _ in 0..3 {
        runs.push(rig.start(json!({})).await);
    }
    let worker = rig.worker(3).await;
    let firsts = rig.turn(&worker, []).await;
    rig.turn(&serving_nothing(&worker), firsts.iter().map(|it| returning(it, &1.into()))).await;
    rig.overwrite(keys::task(runs[0], 0), b"\xff").await;
    rig.overwrite(keys::outputs(runs[1], 0, 0), b"\xff").await;

    let outcome = rig.dispatch(&worker, []).await;
    assert_eq!(Vec::from_iter(outcome.claims.iter().map(name)), ["b"; 3]);
    for claim in &outcome.claims[..2] {
        assert_mentions(rig.launch(&outcome, claim).await.err().unwrap(), "damaged");
    }
    assert!(rig.launch(&outcome, &outcome.claims[2]).await.unwrap().is_some());
}
