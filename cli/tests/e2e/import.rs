//! `porpoise import`. Exports in the shape of each version of DolphinScheduler are imported and then run.

mod airflow;
mod command;
mod cron;
mod dates;
mod exports;
mod graphs;
mod losses;
mod parameters;
mod settings;
mod transfers;
mod typed;

use std::fs;

use serde_json::{Value, json};

use self::exports::Flow;
use crate::harness::{Outcome, Played, Scene, Site};

/// A Friday.
const TIME: &str = "2022-08-26T14:05:09+08:00";

fn import(site: &Site, export: impl ToString, flags: &[&str]) -> Outcome {
    site.write("export.json", export.to_string());
    site.cli(&[&["import", "dolphinscheduler", "export.json", "--out", "out"], flags].concat())
}

/// Imports these workflows, applies them and gives the report.
#[track_caller]
fn move_in(scene: &Scene, flows: &[Flow], flags: &[&str]) -> Value {
    let _ = fs::remove_dir_all(scene.site.path("out"));
    let export = Value::from_iter(flows.iter().map(Flow::export));
    let flags = [&["--json", "--timezone", "Asia/Shanghai"], flags].concat();
    let report: Value = import(&scene.site, export, &flags).exits(0).json();
    let files = report["workflows"].as_array().unwrap().iter().map(|it| it["file"].as_str().unwrap());
    scene.site.client(&scene.server, &Vec::from_iter(["apply"].into_iter().chain(files))).exits(0);
    report
}

#[track_caller]
fn start(scene: &Scene, workflow: &str, params: Value) -> Played {
    let api = scene.server.api();
    Played { id: api.start(workflow, json!({"time": TIME, "params": params})).id, api }
}

/// Imports one workflow and runs it to its end.
#[track_caller]
fn play(scene: &Scene, flow: Flow) -> Played {
    let name = flow.name.clone();
    move_in(scene, &[flow], &[]);
    start(scene, &name, json!({})).ended()
}
