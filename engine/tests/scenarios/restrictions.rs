//! What follows a restricted approval never runs unless that was given, and a run can still be mended around it.

use porpoise_engine::MAX_RESTRICTIONS;
use porpoise_schema::{Actor, RunId, RunState, TaskState, api};
use serde_json::{Value, json};

use crate::projects::{apply, with_projects};
use crate::quorums::{approve, assert_forbidden, by_ana, child_of, edited, reject, started, work};
use crate::rig::{Rig, assert_mentions, failing};

const NEVER: &str = "run.trigger == 'never'";

fn named(name: &str, mut file: Value) -> Value {
    file["name"] = name.into();
    file
}

fn unsigned() -> Value {
    edited(by_ana(), |it| it["sign"] = json!({"needs": ["prepare"], "noop": {}}))
}

/// `call` starts `child`, and `after` follows it.
fn calling(child: &str, to: &str) -> Value {
    json!({"name": "w", "params": {"to": to}, "tasks": {
        "call": {"workflow": {"name": child}},
        "after": {"needs": ["call"], "noop": {}},
    }})
}

fn latest() -> Value {
    json!({"latest": true})
}

async fn work_failing(rig: &mut Rig, names: &[&str]) -> Vec<String> {
    let worker = rig.worker(4).await;
    rig.drain(&worker, failing(names)).await
}

/// A run of `file` whose `prepare` has failed.
async fn unprepared(file: Value) -> (Rig, RunId) {
    let mut rig = Rig::new().await;
    let run = rig.run_of(file).await;
    work_failing(&mut rig, &["prepare"]).await;
    (rig, run)
}

#[tokio::test]
async fn a_skip_is_judged_by_the_workflow_that_the_params_name() {
    let mut rig = with_projects(&["fin"]).await;
    let mut shared = named("close", by_ana());
    shared["shared_with"] = json!(["*"]);
    apply(&mut rig, "fin", shared).await.unwrap();
    rig.apply(named("plain", unsigned())).await;
    rig.apply(calling("${{ params.to }}", "fin/close")).await;
    assert_forbidden(rig.prepare(json!({"skip": ["call"]}), None).await, "cannot be skipped");
    assert!(rig.prepare(json!({"skip": ["call"], "params": {"to": "plain"}}), None).await.is_ok());

    for (name, is_allowed) in [("${{ item }}", false), ("fi${{ item }}", false), ("pl${{ item }}", true)] {
        rig.apply(edited(calling(name, ""), |it| it["call"]["for_each"] = json!(["x"]))).await;
        assert_eq!(rig.prepare(json!({"skip": ["call"]}), None).await.is_ok(), is_allowed, "{name}");
    }
}

#[tokio::test]
async fn a_run_whose_children_were_plain_is_not_bound_by_other_workflows() {
    let mut rig = Rig::new().await;
    rig.apply(named("signed", by_ana())).await;
    rig.apply(named("plain", unsigned())).await;
    let file = edited(calling("${{ item }}", ""), |it| it["call"]["for_each"] = json!(["plain", "plain"]));
    let run = rig.run_of(&file).await;
    work(&mut rig).await;
    rig.apply(edited(file, |it| it["after"]["when"] = json!("always"))).await;
    assert_eq!(rig.retry(run, latest()).await.unwrap(), ["call", "after"]);
    work_failing(&mut rig, &[]).await;
    assert_eq!(rig.retry(run, json!({"from": ["after"]})).await.unwrap(), ["after"]);
}

#[tokio::test]
async fn no_version_takes_away_the_need_that_kept_it_from_being_skipped() {
    let file = edited(by_ana(), |it| {
        it["never"] = json!({"if": NEVER, "noop": {}});
        it["prepare"]["if"] = json!("run.trigger == 'manual'");
        (it["sign"]["needs"], it["pay"]["needs"]) = (json!(["never", "prepare"]), json!(["sign", "prepare"]));
    });
    let (mut asked, run) = started(file.clone()).await;
    reject(&mut asked, run, "ana").await;
    for (mut rig, run) in [(asked, run), unprepared(file.clone()).await] {
        rig.apply(edited(file.clone(), |it| it["sign"]["needs"] = json!(["never"]))).await;
        assert_forbidden(rig.retry(run, latest()).await, "decides whether");
    }
}

#[tokio::test]
async fn a_retry_holds_children_at_any_depth_to_the_approvals_that_they_had() {
    let mut rig = Rig::new().await;
    let (leaf, mid) = (named("leaf", by_ana()), named("mid", calling("leaf", "")));
    rig.apply(&leaf).await;
    rig.apply(&mid).await;
    let top = rig.run_of(calling("mid", "")).await;
    work(&mut rig).await;
    let lowest = async |rig: &Rig| child_of(rig, child_of(rig, top, "call").await, "call").await;
    let first = lowest(&rig).await;
    reject(&mut rig, first, "ana").await;

    let without_call = edited(mid.clone(), |it| it["call"] = json!({"noop": {}}));
    for (loose, strict) in [(named("leaf", unsigned()), leaf), (without_call, mid)] {
        rig.apply(loose).await;
        for _ in 0..2 {
            rig.retry(top, json!({})).await.unwrap();
            assert_eq!(work(&mut rig).await, [""; 0]);
            assert_mentions(rig.reason(top, "call").await, "drops or loosens");
        }
        rig.apply(strict).await;
    }
    rig.retry(top, json!({})).await.unwrap();
    work(&mut rig).await;
    let last = lowest(&rig).await;
    approve(&mut rig, last, "ana").await.unwrap();
    work_failing(&mut rig, &[]).await;
    assert_eq!(rig.state(top).await, RunState::Succeeded);
}

#[tokio::test]
async fn a_task_stays_restricted_when_its_childs_workflow_is_deleted() {
    let mut rig = Rig::new().await;
    rig.apply(named("leaf", by_ana())).await;
    let top = rig.run_of(calling("leaf", "")).await;
    work(&mut rig).await;
    let child = child_of(&rig, top, "call").await;
    reject(&mut rig, child, "ana").await;
    rig.engine.workflows.delete("leaf", &Actor::named("tester"), rig.now).await.unwrap();
    rig.apply(json!({"name": "w", "tasks": {"after": {"noop": {}}}})).await;
    for _ in 0..2 {
        assert_forbidden(rig.retry(top, latest()).await, "drops or loosens \"call\"");
        assert_forbidden(rig.mark(top, "call", json!({})).await, "cannot be marked");
        rig.retry(top, json!({})).await.unwrap();
        assert_eq!(work(&mut rig).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_task_that_comes_to_stand_for_one_waits_even_if_it_was_skipped_or_has_succeeded() {
    for skip in [json!(["sign"]), json!([])] {
        let mut rig = Rig::new().await;
        rig.apply(named("leaf", by_ana())).await;
        rig.apply(unsigned()).await;
        let run = rig.start(json!({"skip": skip})).await;
        work(&mut rig).await;
        rig.apply(edited(unsigned(), |it| it["sign"] = json!({"workflow": {"name": "leaf"}}))).await;
        rig.retry(run, latest()).await.unwrap();
        assert_eq!(work(&mut rig).await, ["prepare"]);
        assert_eq!(rig.task(run, "sign").await.state, TaskState::Waiting);
    }
}

#[tokio::test]
async fn one_that_was_given_stands_while_what_follows_is_mended_and_repeated() {
    let file = edited(by_ana(), |it| {
        it["sign"]["if"] = json!("tasks.prepare.state == 'succeeded'");
        it["pay"]["for_each"] = json!([1, 2]);
    });
    let (mut rig, run) = started(file.clone()).await;
    approve(&mut rig, run, "ana").await.unwrap();
    work_failing(&mut rig, &["notify"]).await;

    rig.apply(edited(file.clone(), |it| it["sign"]["approval"]["not_starter"] = json!(true))).await;
    assert_forbidden(rig.retry(run, latest()).await, "asks for more than it was given");
    let mended = json!({"needs": ["pay"], "shell": "mended"});
    rig.apply(edited(file, |it| (it["notify"], it["prepare"]) = (mended, json!({"shell": "x"})))).await;
    for (request, expected) in [
        (latest(), &["notify"][..]),
        (json!({"from": ["notify"]}), &["notify"]),
        (json!({"from": ["pay"]}), &["pay", "pay", "notify"]),
        (json!({"from": ["sign"]}), &[]),
    ] {
        rig.retry(run, request).await.unwrap();
        assert_eq!(work_failing(&mut rig, &[]).await, expected);
    }
    assert_eq!(rig.task(run, "sign").await.state, TaskState::Waiting);
}

#[tokio::test]
async fn marking_a_task_before_it_asks_again() {
    let (mut rig, run) = unprepared(edited(by_ana(), |it| it["sign"]["when"] = json!("finished"))).await;
    approve(&mut rig, run, "ana").await.unwrap();
    work(&mut rig).await;
    rig.mark(run, "prepare", json!({"outputs": {"n": 999}})).await.unwrap();
    assert_eq!(work(&mut rig).await, [""; 0]);
    assert_eq!(rig.task(run, "sign").await.state, TaskState::Waiting);
}

#[tokio::test]
async fn what_decides_whether_it_is_asked_can_be_mended_until_it_has_been() {
    let file = edited(by_ana(), |it| {
        it["check"] = json!({"needs": ["prepare"], "noop": {}});
        (it["sign"]["needs"], it["sign"]["if"]) =
            (json!(["check"]), json!("tasks.check.state == 'succeeded'"));
    });
    let mended = |script: &str| edited(file.clone(), |it| it["prepare"] = json!({"shell": script}));
    let (mut rig, run) = unprepared(file.clone()).await;
    assert_forbidden(rig.mark(run, "prepare", json!({"outputs": {"n": 1}})).await, "marked with outputs");
    rig.mark(run, "prepare", json!({"dry_run": true})).await.unwrap();
    rig.apply(mended("first")).await;
    rig.retry(run, latest()).await.unwrap();
    work(&mut rig).await;
    reject(&mut rig, run, "ana").await;

    rig.apply(mended("second")).await;
    assert_forbidden(rig.retry(run, latest()).await, "it changes \"prepare\"");
    rig.apply(edited(mended("second"), |it| _ = it["sign"].as_object_mut().unwrap().remove("if"))).await;
    assert_eq!(rig.retry(run, latest()).await.unwrap(), ["sign", "pay", "notify"]);
}

#[tokio::test]
async fn a_task_can_be_put_between_it_and_what_follows() {
    let file = edited(by_ana(), |it| it["verify"] = json!({"noop": {}}));
    let between = |when: &str| {
        edited(file.clone(), |it| {
            it["verify"] = json!({"needs": ["sign"], "when": when, "noop": {}});
            it["pay"]["needs"] = json!(["verify"]);
        })
    };
    for first in [by_ana(), file.clone()] {
        let (mut rig, run) = started(first).await;
        reject(&mut rig, run, "ana").await;
        rig.apply(between("finished")).await;
        assert_forbidden(rig.retry(run, latest()).await, "\"pay\" no longer waits for \"sign\"");
        rig.apply(between("success")).await;
        rig.retry(run, json!({"latest": true, "from": ["pay"]})).await.unwrap();
        assert_eq!(work(&mut rig).await, [""; 0]);
        rig.retry(run, json!({})).await.unwrap();
        rig.settle().await;
        approve(&mut rig, run, "ana").await.unwrap();
        assert_eq!(work(&mut rig).await, ["verify", "pay"]);
    }
}

#[tokio::test]
async fn an_approver_who_has_marked_a_task_still_answers() {
    let file = edited(by_ana(), |it| it["sign"]["approval"]["not_starter"] = json!(true));
    let (mut rig, run) = unprepared(file).await;
    let now = rig.tick();
    rig.engine.retries.mark(run, 0, &api::Mark::default(), &Actor::named("ana"), now).await.unwrap();
    rig.settle().await;
    approve(&mut rig, run, "ana").await.unwrap();
    assert_eq!(work(&mut rig).await, ["pay"]);
}

#[tokio::test]
async fn a_run_with_more_than_can_be_compared_keeps_to_its_version() {
    let tasks = (0..=MAX_RESTRICTIONS).map(|n| (format!("t{n}"), json!({"approval": {"required": 2}})));
    let file = json!({"name": "w", "tasks": Value::from_iter(tasks)});
    let (mut rig, run) = started(file.clone()).await;
    rig.cancel(run).await;
    rig.apply(edited(file, |it| it["more"] = json!({"noop": {}}))).await;
    assert_forbidden(rig.retry(run, latest()).await, "at the limit of 256");
    rig.retry(run, json!({})).await.unwrap();
}
