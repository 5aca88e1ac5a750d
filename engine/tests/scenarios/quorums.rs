//! Restricted approvals: who counts, and that nothing gets a run round one.

use std::time::Duration;

use porpoise_engine::Error;
use porpoise_schema::{Actor, RunId, RunState, TaskState, api};
use serde_json::{Value, json};

use crate::rig::{Rig, assert_mentions, failing, succeeded};

/// `prepare`, then `sign`, then `pay`, then `notify`.
fn payout(approval: Value) -> Value {
    json!({"name": "w", "tasks": {
        "prepare": {"noop": {}},
        "sign": {"needs": ["prepare"], "approval": approval},
        "pay": {"needs": ["sign"], "shell": "pay"},
        "notify": {"needs": ["pay"], "noop": {}},
    }})
}

pub fn by_ana() -> Value {
    payout(json!({"approvers": ["ana"]}))
}

pub fn edited(mut file: Value, edit: impl FnOnce(&mut Value)) -> Value {
    edit(&mut file["tasks"]);
    file
}

/// A run of `file` that has got as far as it can, with `pay` failing.
pub async fn started(file: Value) -> (Rig, RunId) {
    let mut rig = Rig::new().await;
    let run = rig.run_of(file).await;
    work(&mut rig).await;
    (rig, run)
}

pub async fn work(rig: &mut Rig) -> Vec<String> {
    let worker = rig.worker(4).await;
    rig.drain(&worker, failing(&["pay"])).await
}

async fn answer(rig: &mut Rig, run: RunId, by: &Actor, approved: bool, inputs: Value) -> Result<(), Error> {
    let (now, task) = (rig.tick(), rig.engine.tasks.find(run, "sign").await?);
    let verdict: api::Verdict = serde_json::from_value(json!({"inputs": inputs})).unwrap();
    rig.engine.control.answer_approval(run, task, approved, by, &verdict, now).await
}

pub async fn approve(rig: &mut Rig, run: RunId, by: &str) -> Result<(), Error> {
    answer(rig, run, &Actor::named(by), true, json!({})).await
}

pub async fn reject(rig: &mut Rig, run: RunId, by: &str) {
    answer(rig, run, &Actor::named(by), false, json!({})).await.unwrap();
    rig.settle().await;
}

async fn retry_as(rig: &mut Rig, run: RunId, by: &str) {
    let now = rig.tick();
    rig.engine.retries.retry(run, &api::Retry::default(), &Actor::named(by), now).await.unwrap();
    work(rig).await;
}

pub async fn child_of(rig: &Rig, run: RunId, task: &str) -> RunId {
    rig.task(run, task).await.child_run.unwrap().parse().unwrap()
}

#[track_caller]
pub fn assert_forbidden<T>(result: Result<T, Error>, expected: &str) {
    match result.map(drop) {
        Err(Error::Forbidden(why)) => assert_mentions(why, expected),
        other => panic!("{other:?} is not a refusal with {expected:?}"),
    }
}

#[tokio::test]
async fn a_quorum_is_of_different_people_among_the_approvers() {
    let (mut rig, run) = started(payout(json!({"approvers": ["ana", "group:finance"], "required": 2}))).await;
    for approved in [true, false] {
        assert_forbidden(
            answer(&mut rig, run, &Actor::named("eve"), approved, json!({})).await,
            "its approvers are",
        );
    }
    approve(&mut rig, run, "ana").await.unwrap();
    assert_mentions(approve(&mut rig, run, "ana").await.unwrap_err(), "counts once: 1 more");
    assert_mentions(rig.reason(run, "sign").await, "1 of 2 approvals, by ana; 1 missing, from group:finance");

    let ben = Actor { groups: vec!["finance".into()], ..Actor::named("ben") };
    answer(&mut rig, run, &ben, true, json!({})).await.unwrap();
    let outputs = Value::from(rig.task(run, "sign").await.outputs);
    assert_eq!(outputs, json!({"by": "ben", "comment": "", "approvers": ["ana", "ben"], "inputs": {}}));
    assert_eq!(work(&mut rig).await, ["pay"]);
}

#[tokio::test]
async fn an_approval_counts_only_for_the_values_that_it_gives() {
    let (mut rig, run) =
        started(payout(json!({"required": 2, "inputs": {"rate": {"type": "number"}}}))).await;
    let [ana, ben] = ["ana", "ben"].map(Actor::named);
    let mistyped = answer(&mut rig, run, &ana, true, json!({"rate": "high"})).await;
    assert!(matches!(mistyped, Err(Error::Invalid(_))));
    assert_eq!(rig.task(run, "sign").await.approval.unwrap().missing, 2);

    for rate in [20, 2] {
        answer(&mut rig, run, &ana, true, json!({"rate": rate})).await.unwrap();
    }
    for other in [json!({"rate": 20}), json!({})] {
        assert_mentions(answer(&mut rig, run, &ben, true, other).await.unwrap_err(), "ana approved rate=2.");
    }
    answer(&mut rig, run, &ben, true, json!({"rate": 2.0})).await.unwrap();
    assert_eq!(rig.task(run, "sign").await.outputs["inputs"], json!({"rate": 2}));
}

#[tokio::test]
async fn approvals_do_not_carry_over_to_another_attempt_or_a_retry() {
    let file = edited(payout(json!({"required": 2})), |it| {
        (it["sign"]["timeout"], it["sign"]["retry"]) = (json!("1h"), json!({"times": 1, "delay": "0s"}))
    });
    let (mut rig, run) = started(file).await;
    approve(&mut rig, run, "ana").await.unwrap();
    rig.pass(Duration::from_secs(3601)).await;
    approve(&mut rig, run, "ben").await.unwrap();
    reject(&mut rig, run, "ana").await;
    assert_eq!(rig.state(run).await, RunState::Failed);
    retry_as(&mut rig, run, "tester").await;
    approve(&mut rig, run, "cai").await.unwrap();
    let sign = rig.task(run, "sign").await;
    assert_eq!((sign.state, sign.attempt), (TaskState::Waiting, 3));
    assert_eq!(sign.approval.unwrap().approved_by, ["cai"]);
}

#[tokio::test]
async fn nobody_who_started_or_retried_the_run_or_one_above_it_answers() {
    let (mut rig, run) = started(payout(json!({"not_starter": true}))).await;
    assert_forbidden(approve(&mut rig, run, "tester").await, "tester started this run");

    rig.apply(json!({"name": "outer", "tasks": {"inner": {"workflow": {"name": "w"}}}})).await;
    let outer = rig.start_of("outer", json!({})).await;
    rig.cancel(outer).await;
    retry_as(&mut rig, outer, "ana").await;
    let inner = child_of(&rig, outer, "inner").await;
    rig.cancel(inner).await;
    retry_as(&mut rig, inner, "ben").await;
    for name in ["tester", "ana", "ben"] {
        assert_forbidden(approve(&mut rig, inner, name).await, "or one above it");
    }
    approve(&mut rig, inner, "cai").await.unwrap();

    let (id, request) = (RunId([1; 16]), json!({"times": ["2029-01-01T00:00:00Z"]}));
    let request = serde_json::from_value(request).unwrap();
    rig.engine.backfills.start(id, "w", &request, &Actor::named("dev"), rig.now).await.unwrap();
    work(&mut rig).await;
    let waiting = rig.engine.waiting.approvals(&Default::default(), None, 10).await.unwrap().items;
    let filled = waiting.iter().find(|it| it.quorum.excluded == ["dev"]).unwrap().run.parse().unwrap();
    assert_forbidden(approve(&mut rig, filled, "dev").await, "dev started");
}

#[tokio::test]
async fn why_says_when_the_starter_was_needed_for_the_quorum() {
    let (rig, run) =
        started(payout(json!({"approvers": ["ana", "tester"], "required": 2, "not_starter": true}))).await;
    assert_mentions(rig.reason(run, "sign").await, "too few of its approvers are left");
}

#[tokio::test]
async fn it_is_neither_skipped_nor_marked_nor_retried_past() {
    let (mut rig, run) = started(by_ana()).await;
    assert_forbidden(rig.prepare(json!({"skip": ["sign"]}), None).await, "cannot be skipped");
    assert!(rig.prepare(json!({"skip": ["prepare", "notify"]}), None).await.is_ok());
    assert_forbidden(rig.mark(run, "sign", json!({})).await, "cannot be marked");
    reject(&mut rig, run, "ana").await;
    assert_forbidden(rig.mark(run, "sign", json!({})).await, "cannot be marked");
    rig.retry(run, json!({"from": ["pay"]})).await.unwrap();
    assert_eq!(work(&mut rig).await, [""; 0]);
    assert_eq!(rig.state(run).await, RunState::Failed);
}

#[tokio::test]
async fn what_decides_whether_it_is_asked_is_neither_skipped_nor_marked() {
    let conditions: [fn(&mut Value); 4] = [
        |it| it["sign"]["if"] = json!("tasks.prepare.outputs.risk != 'low'"),
        |it| it["sign"]["for_each"] = json!("tasks.prepare.outputs.payees | fromjson"),
        |it| it["sign"]["when"] = json!("failure"),
        |it| {
            it["review"] =
                json!({"needs": ["prepare"], "if": "tasks.prepare.outputs.risk != 'low'", "noop": {}});
            it["sign"]["needs"] = json!(["review"]);
        },
    ];
    for condition in conditions {
        let mut rig = Rig::new().await;
        let run = rig.run_of(edited(by_ana(), condition)).await;
        assert_forbidden(
            rig.mark(run, "prepare", json!({"outputs": {"risk": "low"}})).await,
            "decides whether",
        );
        assert_forbidden(rig.prepare(json!({"skip": ["prepare"]}), None).await, "decides whether");
    }
    let mut rig = Rig::new().await;
    let run = rig.run_of(edited(by_ana(), |it| it["sign"]["if"] = json!("run.trigger == 'manual'"))).await;
    rig.mark(run, "prepare", json!({})).await.unwrap();
}

#[tokio::test]
async fn a_task_that_a_cancel_has_kept_from_failing_upstream_is_not_marked() {
    let mut rig = Rig::new().await;
    let tasks = json!({
        "sign": {"approval": {"approvers": ["ana"]}},
        "slow": {"noop": {}},
        "both": {"needs": ["sign", "slow"], "noop": {}},
        "pay": {"needs": ["both"], "noop": {}},
    });
    let (run, worker) = (rig.run_of(json!({"name": "w", "tasks": tasks})).await, rig.worker(1).await);
    let slow = rig.turn(&worker, []).await;
    reject(&mut rig, run, "ana").await;
    rig.cancel(run).await;
    rig.turn(&worker, slow.iter().map(succeeded)).await;
    rig.settle().await;
    assert_eq!(rig.summary(run).await, "both=cancelled pay=cancelled sign=failed slow=succeeded");
    assert_forbidden(rig.mark(run, "both", json!({})).await, "has not been approved");
}

#[tokio::test]
async fn no_retry_moves_to_a_version_that_asks_for_less() {
    let strict = || {
        payout(
            json!({"approvers": ["ana", "ben"], "required": 2, "not_starter": true, "inputs": {"rate": 1}}),
        )
    };
    let (mut rig, run) = started(strict()).await;
    reject(&mut rig, run, "ana").await;
    fn remove(object: &mut Value, key: &str) -> Value {
        object.as_object_mut().unwrap().remove(key).unwrap()
    }
    let loosenings: [fn(&mut Value); 14] = [
        |it| it["sign"] = json!({"noop": {}}),
        |it| (it["renamed"], it["pay"]["needs"]) = (remove(it, "sign"), json!(["renamed"])),
        |it| it["sign"]["enabled"] = json!(false),
        |it| it["sign"]["if"] = json!("run.trigger == 'never'"),
        |it| it["sign"]["when"] = json!("failure"),
        |it| it["sign"]["allow_failure"] = json!(true),
        |it| it["sign"]["approval"]["required"] = json!(1),
        |it| it["sign"]["approval"]["approvers"] = json!(["ana", "eve"]),
        |it| it["sign"]["approval"]["not_starter"] = json!(false),
        |it| it["sign"]["approval"]["inputs"] = json!({}),
        |it| it["prepare"]["if"] = json!("run.trigger == 'never'"),
        |it| it["pay"]["needs"] = json!(["prepare"]),
        |it| it["pay"]["when"] = json!("always"),
        |it| {
            (it["pay2"], it["notify"]["needs"]) =
                (json!({"shell": remove(it, "pay")["shell"]}), json!(["pay2"]))
        },
    ];
    for loosen in loosenings {
        rig.apply(edited(strict(), loosen)).await;
        assert_forbidden(rig.retry(run, json!({"latest": true})).await, "cannot move to version");
    }
    rig.apply(edited(strict(), |it| it["pay"]["shell"] = json!("mended"))).await;
    assert_eq!(rig.retry(run, json!({"latest": true})).await.unwrap(), ["sign", "pay", "notify"]);
}

#[tokio::test]
async fn a_plain_approval_that_becomes_restricted_is_asked_even_if_it_was_skipped() {
    let mut rig = Rig::new().await;
    rig.apply(payout(json!({}))).await;
    let run = rig.start(json!({"skip": ["sign"]})).await;
    work(&mut rig).await;
    rig.apply(by_ana()).await;
    rig.retry(run, json!({"latest": true})).await.unwrap();
    assert_eq!(work(&mut rig).await, [""; 0]);
    assert_eq!(rig.task(run, "sign").await.state, TaskState::Waiting);
}

#[tokio::test]
async fn a_task_that_waits_for_such_a_workflow_is_not_passed_in_its_place() {
    let mut rig = Rig::new().await;
    let one = |name: &str, task| json!({"name": name, "params": {"to": "x"}, "tasks": {"wait": task}});
    rig.apply(by_ana().to_string().replace("\"w\"", "\"signed-x\"")).await;
    rig.apply(one("middle", json!({"workflow": {"name": "signed-x"}}))).await;
    rig.apply(one("open-x", json!({"workflow": {"name": "open-x"}}))).await;
    for (task, is_restricted) in [
        (json!({"workflow": {"name": "middle"}}), true),
        (json!({"workflow": {"name": "signed-${{ params.to }}"}}), true),
        (json!({"workflow": {"name": "open-${{ params.to }}"}}), false),
        (json!({"dependent": {"workflow": "signed-x"}}), true),
        (json!({"dependent": {"workflow": "signed-x", "task": "pay"}}), true),
        (json!({"dependent": {"workflow": "signed-x", "task": "prepare"}}), false),
    ] {
        rig.apply(one("w", task.clone())).await;
        let refused = rig.prepare(json!({"skip": ["wait"]}), None).await.err();
        assert_eq!(matches!(refused, Some(Error::Forbidden(_))), is_restricted, "{task}");
    }
}

#[tokio::test]
async fn a_parents_task_is_marked_only_once_its_child_has_been_approved() {
    let mut rig = Rig::new().await;
    rig.apply(by_ana()).await;
    rig.apply(json!({"name": "outer", "tasks": {"inner": {"workflow": {"name": "w"}}}})).await;
    let outer = rig.start_of("outer", json!({})).await;
    work(&mut rig).await;
    let inner = child_of(&rig, outer, "inner").await;
    reject(&mut rig, inner, "ana").await;
    assert_forbidden(rig.mark(outer, "inner", json!({})).await, "restricted approval");

    rig.apply(payout(json!({}))).await;
    assert_forbidden(rig.mark(outer, "inner", json!({})).await, "restricted approval");
    for _ in 0..2 {
        retry_as(&mut rig, outer, "tester").await;
        assert_mentions(rig.reason(outer, "inner").await, "drops or loosens \"sign\"");
    }

    retry_as(&mut rig, inner, "tester").await;
    approve(&mut rig, inner, "ana").await.unwrap();
    let now = rig.tick();
    rig.engine.retries.mark(inner, 2, &api::Mark::default(), &Actor::named("ana"), now).await.unwrap();
    work(&mut rig).await;
    rig.mark(outer, "inner", json!({})).await.unwrap();
    rig.settle().await;
    assert_eq!(rig.state(outer).await, RunState::Succeeded);
}
