//! Pools, limits, backfills and run control, with real processes.

use porpoise_schema::api::{Backfill, Run};
use porpoise_schema::{BackfillState, RunState, TaskState};
use serde_json::json;

use crate::harness::{Outcome, Scene, assert_contains, wait_until};

fn client(scene: &Scene, line: &str) -> Outcome {
    scene.site.client(&scene.server, &Vec::from_iter(line.split(' ')))
}

#[test]
fn a_failed_run_is_mended_on_a_new_version_and_its_history_stays() {
    let scene = &Scene::new();
    let tasks = |script: &str| {
        let after = json!({"needs": ["load"], "shell": "cat data; echo ${{ tasks.load.outputs.n }}", "inputs": ["fetch"]});
        json!({"fetch": {"shell": "echo fetched > data", "artifacts": ["data"]}, "load": {"needs": ["fetch"], "shell": script}, "after": after})
    };
    let run = scene.play(tasks("echo broken; exit 3"));
    let id = &run.id;
    assert_eq!(client(scene, &format!("retry {id} --dry-run")).exits(0).stdout, "load\nafter\n");
    client(scene, &format!("retry {id} --wait")).exits(1);
    client(scene, &format!("mark {id} load --set n=1 -m by-hand --wait")).exits(0);
    assert_eq!(run.log("after"), "fetched\n1\n");

    run.api.apply(&json!({"name": "w", "tasks": tasks("echo n=2 >> $PORPOISE_OUTPUT")}).to_string());
    client(scene, &format!("retry {id} --from load --latest --wait")).exits(0);
    assert_eq!(
        (run.log("after"), run.task("fetch").attempt, run.api.run(id).generation),
        ("fetched\n2\n".into(), 1, 4)
    );
    assert_eq!(client(scene, &format!("logs {id} load --attempt 1")).exits(0).stdout, "broken\n");
    let status = client(scene, &format!("status {id}")).exits(0).stdout;
    for action in [
        "retry by admin: what failed, on version 1",
        "mark load by admin: by-hand",
        "from load, on version 2",
    ] {
        assert_contains(&status, action);
    }
}

#[test]
fn a_pool_keeps_processes_of_different_workflows_apart_and_a_pause_holds_a_run() {
    let scene = &Scene::new();
    let (api, lock) = (scene.server.api(), scene.site.path("lock"));
    let task = json!({"pool": "db", "for_each": [1, 2, 3], "shell": format!("mkdir {0}; sleep 0.05; rmdir {0}", lock.display())});
    let runs =
        ["one", "two"].map(|name| api.submit(&json!({"name": name, "tasks": {"t": task}}).to_string()).id);
    assert_contains(&client(scene, "pool list").exits(0).stdout, "not made");
    assert_contains(&client(scene, &format!("pause {}", runs[0])).exits(0).stdout, "paused");
    client(scene, "pool set db 1").exits(0);
    assert_eq!(api.wait(&runs[1]).state, RunState::Succeeded);
    assert_contains(&client(scene, &format!("why {}", runs[0])).exits(0).stdout, "the run is paused");
    let third = api.start("two", json!({})).id;
    client(scene, &format!("resume {}", runs[0])).exits(0);
    assert_eq!([&runs[0], &third].map(|run| api.wait(run).state), [RunState::Succeeded; 2]);
    client(scene, "pool delete db").exits(0);
}

#[test]
fn a_start_is_answered_with_its_place_and_a_replaced_run_is_killed_first() {
    let scene = &Scene::new();
    let api = scene.server.api();
    let file = |policy| {
        json!({"name": "w", "params": {"s": 600}, "concurrency": {"when_full": policy}, "tasks": {"a": {"shell": "sleep $s"}}}).to_string()
    };
    let first = api.submit(&file("skip"));
    api.wait_for_task(&first.id, "a", TaskState::Running);
    assert_eq!([first.state, api.submit(&file("skip")).state], [RunState::Running, RunState::Skipped]);
    api.apply(&file("replace"));
    let last = api.wait(&api.start("w", json!({"params": {"s": 0}})).id);
    assert_eq!(
        (last.state, api.run(&first.id).reason),
        (RunState::Succeeded, Some(format!("replaced by run {}", last.id)))
    );
}

#[test]
fn a_backfill_outlives_its_client_and_kills_of_the_server() {
    let scene = &mut Scene::new();
    let api = scene.server.api();
    api.apply("name: w\ntasks: { a: { shell: sleep 0.02 } }");
    let id = client(scene, "backfill w --from 2026-01-01 --to 2026-02-09 --limit 3")
        .exits(0)
        .stdout
        .trim()
        .to_owned();
    let progress = || api.get(&format!("/v1/backfills/{id}")).ok().json::<Backfill>();
    for count in [5, 20] {
        wait_until("more runs", || progress().succeeded >= count);
        scene.server.restart();
    }
    let done: Backfill = client(scene, &format!("backfill show {id} --wait --json")).exits(0).json();
    let days =
        Vec::from_iter(api.list::<Run>("/v1/runs").iter().rev().map(|run| run.time.as_second() / 86_400));
    assert_eq!((done.state, &days), (BackfillState::Succeeded, &Vec::from_iter((days[0]..).take(40))));
    assert_contains(&client(scene, "backfill list").exits(0).stdout, "40 succeeded");
    assert_contains(&client(scene, &format!("backfill cancel {id}")).exits(1).stderr, "already succeeded");
}

#[test]
fn every_command_takes_the_short_id_that_the_pages_show() {
    let scene = &Scene::new();
    let tasks = json!({"ask": {"approval": {}}, "work": {"needs": ["ask"], "shell": "echo done | tee f", "artifacts": ["f"]}});
    let id = scene.server.api().submit(&json!({"name": "w", "tasks": tasks}).to_string()).id;
    let short = &id[id.len() - 8..];
    let said = |line: &str| client(scene, &line.replace("RUN", short)).exits(0).stdout;
    for line in ["status RUN", "pause RUN", "resume RUN", "cancel RUN --wait", "retry RUN --json"] {
        assert_contains(&said(line), &id);
    }
    assert_contains(&said("why RUN"), "waiting for approval");
    said("reject RUN");
    said("mark RUN ask --wait");
    assert_eq!((said("logs RUN work"), said("logs RUN")), ("done\n".into(), "work | done\n".into()));
    assert_contains(&said("artifacts RUN work"), "SHA-256");
    for route in ["actions", "graph", "tasks/work/attempts"] {
        scene.server.api().get(&format!("/v1/runs/{short}/{route}")).ok();
    }
    assert_contains(&client(scene, "status 0123").exits(2).stderr, "its last 8 characters");
}
