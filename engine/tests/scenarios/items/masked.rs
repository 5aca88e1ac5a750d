//! Outputs that hold a secret: tasks get them true, and the store holds them only masked or encrypted.

use std::collections::BTreeMap;

use porpoise_engine::{Claim, Keyring, Launch, Offer, Report};
use porpoise_schema::{Actor, RunId, RunState, record::Unmasked, workflow::Process};
use serde_json::{Value, json};

use crate::retention::{assert_leaves_nothing, everything};
use crate::rig::{Rig, assert_mentions, failed, name, succeeded};

const SECRET: &str = "marlin";

async fn use_keys(rig: &mut Rig, keys: &[&str]) {
    let engine = rig.other_engine().await;
    rig.engine = if keys.is_empty() { engine } else { engine.with_keyring(keys.join(",").parse().unwrap()) };
}

async fn keyed() -> (Rig, Offer, String) {
    let (mut rig, key) = (Rig::new().await, Keyring::generate());
    use_keys(&mut rig, &[&key]).await;
    let worker = rig.worker_with(100, |worker| worker.task_types.push("http".into())).await;
    (rig, worker, key)
}

/// As a worker reports them.
fn giving(claim: &Claim, outputs: &Value) -> Report {
    let json = outputs.to_string();
    let unmasked = Unmasked { json: json.clone().into(), secrets: vec![SECRET.into()], is_lost: false };
    let unmasked = json.contains(SECRET).then(|| unmasked.into());
    Report { outputs: json.replace(SECRET, "***").into(), unmasked, ..succeeded(claim) }
}

fn parts(launch: &Launch) -> (&Process, &[String], &[u8]) {
    (&launch.rendered.process, &launch.rendered.masked, &launch.input)
}

/// Runs all that can run. Gives what each task with a script was sent, or why it could not be.
pub async fn play(
    rig: &mut Rig,
    worker: &Offer,
    answer: impl Fn(&Claim) -> Report,
) -> BTreeMap<String, Result<Launch, String>> {
    let (mut sent, mut reports) = (BTreeMap::new(), Vec::new());
    loop {
        rig.settle().await;
        let had_reports = !reports.is_empty();
        let outcome = rig.dispatch(worker, std::mem::take(&mut reports)).await;
        if outcome.claims.is_empty() && !had_reports {
            return sent;
        }
        for claim in &outcome.claims {
            reports.push(answer(claim));
            if let Some(script) = claim.plan.task(claim.attempt.task).body.script() {
                let [launch, resent] =
                    [rig.launch(&outcome, claim).await, rig.engine.launcher.launch(claim, script).await]
                        .map(|launch| launch.map(Option::unwrap).map_err(|error| error.to_string()));
                assert_eq!(
                    launch.as_ref().map(parts),
                    resent.as_ref().map(parts),
                    "it is sent again as it was"
                );
                sent.insert(claim.plan.name(claim.attempt.task).into_owned(), launch);
            }
        }
    }
}

/// A script whose variable is the expression's value.
pub fn reading(needs: &str, expression: &str) -> Value {
    json!({"needs": [needs], "shell": "true", "env": {"V": format!("${{{{ {expression} }}}}")}})
}

pub fn variable(launch: &Result<Launch, String>) -> &str {
    &launch.as_ref().unwrap().rendered.process.env.last().unwrap().1
}

fn masks(launch: &Result<Launch, String>) -> &[String] {
    &launch.as_ref().unwrap().rendered.masked
}

fn finding(claim: &Claim) -> Report {
    match name(claim) {
        "find" => giving(claim, &json!({"table": "marlin_2026", "marlin_rows": "1234", "plain": "reef"})),
        _ => succeeded(claim),
    }
}

async fn assert_not_in_clear(rig: &Rig) {
    for (key, value) in everything(rig.engine.store()).await {
        let text = String::from_utf8_lossy(&[key, value].concat()).to_lowercase();
        // The workflows' own text names one output.
        assert!(!text.replace("outputs.marlin_rows", "").contains(SECRET), "{text}");
    }
}

async fn child_of(rig: &Rig, run: RunId, task: &str) -> RunId {
    rig.task(run, task).await.child_run.unwrap().parse().unwrap()
}

#[tokio::test]
async fn every_expression_gets_the_true_value_and_every_task_masks_it() {
    let (mut rig, worker, _) = keyed().await;
    let mut each = reading("find", "item");
    each["for_each"] = "[tasks.find.outputs.table | upper, 'plain']".into();
    let tasks = json!({
        "find": {"shell": "true"},
        "loud": reading("find", "tasks.find.outputs.table | upper"),
        "named": reading("find", "tasks.find.outputs.marlin_rows"),
        "input": {"needs": ["find"], "shell": "true"},
        "chosen": {"needs": ["find"], "if": "tasks.find.outputs.table | length == 11", "shell": "true"},
        "each": each,
        "all": reading("each", "tasks.each.results | map(attribute='v') | join(' ')"),
        "ask": {"needs": ["all"], "approval": {"message": "Drop ${{ tasks.find.outputs.table | title }}?"}},
    });
    let run = rig.run_of(json!({"name": "w", "tasks": tasks})).await;
    let answer = |claim: &Claim| match claim.plan.item(claim.attempt.task) {
        Some((_, index)) => giving(claim, &json!({"v": (["a-marlin", "b"][index as usize])})),
        None => finding(claim),
    };
    let sent = play(&mut rig, &worker, answer).await;

    let got = ["loud", "named", "each[0]", "each[1]", "all"].map(|task| variable(&sent[task]));
    assert_eq!(got, ["MARLIN_2026", "1234", "MARLIN_2026", "plain", "a-marlin b"]);
    assert_eq!(masks(&sent["loud"]), ["MARLIN", "marlin"]);
    assert_eq!(masks(&sent["each[0]"]), ["MARLIN"]);
    for task in ["named", "input", "chosen", "all"] {
        assert_eq!(masks(&sent[task]), [SECRET], "{task}");
    }
    assert_mentions(String::from_utf8_lossy(&sent["input"].as_ref().unwrap().input), "marlin_2026");
    assert_eq!(rig.task(run, "find").await.outputs["table"], "***_2026");
    assert_mentions(rig.reason(run, "ask").await, "Drop ***_2026?");
    assert_not_in_clear(&rig).await;

    rig.cancel(run).await;
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test]
async fn no_reason_quotes_the_secret() {
    let (mut rig, worker, _) = keyed().await;
    rig.apply(json!({"name": "child", "params": {"n": {"type": "integer"}}, "tasks": {"a": {"noop": {}}}}))
        .await;
    rig.engine.secrets.set("key", "a-marlin-key", &Actor::named("tester"), rig.now).await.unwrap();
    let table = "${{ tasks.find.outputs.table }}";
    let tasks = json!({
        "find": {"shell": "true"},
        "if": {"needs": ["find"], "if": "tasks.find.outputs.table", "noop": {}},
        "list": {"needs": ["find"], "for_each": table, "noop": {}},
        "name": {"needs": ["find"], "workflow": {"name": table}},
        "param": {"needs": ["find"], "workflow": {"name": "child", "params": {"n": table}}},
        "splice": {"needs": ["find"], "shell": "echo ${{ tasks.find.outputs.table | upper ~ ' x' }}"},
        "into": {"http": {"url": "http://localhost", "into": "${{ '/' ~ secrets.key }}"}},
        "path": {"needs": ["find"], "shell": "true", "artifacts": ["${{ '/' ~ tasks.find.outputs.table }}"]},
    });
    let run = rig.run_of(json!({"name": "w", "tasks": tasks})).await;
    let sent = play(&mut rig, &worker, finding).await;
    for task in ["if", "list", "name", "param"] {
        assert_mentions(rig.reason(run, task).await, "***_2026");
    }
    assert_mentions(sent["splice"].as_ref().err().unwrap(), "is `***_2026 x`, which is not safe");
    assert_mentions(sent["into"].as_ref().err().unwrap(), "`/***` in `into`");
    assert_mentions(sent["path"].as_ref().err().unwrap(), "`/***_2026` in `artifacts`");
    assert_not_in_clear(&rig).await;
}

#[tokio::test]
async fn a_child_gets_true_params_and_keeps_them_on_a_newer_version() {
    let (mut rig, worker, _) = keyed().await;
    let child = |version: &str| {
        let params = json!({"table": "", "copy": "${{ params.table | upper }}_old"});
        let concurrency = json!({"limit": 1, "key": "${{ params.table }}", "when_full": "skip"});
        let tasks = json!({"use": {"shell": version}});
        json!({"name": "child", "params": params, "concurrency": concurrency, "tasks": tasks})
    };
    rig.apply(child("first")).await;
    let start = |suffix: &str| {
        let params = json!({"table": format!("${{{{ tasks.find.outputs.table }}}}{suffix}")});
        json!({"needs": ["find"], "workflow": {"name": "child", "params": params}})
    };
    let tasks = json!({"find": {"shell": "true"}, "a": start(""), "b": start(""), "other": start("x")});
    let run = rig.run_of(json!({"name": "w", "tasks": tasks})).await;
    play(&mut rig, &worker, |claim| if name(claim) == "use" { failed(claim) } else { finding(claim) }).await;

    let mut children = Vec::new();
    for task in ["a", "b", "other"] {
        children.push(child_of(&rig, run, task).await);
    }
    let states = rig.run_states(&children).await;
    assert!(["failed skipped failed", "skipped failed failed"].contains(&&*states), "{states}");
    let shown = json!({"table": "***_2026x", "copy": "***_2026X_old"});
    assert_eq!(json!(rig.run(children[2]).await.params), shown);

    rig.apply(child("second")).await;
    for request in [json!({}), json!({"latest": true, "from": ["use"]})] {
        rig.retry(children[2], request).await.unwrap();
        let sent = play(&mut rig, &worker, succeeded).await;
        assert_eq!(variable(&sent["use"]), "MARLIN_2026X_old");
        assert_eq!(masks(&sent["use"]), ["MARLIN", "marlin"]);
    }
    assert_eq!(json!(rig.run(children[2]).await.params), shown);
    assert_not_in_clear(&rig).await;
}

#[tokio::test]
async fn a_retry_or_a_mark_replaces_the_true_value_too() {
    let (mut rig, worker, _) = keyed().await;
    let find = json!({"for_each": [1], "shell": "true"});
    let tasks = json!({"find": find, "use": reading("find", "tasks.find.results[0].table")});
    let run = rig.run_of(json!({"name": "w", "tasks": tasks})).await;
    assert_eq!(variable(&play(&mut rig, &worker, finding).await["use"]), "marlin_2026");

    rig.retry(run, json!({"from": ["use"]})).await.unwrap();
    assert_eq!(variable(&play(&mut rig, &worker, finding).await["use"]), "marlin_2026");

    rig.retry(run, json!({"from": ["find"]})).await.unwrap();
    play(&mut rig, &worker, failed).await;
    rig.mark(run, "find[0]", json!({"outputs": {"table": "***_typed"}})).await.unwrap();
    let sent = play(&mut rig, &worker, succeeded).await;
    assert_eq!((variable(&sent["use"]), masks(&sent["use"]).len()), ("***_typed", 0));
}

#[tokio::test]
async fn a_missing_key_fails_what_reads_the_value_and_rekey_carries_it_over() {
    let ((mut rig, worker, old), new) = (keyed().await, Keyring::generate());
    let tasks = json!({
        "find": {"shell": "true"},
        "use": reading("find", "tasks.find.outputs.table"),
        "if": {"needs": ["find"], "if": "tasks.find.outputs.table != ''", "noop": {}},
    });
    let run = rig.run_of(json!({"name": "w", "tasks": tasks})).await;
    let large = json!({"pad": "x".repeat(900_000), "table": "marlin_2026"});
    play(
        &mut rig,
        &worker,
        |claim| if name(claim) == "find" { giving(claim, &large) } else { succeeded(claim) },
    )
    .await;
    let again = json!({"from": ["use", "if"]});

    use_keys(&mut rig, &[&new]).await;
    rig.retry(run, again.clone()).await.unwrap();
    let sent = play(&mut rig, &worker, succeeded).await;
    for reason in [sent["use"].as_ref().err().unwrap(), &rig.reason(run, "if").await] {
        assert_mentions(reason, "an output of task \"find\" is encrypted with key");
    }
    let rekeyed = rig.engine.secrets.rekey(&Actor::named("tester"), rig.now).await.unwrap();
    assert_eq!((rekeyed.values, rekeyed.unreadable), (0, 14));

    use_keys(&mut rig, &[&new, &old]).await;
    let rekeyed = rig.engine.secrets.rekey(&Actor::named("tester"), rig.now).await.unwrap();
    assert_eq!((rekeyed.values, rekeyed.unreadable), (14, 0));
    use_keys(&mut rig, &[&new]).await;
    rig.retry(run, again).await.unwrap();
    assert_eq!(variable(&play(&mut rig, &worker, succeeded).await["use"]), "marlin_2026");
    assert_eq!(rig.state(run).await, RunState::Succeeded);

    use_keys(&mut rig, &[]).await;
    rig.retry(run, json!({"from": ["find"]})).await.unwrap();
    play(&mut rig, &worker, finding).await;
    assert_mentions(rig.reason(run, "find").await, "its outputs hold a secret, and this gateway has no key");
}

#[tokio::test]
async fn what_an_old_worker_masked_cannot_be_read_as_a_value() {
    for has_secrets in [true, false] {
        let (mut rig, worker, _) = keyed().await;
        let env = json!({"K": if has_secrets { "${{ secrets.key }}" } else { "" }});
        let tasks = json!({
            "find": {"shell": "true", "env": env},
            "masked": reading("find", "tasks.find.outputs.table | default('none')"),
            "whole": reading("find", "tasks.find.outputs"),
            "plain": reading("find", "tasks.find.outputs.plain"),
        });
        rig.run_of(json!({"name": "w", "tasks": tasks})).await;
        let lost = Unmasked { is_lost: true, ..Unmasked::default() };
        let sent =
            play(&mut rig, &worker, |claim| Report { unmasked: Some(lost.clone().into()), ..finding(claim) })
                .await;
        assert_eq!(variable(&sent["plain"]), "reef");
        if has_secrets {
            assert_mentions(sent["masked"].as_ref().err().unwrap(), "a worker too old");
            assert_mentions(sent["whole"].as_ref().err().unwrap(), "a worker too old");
        } else {
            assert_eq!(variable(&sent["masked"]), "***_2026");
        }
    }
}

#[tokio::test]
async fn an_item_gets_the_true_value_of_one_result_among_many() {
    let (mut rig, worker, _) = keyed().await;
    let mut each = reading("find", "tasks.find.results[index].table");
    each["for_each"] = "range(2)".into();
    rig.run_of(json!({"name": "w", "tasks": {"find": {"for_each": "range(200)", "noop": {}}, "each": each}}))
        .await;
    let sent = play(&mut rig, &worker, finding).await;
    assert_eq!(
        (variable(&sent["each[1]"]), masks(&sent["each[1]"])),
        ("marlin_2026", &[SECRET.to_owned()][..])
    );
}

#[tokio::test]
async fn a_childs_literal_param_is_no_secret_even_if_it_looks_like_one() {
    let (mut rig, worker, _) = keyed().await;
    let concurrency = json!({"limit": 1, "key": "${{ params.table }}", "when_full": "skip"});
    let tasks = json!({"use": {"group": "elsewhere", "noop": {}}});
    rig.apply(json!({"name": "child", "params": {"table": "", "n": ""}, "concurrency": concurrency, "tasks": tasks})).await;
    let table = json!(SECRET);
    rig.start_of("child", json!({"params": {"table": table}})).await;
    let params = json!({"table": table, "n": "n${{ tasks.find.outputs.table | length }}"});
    let tasks = json!({"find": {"shell": "true"}, "a": {"needs": ["find"], "workflow": {"name": "child", "params": params}}});
    let run = rig.run_of(json!({"name": "w", "tasks": tasks})).await;
    play(&mut rig, &worker, finding).await;
    assert_eq!(rig.state(child_of(&rig, run, "a").await).await, RunState::Skipped);
}
