//! What an item reads of a large ancestor, in keys and in bytes sent, which no clock affects.

use porpoise_engine::{Claim, Report};
use porpoise_schema::{Actor, Project, record};
use serde_json::{Value, json};

use crate::items::masked::{play, reading, variable};
use crate::rig::{Rig, assert_mentions, name, succeeded};

const ITEMS: usize = 10;

/// `many` has `size` results, and `rows` has as many rows. The items of `each` follow both.
fn workflow(size: usize, mut each: Value) -> Value {
    (each["for_each"], each["needs"]) = (format!("range({ITEMS})").into(), json!(["many", "rows"]));
    let many = json!({"for_each": format!("range({size})"), "noop": {}});
    json!({"name": "w", "tasks": {"many": many, "rows": {"noop": {}}, "each": each}})
}

fn answer(size: usize, claim: &Claim) -> Report {
    let row = |index| json!({"v": format!("v{index}"), "pad": "x".repeat(400)});
    let outputs = match (name(claim), claim.plan.item(claim.attempt.task)) {
        ("many", Some((_, index))) => row(index as usize),
        ("rows", _) => json!({"small": "s", "rows": Vec::from_iter((0..size).map(row))}),
        _ => return succeeded(claim),
    };
    Report { outputs: outputs.to_string().into(), ..succeeded(claim) }
}

/// For each task, the keys that one item reads and the size of its input, with the value that it gets.
async fn costs(size: usize, expressions: &[&str]) -> Vec<((u64, usize), String)> {
    let mut rig = Rig::new().await;
    let (worker, mut source) = (rig.worker(1000).await, workflow(size, json!({"noop": {}})));
    for (at, expression) in expressions.iter().enumerate() {
        source["tasks"][format!("t{at}")] =
            workflow(size, reading("many", expression))["tasks"]["each"].take();
    }
    rig.run_of(source).await;
    let mut claims = Vec::new();
    rig.drain(&worker, |claim| {
        claims.extend(claim.plan.name(claim.attempt.task).ends_with("[3]").then(|| claim.clone()));
        answer(size, claim)
    })
    .await;
    let mut costs = Vec::new();
    for at in 0..expressions.len() {
        let claim = claims.iter().find(|claim| name(claim) == format!("t{at}")).unwrap();
        let script = claim.plan.task(claim.attempt.task).body.script().unwrap();
        // The first item that a gateway sends pays for an ancestor's own outputs.
        rig.engine.launcher.launch(claim, script).await.unwrap();
        let before = rig.engine.store().stats();
        let launch = rig.engine.launcher.launch(claim, script).await.unwrap().unwrap();
        let cost = ((rig.engine.store().stats() - before).keys_read, launch.input.len());
        costs.push((cost, variable(&Ok(launch)).to_owned()));
    }
    costs
}

#[tokio::test]
async fn an_item_pays_for_what_it_looks_at_however_large_its_ancestor() {
    let cases = [
        ("tasks.many.results[index].v", "v3"),
        ("tasks.many.results[item + 1].v ~ tasks.many.results[0].v", "v4v0"),
        ("tasks.many.results[-1].pad | length", "400"),
        ("(tasks.many.results | first).v", "v0"),
        ("tasks.many.results | length == tasks.many.outputs.count", "true"),
        ("tasks.many.results[5000] is defined", "false"),
        ("tasks.many.state", "succeeded"),
        ("tasks.rows.outputs.rows[index].v", "v3"),
        ("tasks.rows.outputs.small", "s"),
    ];
    let expressions = cases.map(|(expression, _)| expression);
    let (few, many) = (costs(50, &expressions).await, costs(1000, &expressions).await);
    assert_eq!(few, many);
    assert_eq!(Vec::from_iter(many.iter().map(|(_, value)| value)), cases.map(|(_, value)| value));
}

#[tokio::test]
async fn an_item_can_still_go_through_all_results() {
    let expressions = [
        "tasks.many.results | map(attribute='v') | unique | list | length",
        "tasks.many.results[40:42] | map(attribute='v') | join",
        "(tasks.many.results | last).v",
        "tasks.many.results | selectattr('v', 'eq', 'v49') | list | length",
        "tasks.many.results | tojson | fromjson | length",
    ];
    let values = Vec::from_iter(costs(50, &expressions).await.into_iter().map(|(_, value)| value));
    assert_eq!(values, ["50", "v40v41", "v49", "1", "50"]);
}

#[tokio::test]
async fn items_that_wait_cost_the_same_too() {
    let mut read = Vec::new();
    for size in [50, 1000] {
        let mut rig = Rig::new().await;
        let ask = json!({"approval": {"message": "${{ tasks.many.results[index].v }}"}});
        let mut source = workflow(size, ask);
        source["tasks"]["gate"] = json!({"needs": ["many"], "approval": {"message": "Go?"}});
        source["tasks"]["each"]["needs"] = json!(["gate"]);
        let (worker, run) = (rig.worker(1000).await, rig.run_of(source).await);
        rig.drain(&worker, |claim| answer(size, claim)).await;
        let before = rig.engine.store().stats();
        rig.mark(run, "gate", json!({})).await.unwrap();
        rig.settle().await;
        read.push((rig.engine.store().stats() - before).keys_read);
        assert_mentions(rig.reason(run, "each[7]").await, "waiting for approval: v7");
    }
    assert_eq!(read[0], read[1]);
}

#[tokio::test]
async fn new_outputs_replace_those_that_items_have_read() {
    let mut rig = Rig::new().await;
    let source = workflow(1, reading("rows", "tasks.rows.outputs.rows | length"));
    let (worker, run) = (rig.worker(100).await, rig.run_of(source).await);
    for size in [50, 51] {
        let sent = play(&mut rig, &worker, |claim| answer(size, claim)).await;
        assert_eq!(variable(&sent["each[9]"]), size.to_string());
        rig.retry(run, json!({"from": ["rows"]})).await.unwrap();
    }
}

#[tokio::test]
async fn an_item_that_may_read_its_input_finds_its_ancestors_whole() {
    let mention = "cat $PORPOISE_INPUT";
    for (size, script, file, is_whole) in [
        (50, mention, "", true),
        (50, "sh f", mention, true),
        (50, "./job", "", true),
        (5, "sh f", "", true),
        (50, "sh f", "", false),
    ] {
        let mut rig = Rig::new().await;
        let mut source = workflow(size, reading("many", "tasks.many.results[0].v"));
        (source["files"], source["tasks"]["each"]["shell"]) = (json!(["f"]), script.into());
        if script == "./job" {
            source["tasks"]["each"]["workdir"] = "/opt/jobs".into();
        }
        let (source, file) = (source.to_string(), format!("#!/bin/sh\n{file}"));
        let digest = rig.upload(file.as_bytes()).await.0.into();
        let files =
            vec![record::File { path: "f".into(), digest, size: file.len() as u64, executable: false }];
        let parsed = porpoise_schema::workflow::parse(source.as_bytes()).unwrap();
        rig.engine
            .workflows
            .apply(&Project::default(), parsed, source.as_bytes(), files, &Actor::named("tester"), rig.now)
            .await
            .unwrap();
        let (worker, _) = (rig.worker(100).await, rig.start(json!({})).await);
        let sent = play(&mut rig, &worker, |claim| answer(size, claim)).await;
        let input: Value = serde_json::from_slice(&sent["each[0]"].as_ref().unwrap().input).unwrap();
        assert_eq!(input["tasks"]["many"]["state"] == "succeeded", is_whole);
        assert_eq!(input["tasks"]["many"].as_str().is_some_and(|it| it.contains("left out")), !is_whole);
        assert_eq!(input["tasks"]["many"]["results"].as_array().map(Vec::len), is_whole.then_some(size));
    }
}
