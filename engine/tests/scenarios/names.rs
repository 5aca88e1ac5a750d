//! What an apply warns of, and finding a run by the end of its id.

use porpoise_engine::Error;
use porpoise_schema::{Project, RunId, RunState, keys};
use serde_json::json;

use crate::rig::{Rig, assert_mentions};

#[tokio::test]
async fn an_apply_warns_of_all_that_is_named_and_missing() {
    let mut rig = Rig::new().await;
    let params = json!({"day": {"required": true}, "count": 1, "size": 1, "mode": {"enum": ["a", "b"]}});
    rig.apply(json!({"name": "child", "params": params, "tasks": {"a": {"noop": {}}}})).await;
    rig.worker_with(1, |worker| worker.groups.push("served".into())).await;
    let call = |params| json!({"workflow": {"name": "child", "params": params}});
    let applied = rig.apply(json!({
        "name": "w",
        "webhook": {"verify": "token", "secret": "hook"},
        "handlers": {"failure": {"workflow": {"name": "alert"}}},
        "tasks": {
            "query": {"sql": {"connection": "db", "query": "select 1"}, "group": "served"},
            "script": {"shell": "true", "env": {"KEY": "${{ secrets.key }}"}, "group": "gpu"},
            "off": {"shell": "echo ${{ secrets.unused }}", "group": "unused", "enabled": false},
            "chosen": {"workflow": {"name": "${{ run.workflow }}"}},
            "right": call(json!({"day": "${{ run.time }}", "count": "${{ 1 + 1 }}", "mode": "${{ 'a' }}${{ '' }}"})),
            "wrong": call(json!({"dya": "x", "count": "1", "size": "${{ 1 }}0", "mode": "c"})),
        },
    }));
    let warnings = applied.await.workflow.warnings;
    let expected = [
        "no secret \"db\"",
        "no secret \"hook\"",
        "no secret \"key\"",
        "no workflow \"alert\"",
        "task \"wrong\" cannot start workflow \"child\": the workflow has no param `dya`",
        "`day` is required",
        "`count` must be of type integer",
        "`size` must be of type integer",
        "`mode` cannot be `c`",
        "no worker serves group \"gpu\"",
    ];
    assert_eq!(warnings.len(), expected.len(), "{warnings:#?}");
    warnings.iter().zip(expected).for_each(|(warning, part)| assert_mentions(warning, part));
}

#[tokio::test]
async fn the_end_of_an_id_finds_its_run_unless_another_ends_alike() {
    let rig = Rig::new().await;
    let id = |millis: u128, end: u128| RunId((millis << 80 | end).to_be_bytes());
    let (oldest, twin, other_twin) = (id(1, 0xabcd_0001), id(2, 0x1_abcd_0002), id(9000, 0x2_abcd_0002));
    let index = rig.engine.store().transact(|tx| async move {
        for run in (10..2500).map(|millis| id(millis, millis)).chain([oldest, twin]) {
            tx.set(keys::run_index(None, RunState::Succeeded, run), Vec::new());
        }
        tx.set(keys::run_index(None, RunState::Running, other_twin), Vec::new());
        Ok::<_, Error>(())
    });
    index.await.unwrap();

    assert_eq!(rig.engine.runs.find(&[Project::default()], "ABCD0001").await, Ok(oldest));
    assert_eq!(rig.engine.runs.find(&[Project::default()], "1abcd0002").await, Ok(twin));
    let refusal = rig.engine.runs.find(&[Project::default()], "abcd0002").await.unwrap_err();
    assert_mentions(refusal, &format!("ends the ids of 2 runs, such as {other_twin}, {twin}"));
    for absent in ["abcd0003", "bcd0001", "+bcd0001", ""] {
        assert!(
            matches!(rig.engine.runs.find(&[Project::default()], absent).await, Err(Error::NotFound(_))),
            "{absent}"
        );
    }
}
