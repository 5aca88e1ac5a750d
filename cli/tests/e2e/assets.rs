//! The commands for assets and state.

use porpoise_schema::api::Run;
use serde_json::{Value, json};

use crate::harness::{Scene, assert_contains, wait_for};

#[test]
fn an_update_from_outside_starts_one_run_which_sees_it_and_the_state() {
    let Scene { server, site } = &Scene::new();
    let (api, client) = (server.api(), |line: &str| site.client(server, &Vec::from_iter(line.split(' '))));
    let script = "echo ${{ run.assets.drop.last.data.file }} ${{ state.n + 1 }}";
    api.apply(&json!({"name": "w", "triggered_by": "drop", "state": {"n": "${{ state.n + 1 }}"}, "tasks": {"a": {"shell": script}}}).to_string());
    assert_contains(&client("why w").exits(0).stdout, "drop (no workflow produces it");
    client("state set w n:=41").exits(0);
    for _ in 0..2 {
        client("assets touch drop --set file=a.csv --key first").exits(0);
    }
    let run = wait_for("the run", || api.list::<Run>("/v1/runs").pop());
    api.wait(&run.id);
    assert_eq!((api.logs(&run.id, "a"), api.list::<Run>("/v1/runs").len()), ("a.csv 42\n".into(), 1));
    assert_eq!(client("state show w --json").exits(0).json::<Value>()["values"], json!({"n": 42}));
    assert_contains(&client("assets").exits(0).stdout, "drop");
    assert_contains(&client("assets show drop").exits(0).stdout, "a.csv");
    assert_contains(&client("assets delete drop").exits(1).stderr, "w");
}
