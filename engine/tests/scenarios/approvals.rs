//! Every way past an approval names who took it.

use porpoise_schema::api::Verdict;
use porpoise_schema::{Actor, RunId, TaskState};
use serde_json::{Value, json};

use crate::rig::{Rig, assert_mentions, flow, succeeded};

fn gated(gate: Value) -> Value {
    json!({"name": "w", "tasks": {"gate": gate, "deploy": {"needs": ["gate"], "noop": {}}}})
}

/// Read two at a time.
async fn actions(rig: &Rig, run: RunId) -> Vec<String> {
    let (mut all, mut next) = (Vec::new(), Some(0));
    while let Some(first) = next {
        let page = rig.engine.runs.actions(run, first, 2).await.unwrap();
        let words =
            page.items.into_iter().map(|it| [it.by, it.action, it.task.unwrap_or_default()].join(" "));
        all.extend(words);
        next = page.next.map(|next| next.parse().unwrap());
    }
    all
}

#[tokio::test]
async fn whoever_marks_an_approval_is_its_by() {
    for (gate, name, is_rejected) in [
        (json!({"approval": {}}), "gate", false),
        (json!({"approval": {}}), "gate", true),
        (json!({"approval": {}, "for_each": [1]}), "gate[0]", false),
    ] {
        let mut rig = Rig::new().await;
        let run = rig.run_of(gated(gate)).await;
        if is_rejected {
            rig.engine
                .control
                .answer_approval(run, 0, false, &Actor::named("alice"), &Verdict::with_comment(""), rig.now)
                .await
                .unwrap();
        }
        let forged = rig.mark(run, name, json!({"outputs": {"by": "alice"}})).await;
        assert_mentions(forged.unwrap_err(), "`by` cannot be set");
        rig.mark(run, name, json!({"comment": "urgent", "outputs": {"ticket": "7"}})).await.unwrap();
        let outputs = Value::from(rig.task(run, name).await.outputs);
        assert_eq!(outputs, json!({"ticket": "7", "by": "tester", "comment": "urgent"}));
    }
}

#[tokio::test]
async fn a_task_that_becomes_an_approval_has_not_been_approved() {
    let mut rig = Rig::new().await;
    let (worker, run) = (rig.worker(1).await, rig.run_of(gated(json!({"noop": {}}))).await);
    rig.mark(run, "gate", json!({"outputs": {"by": "alice"}})).await.unwrap();
    rig.drain(&worker, succeeded).await;
    rig.apply(gated(json!({"approval": {}}))).await;
    let again = rig.retry(run, json!({"latest": true, "from": ["deploy"]})).await.unwrap();
    assert_eq!(again, ["gate", "deploy"]);
    let gate = rig.task(run, "gate").await;
    assert_eq!((gate.state, gate.outputs.len()), (TaskState::Waiting, 0));
}

#[tokio::test]
async fn each_skipped_task_is_an_action_of_whoever_started_the_run() {
    let mut rig = Rig::new().await;
    rig.apply(flow(["a", "b", "c", "d"].map(|name| (name, json!({}))))).await;
    let run = rig.start(json!({"skip": ["c", "a", "b", "a"]})).await;
    rig.pass(std::time::Duration::from_secs(1)).await;
    rig.cancel(run).await;
    assert_eq!(
        actions(&rig, run).await,
        ["tester skip a", "tester skip b", "tester skip c", "tester cancel "]
    );
}
