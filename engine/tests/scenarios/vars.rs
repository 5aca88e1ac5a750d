use serde_json::json;

use crate::rig::{Rig, assert_mentions, flow, succeeded, tester};

#[tokio::test(start_paused = true)]
async fn a_run_keeps_the_vars_of_its_start_and_cannot_start_without_them() {
    let mut rig = Rig::new().await;
    rig.apply(flow([
        ("a", json!({"if": "vars.rate | default(1) == 1"})),
        ("b", json!({"needs": ["a"], "if": "vars.stage == 'prod'"})),
    ]))
    .await;
    assert_mentions(rig.prepare(json!({}), None).await.err().unwrap(), "there is no var \"stage\"");
    let mut runs = Vec::new();
    for stage in ["prod", "dev"] {
        rig.engine.vars.set("stage", &stage.into(), &tester(), rig.now).await.unwrap();
        runs.push(rig.start(json!({})).await);
    }
    rig.engine.vars.delete("stage", &tester(), rig.now).await.unwrap();
    let worker = rig.worker(1).await;
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.summary(runs[0]).await, "a=succeeded b=succeeded");
    assert_eq!(rig.summary(runs[1]).await, "a=succeeded b=skipped");
    assert_eq!(json!(rig.run(runs[1]).await.vars), json!({"stage": "dev"}));
}

#[tokio::test(start_paused = true)]
async fn a_missing_var_beside_another_ones_default_fails_its_task() {
    let mut rig = Rig::new().await;
    let id =
        rig.run_of(flow([("a", json!({"if": "vars.stage == 'prod' or vars.force | default(false)"}))])).await;
    assert_eq!(rig.summary(id).await, "a=failed");
    assert_mentions(rig.reason(id, "a").await, "undefined");
}
