//! Items, child runs and approvals, as a user of the command line meets them.

use serde_json::json;

use crate::harness::{Scene, Site, assert_contains};

#[test]
fn nothing_that_waits_holds_the_only_slot() {
    let site = Site::new();
    let scene = Scene { server: site.server(&["--slots", "1"]), site };
    scene.server.api().apply("name: child\nparams: { who: '' }\ntasks: { hi: { shell: 'echo \"$who\"' } }");
    let run = scene.start(json!({
        "ask": {"for_each": ["eu", "us"], "approval": {"message": "Ship ${{ item }}?"}},
        "each": {"for_each": {"items": ["a b", "c"]}, "workflow": {"name": "child", "params": {"who": "${{ index }}:${{ item }}"}}},
    }));
    run.api.wait_for_task(&run.id, "each", porpoise_schema::TaskState::Succeeded);
    assert_eq!(run.api.logs(run.outputs("each[0]")["run_id"].as_str().unwrap(), "hi"), "0:a b\n");

    let client = |args: &[&str]| scene.site.client(&scene.server, args);
    assert_contains(&client(&["why", &run.id]).exits(0).stdout, "waiting for approval: Ship us?");
    assert_contains(&client(&["approve", &run.id]).exits(2).stderr, "2 tasks wait");
    client(&["approve", &run.id, "ask[0]", "-m", "fine"]).exits(0);
    client(&["reject", &run.id, "--comment", "not today"]).exits(0);
    assert_contains(&client(&["approve", &run.id, "ask[1]"]).exits(1).stderr, "already ended");
    assert_eq!(run.outputs("ask[0]"), json!({"by": "admin", "comment": "fine"}));
    run.assert_failed("ask[1]", "rejected by admin: not today");
    run.ended().assert_failed("ask", "1 of 2 items failed");
}

#[test]
fn a_watcher_sees_every_item_once_across_pages() {
    let site = Site::embedded();
    let tasks = json!({
        "first": {"shell": "sleep 0.3"},
        "each": {"needs": ["first"], "for_each": "range(2500)", "noop": {}},
        "last": {"needs": ["each"], "for_each": [7, 8], "shell": "echo item ${{ item }}"},
    });
    site.write("w.json", json!({"name": "w", "tasks": tasks}).to_string());
    let shown = site.cli(&["run", "w.json"]).exits(0).stdout;
    assert_eq!(
        ["item 7", "item 8", "(2505 succeeded)"].map(|part| shown.matches(part).count()),
        [1; 3],
        "{shown}"
    );
}
