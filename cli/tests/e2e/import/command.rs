//! What the command writes, and what it refuses.

use std::fs;

use serde_json::{Value, json};

use super::exports::{Shape, flow, param, shell, task};
use super::import;
use crate::harness::{Site, assert_contains};

fn one(shape: Shape, name: &str) -> Value {
    flow(shape, name, [shell("t", "true")]).export()
}

#[test]
fn a_file_that_differs_is_kept_unless_forced() {
    let (site, export) = (Site::new(), json!([one(Shape::V1_3, "a"), one(Shape::V3_2, "b")]));
    import(&site, &export, &[]).exits(0);
    let first = site.read("out/a.yaml");
    let saved = format!("\u{feff}{export:#}").replace('\n', "\r\n");
    assert_eq!(import(&site, saved, &["export.json"]).exits(0).stdout.matches("unchanged").count(), 2);

    site.write("out/a.yaml", "edited");
    fs::remove_file(site.path("out/b.yaml")).unwrap();
    assert_contains(&import(&site, &export, &[]).exits(1).stderr, "--force");
    assert_eq!((site.read("out/a.yaml"), site.path("out/b.yaml").exists()), ("edited".into(), false));

    std::os::unix::fs::symlink(site.write("outside", "mine"), site.path("out/b.yaml")).unwrap();
    import(&site, &export, &["--force"]).exits(0);
    assert_eq!((site.read("out/a.yaml"), site.read("outside")), (first, "mine".into()));
}

#[test]
fn an_import_from_airflow_needs_a_python_that_has_it_and_a_folder_outside_the_dags() {
    let site = Site::new();
    site.write("dags/a.py", "");
    let import =
        |out| site.cli(&["import", "airflow", "dags", "--out", out, "--python", "/nowhere"]).exits(2).stderr;
    assert_contains(&import("dags/new/out"), "inside the folder of DAGs");
    assert_contains(&import("out"), "cannot run /nowhere");
}

#[test]
fn strict_fails_on_a_task_that_cannot_be_carried_over() {
    let (site, export) = (Site::new(), flow(Shape::V1_3, "w", [task("t", "SEATUNNEL", json!({}))]).export());
    assert_contains(&import(&site, &export, &["--strict"]).exits(1).stdout, "w/t");
    assert!(!site.path("out").exists());
    import(&site, &export, &[]).exits(0);
}

#[test]
fn any_name_gives_a_file_of_its_own_inside_the_folder() {
    let long = "长".repeat(200);
    let names = [
        "../up", "/root", "a/b", "a_b", "A_B", "..", "", "-rf", "a\nb", "${{ 1 }}", "x-y", "<<", "a[0]",
        "e\u{301}", "é", &long,
    ];
    let tasks =
        Vec::from_iter(names.iter().zip(0..).map(|(name, at)| shell(name, "true").after(&names[..at])));
    let mut flows = Vec::from_iter(names.map(|name| flow(Shape::V3_2, name, tasks.clone()).export()));
    flows.push(
        flow(Shape::V1_3, "a_b", [shell("t", "1"), shell("t", "2"), shell("u", "3").after(&["t", "absent"])])
            .export(),
    );
    flows.push(json!({"processDefinition": {"name": null}, "taskDefinitionList": [{}, null, {"taskType": "SHELL", "taskParams": null}]}));
    flows.push(json!({"processDefinitionJson": "{}"}));
    let site = Site::new();
    let report: Value = import(&site, json!(flows), &["--json"]).exits(0).json();
    let files =
        Vec::from_iter(report["workflows"].as_array().unwrap().iter().map(|it| it["file"].as_str().unwrap()));
    assert_eq!((files.len(), fs::read_dir(site.path("out")).unwrap().count()), (flows.len(), flows.len()));
    assert_eq!(files[2..5], ["out/a_b-2.yaml", "out/a_b.yaml", "out/A_B-5.yaml"]);
    let checked: Vec<Value> = site.cli(&[&["check", "--json"], &files[..]].concat()).exits(0).json();
    assert!(checked[..names.len()].iter().all(|it| it["task_count"] == names.len()), "{checked:?}");
    assert_contains(&site.read(files[names.len()]), "needs: [t, t-2]");
}

#[test]
fn what_is_no_export_is_refused_with_its_place_and_nothing_is_written() {
    let good = one(Shape::V3_2, "w").to_string();
    let cases = [
        (format!("[\n{}", &good[..40]).into_bytes(), "bad.json:2:40: the file ends here"),
        (b"".into(), "bad.json:1:1: the file ends here"),
        (b"name: w".into(), "bad.json:1:2: the file is not JSON"),
        (b"[]".into(), "holds no workflow"),
        (
            format!("[{good},\n  {{\"name\": 1}}]").into(),
            "bad.json:2:3: this is no workflow from DolphinScheduler",
        ),
        (b"\xff\xfe[\0".into(), "not UTF-8"),
        (format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)).into(), "bad.json:1:2"),
    ];
    let site = Site::new();
    for (bytes, cause) in cases {
        site.write("bad.json", bytes);
        assert_contains(&import(&site, &good, &["bad.json"]).exits(2).stderr, cause);
    }
    site.write("map.yaml", "datasource: { 1: a }");
    for (flags, cause) in [
        (["--map", "map.yaml"], "datasources"),
        (["--timezone", "Mars"], "Asia/Shanghai"),
        (["absent.json", "--json"], "cannot read"),
    ] {
        assert_contains(&import(&site, &good, &flags).exits(2).stderr, cause);
    }
    assert!(!site.path("out").exists());
}

#[test]
fn values_that_double_each_other_are_refused_quickly() {
    let doubling: [Value; 30] =
        std::array::from_fn(|at| param(&format!("v{at}"), &format!("${{v{0}}}${{v{0}}}", at + 1)));
    let export = flow(Shape::V2_0, "w", [shell("t", "echo ${v0}").locals(doubling)]).export();
    assert_contains(&import(&Site::new(), export, &[]).exits(0).stdout, "name each other too often");
}
