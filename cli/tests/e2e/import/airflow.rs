//! `porpoise import airflow`, with the Airflow that is on the `PATH`. What is expected is what `airflow dags test` gives.

use std::path::Path;

use porpoise_schema::{RunState, TaskState};
use porpoise_testbed::find;
use serde_json::{Value, json};

use crate::harness::{Played, Scene, Site, assert_contains};

const SHAPES: &str = include_str!("../../../../importer/tests/airflow/dags/shapes.py");
const LINKS: &str = include_str!("../../../../importer/tests/airflow/dags/links.py");
const TIME: &str = "2026-03-04T05:06:07Z";

/// The upstream tasks of each column of `RULES`. `held` is `upstream_failed`.
const NEEDS: &str = "good bad skip held good-bad good-skip good-held bad-skip bad-held skip-held";
/// Whether a task Runs, is skipped or is upstream_failed. At a dot, it depends in Airflow on which need ends first.
const RULES: [(&str, &str); 10] = [
    ("all_done", "RRRRRRRRRR"),
    ("all_failed", "sRsRssssRs"),
    ("all_skipped", "ssRsssssss"),
    ("all_success", "Rusuusu.u."),
    ("none_failed", "RuRuuRuuuu"),
    ("none_failed_min_one_success", "RusuuRuuuu"),
    ("none_skipped", "RRsRRsRsRs"),
    ("one_done", "RRssRRRRRs"),
    ("one_failed", "sRsRRsRRRR"),
    ("one_success", "RusuRRRuuu"),
];

fn start(scene: &Scene, workflow: &str) -> Played {
    let api = scene.server.api();
    Played { id: api.start(workflow, json!({"time": TIME})).id, api }
}

/// One test, since loading Airflow takes seconds.
#[test]
fn imported_dags_end_as_they_do_in_airflow() {
    let Some(airflow) = find("airflow", "importing from Airflow") else { return };
    let scene = Scene::new();
    move_in(&scene, &airflow.canonicalize().unwrap().with_file_name("python"));
    trigger_rules_decide_alike(&scene);
    dates_and_values_are_alike(&scene);
    dags_start_and_wait_for_each_other(&scene);
    let refused = start(&scene, "looks_back").ended();
    refused.assert_failed("since", "code 1");
    assert_contains(
        &refused.log("since"),
        "not carried over from Airflow: it uses `prev_start_date_success`",
    );
}

fn move_in(scene: &Scene, python: &Path) {
    let Scene { site, server } = scene;
    site.write("dags/shapes.py", format!("\u{feff}{}", SHAPES.replace('\n', "\r\n")));
    site.write("dags/links.py", LINKS);
    site.write("dags/broken.py", "from airflow import DAG\nimport absent\n");
    let python = python.to_str().unwrap();
    let import =
        site.cli(&["import", "airflow", "dags", "--out", "out", "--json", "--python", python]).exits(1);
    assert_contains(&import.stderr, "That runs its Python files");
    let report: Value = import.json();
    let reason = "ModuleNotFoundError: No module named 'absent'";
    assert_eq!(
        report["left_out"],
        json!([{"place": "broken.py:2", "workflow": "broken.py", "reason": reason}])
    );
    assert_eq!(report["unsupported"][0]["places"], json!([{"workflow": "looks_back", "task": "since"}]));
    let is_by_hand =
        |it: &&Value| it.to_string().contains("in a run that is started by hand, its data interval");
    let by_hand = report["differences"].as_array().unwrap().iter().find(is_by_hand).unwrap();
    assert_eq!(by_hand["places"], json!([{"workflow": "dates", "task": "data_interval_end_ds"}]));
    let made = site.read("out/made.yaml");
    assert!(made.contains("enabled: false") && !made.contains("triggered_by"), "{made}");
    let files = report["workflows"].as_array().unwrap().iter().map(|it| it["file"].as_str().unwrap());
    site.client(server, &Vec::from_iter(["apply"].into_iter().chain(files))).exits(0);
}

fn trigger_rules_decide_alike(scene: &Scene) {
    let run = start(scene, "rules").ended();
    let tasks = run.api.tasks(&run.id);
    let letter = |name: String| match tasks.iter().find(|it| it.name == name).map(|it| it.state) {
        Some(TaskState::Succeeded) => 'R',
        Some(TaskState::Skipped) => 's',
        Some(TaskState::UpstreamFailed) => 'u',
        None => '.',
        Some(other) => panic!("{name} is {other:?}"),
    };
    for (rule, expected) in RULES {
        let found = String::from_iter(NEEDS.split(' ').map(|needs| letter(format!("{rule}-{needs}"))));
        assert_eq!(found, expected, "{rule}");
    }
    assert_eq!(run.api.run(&run.id).state, RunState::Failed);

    let run = start(scene, "last_tasks_decide").ended();
    assert_eq!(run.task("bad").state, TaskState::Failed);
    assert_eq!(
        (run.api.run(&run.id).state, run.outputs("tidy")),
        (RunState::Succeeded, json!({"result": "b"}))
    );
}

fn dates_and_values_are_alike(scene: &Scene) {
    let run = start(scene, "dates").ended();
    for (task, result) in [
        ("ds", json!("2026-03-04")),
        ("in_bash", json!("20260304")),
        ("ts", json!("2026-03-04T05:06:07+00:00")),
        ("macros.ds_add", json!("2026-03-01")),
        ("data_interval_start", json!("2026-03-02 16:30:00+00:00")),
        ("in_python", json!(["2026-03-04", "2026-03-02T16:30:00+00:00", "2026-03-03T16:30:00+00:00", 2])),
    ] {
        assert_eq!(run.outputs(task)["result"], result, "{task}");
    }
    let run = start(scene, "values").ended();
    for (task, result) in [("total", "8 é ${{ 1 }} '"), ("left", "2"), ("each.again[1]", "b")] {
        assert_eq!(run.outputs(task)["result"], result, "{task}");
    }
    for task in ["double[1]", "right", "joined"] {
        assert_eq!(run.task(task).state, TaskState::Skipped, "{task}");
    }
}

fn dags_start_and_wait_for_each_other(scene: &Scene) {
    let waits = start(scene, "waits");
    waits.api.wait_for_task(&waits.id, "for_say", TaskState::Waiting);
    start(scene, "starts").ended().outputs("start");
    waits.ended().outputs("for_say");
    let api = scene.server.api();
    let made: Vec<Value> = api.list("/v1/runs?workflow=made");
    assert_eq!(api.task(made[0]["id"].as_str().unwrap(), "say").outputs["result"], "given");
}

#[test]
fn an_import_that_cannot_begin_says_why_and_writes_nothing() {
    let site = Site::new();
    site.write("dags/any.py", "");
    let import = |out| site.cli(&["import", "airflow", "dags", "--out", out, "--python", "/usr/bin/false"]);
    assert_contains(&import("out").exits(1).stderr, "Airflow could not load the DAGs");
    assert_contains(&import("dags/out").exits(2).stderr, "--out is inside the folder of DAGs");
    assert!(!site.path("out").exists());
}
