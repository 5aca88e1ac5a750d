//! Finding runs and lines of their logs, mending many at once, and draining a worker.

use porpoise_schema::api::Run;
use porpoise_schema::{RunState, TaskState};
use serde_json::json;

use crate::harness::{Scene, Site, assert_contains, wait_until};

#[test]
fn runs_are_found_searched_retried_and_cancelled_by_the_same_filters() {
    let Scene { site, server } = &Scene::new();
    let (api, client) = (server.api(), |args: &[&str]| site.client(server, args));
    let load = format!("echo loading ${{{{ params.customer }}}}; test -e {}", site.path("mended").display());
    let tasks = json!({"load": {"shell": load}, "gate": {"approval": {}}});
    api.apply(&json!({"name": "Nightly sales", "params": {"customer": ""}, "tasks": tasks}).to_string());
    let ids = [("acme", 3), ("acme", 4), ("zenith", 3)].map(|(customer, day)| {
        let body = json!({"time": format!("2026-03-0{day}T02:00:00Z"), "params": {"customer": customer}});
        let id = api.start("Nightly sales", body).id;
        api.wait_for_task(&id, "load", TaskState::Failed);
        id
    });
    let found = |flags: &[&str]| {
        let runs: Vec<Run> = client(&[&["runs", "--json"], flags].concat()).exits(0).json();
        Vec::from_iter(runs.iter().map(|run| ids.iter().position(|id| *id == run.id).unwrap()))
    };
    assert_eq!(found(&["--time", "2026-03-03", "--param", "customer=acme"]), [0]);
    assert_eq!(found(&["--name", "SALES", "--since", "1h", "--failing"]), [2, 1, 0]);
    assert_eq!(found(&["--until", "1h"]), [0; 0]);
    let listed = client(&["runs"]).exits(0).stdout;
    assert!(listed.contains("2026-03-04") && listed.contains("customer=zenith"), "{listed}");
    let lines = client(&["logs", "--grep", "ing acme", "--time", "2026-03-03"]).exits(0).stdout;
    assert!(lines.lines().count() == 1 && lines.contains("loading acme"), "{lines}");

    site.write("mended", "");
    assert_contains(
        &client(&["retry", "--param", "customer=acme", "--dry-run"]).exits(0).stderr,
        "2 runs would be",
    );
    assert_contains(
        &client(&["retry", "--failing", "--task", "gate", "--dry-run"]).exits(0).stderr,
        "0 runs would be",
    );
    assert_eq!(found(&["--failing"]), [2, 1, 0]);
    client(&["retry", "--param", "customer=acme"]).exits(0);
    assert_eq!(found(&["--failing"]), [2]);
    client(&["retry", &ids[2], "--task", "load"]).exits(0);
    for id in &ids {
        api.wait_for_task(id, "load", TaskState::Succeeded);
        assert_eq!(api.attempts(id, "load").len(), 2);
        assert_eq!(api.task(id, "gate").state, TaskState::Waiting);
    }
    client(&["cancel"]).exits(2);
    client(&["cancel", "--time", "2026-03-03", "--wait"]).exits(0);
    assert_eq!(
        ids.map(|id| api.run(&id).state),
        [RunState::Cancelled, RunState::Running, RunState::Cancelled]
    );
}

#[test]
fn a_drain_waits_for_a_workers_tasks_unless_its_time_runs_out() {
    let site = Site::new();
    let gateway = &site.gateway(&[]);
    let (api, _worker) = (gateway.api(), site.worker(gateway, &["--name", "old"]));
    let wait =
        |file| json!({"shell": format!("until test -e {}; do sleep 0.05; done", site.path(file).display())});
    let mut tasks = json!({"a": wait("a"), "b": wait("b")});
    tasks["b"]["needs"] = json!(["a"]);
    let id = &api.submit(&json!({"name": "w", "tasks": tasks}).to_string()).id;
    api.wait_for_task(id, "a", TaskState::Running);
    let mut drain = site.spawn_client(gateway, &["workers", "drain", "old", "--wait"]);
    wait_until("the drain", || api.workers()[0].drained);
    assert!(drain.is_running());
    site.write("a", "");
    drain.wait().exits(0);
    assert_contains(&site.client(gateway, &["why", id]).exits(0).stdout, "drained");

    site.client(gateway, &["workers", "resume", "old"]).exits(0);
    api.wait_for_task(id, "b", TaskState::Running);
    site.client(gateway, &["workers", "drain", "old", "--timeout", "1s", "--wait"]).exits(0);
    let stopped = api.task(id, "b");
    assert_eq!(stopped.state, TaskState::Queued);
    assert_contains(&stopped.reason.unwrap(), "drained");
}
