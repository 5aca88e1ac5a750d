//! What the release with format 4 stored, and its examples, go on working.
//!
//! `saved/format-4.tar.gz` holds that release's `examples`, the `data` folder of a server of it that was killed while its last
//! runs were only in the log, a `backup` of that server, and in `answers.json` what its routes answered.

use std::{fs, process::Command};

use porpoise_schema::RunState;
use porpoise_schema::backup::{Action, Decoder};
use serde_json::{Map, Value, json};

use crate::harness::{Api, Gateway, Process, Site, assert_contains};

fn unpack(site: &Site, into: &str) {
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/saved/format-4.tar.gz");
    fs::create_dir_all(site.path(into)).unwrap();
    Process::spawn(Command::new("tar").args(["-xzf", archive, "--no-same-owner", "-C"]).arg(site.path(into)))
        .wait()
        .exits(0);
}

/// An answer may have gained fields.
fn is_within(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().all(|(key, old)| key == "url" || new.get(key).is_some_and(|new| is_within(old, new)))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_within(old, new))
        }
        _ => old == new,
    }
}

fn assert_whole(site: &Site, server: &Gateway, answers: &str) {
    let (api, answers) =
        (server.api(), serde_json::from_str::<Map<String, Value>>(&site.read(answers)).unwrap());
    assert!(answers.len() > 50);
    for (path, old) in &answers {
        let reply = api.get(path).ok();
        let new = if old.is_string() { json!(reply.text) } else { reply.json() };
        assert!(is_within(old, &new), "{path} was\n{old}\nand is\n{new}");
    }
    assert_only_default_has_it(site, server, &answers);
    // Each waits for an approval, and then checks an earlier task's output and a secret.
    let waiting: Vec<Value> = api.list("/v1/approvals");
    assert_eq!(waiting.len(), 3);
    for run in waiting.iter().map(|approval| approval["run"].as_str().unwrap()) {
        site.client(server, &["approve", run, "gate"]).exits(0);
        assert_eq!(api.wait(run).state, RunState::Succeeded);
    }
    let sales = api.start("sales", json!({})).id;
    assert_eq!(api.wait(&sales).state, RunState::Succeeded);
    assert_eq!(api.task(&sales, "report").outputs["eur"], "4775.09");
}

/// A token without `projects`, as that release's are, reads it all, files included. Another project reads nothing.
fn assert_only_default_has_it(site: &Site, server: &Gateway, answers: &Map<String, Value>) {
    site.client(server, &["project", "set", "other"]).exits(0);
    let reader = |name, flags: &[&str]| {
        let made = site.client(server, &[&["token", "create", name, "--role", "viewer"], flags].concat());
        Api::new(&server.url, made.exits(0).stdout.trim())
    };
    let (own, other) = (reader("of-default", &[]), reader("of-other", &["--project", "other"]));
    let files = own.get("/v1/workflows/sales").ok().json::<Value>()["files"].take();
    let file = format!("/v1/blobs/{}", files[0]["sha256"].as_str().unwrap());
    for path in answers.keys().filter(|path| path.starts_with("/v1/runs/")).chain([&file]) {
        assert_eq!((own.get(path).status, other.get(path).status), (200, 404), "{path}");
    }
}

#[test]
fn its_store_opens_whole_after_a_crash() {
    let site = Site::embedded();
    unpack(&site, "");
    let mut server = site.server(&[]);
    server.restart();
    assert_whole(&site, &server, "answers.json");
}

/// A backup holds a store's keys as they are, so these are the keys that the release would have left in FoundationDB.
#[test]
fn its_store_on_foundationdb_opens_whole() {
    let Some(site) = Site::on_cluster("the released store") else { return };
    unpack(&site, "old");
    let frames = Decoder::default().push(&fs::read(site.path("old/backup")).unwrap()).unwrap();
    let changes = frames.into_iter().flat_map(|frame| frame.changes);
    let pairs = Vec::from_iter(changes.map(|change| {
        assert_eq!(change.action(), Action::Set, "it was saved at rest");
        ([b"\x02old\x00", &change.key[..]].concat(), change.value)
    }));
    pairs.chunks(50).for_each(|pairs| site.cluster().set(pairs).unwrap());
    let mut command = site.command(&["server", "--fdb-prefix", "old"]);
    command.env("PORPOISE_SECRET_KEY", site.read("old/data/secret-key").trim());
    assert_whole(&site, &site.serve(command), "old/answers.json");
}

#[test]
fn its_store_is_refused_without_its_log() {
    let site = Site::embedded();
    unpack(&site, "");
    fs::remove_file(site.path("data/store.log.1")).unwrap();
    let start = ["gateway", "--data", "data", "--listen", "127.0.0.1:0"];
    assert_contains(&site.cli(&start).exits(1).stderr, "store.log.1 is missing");
}

#[test]
fn its_backup_is_restored_whole() {
    let site = Site::new();
    unpack(&site, "old");
    let mut command = site.command(&["server"]);
    command.env("PORPOISE_SECRET_KEY", site.read("old/data/secret-key").trim());
    let server = site.serve(command);
    site.client(&server, &["restore", "old/backup"]).exits(0);
    assert_whole(&site, &server, "old/answers.json");
}

/// Those that need a server, a person or a cluster are checked, and the tests of today's examples run them.
#[test]
fn its_examples_run_unchanged() {
    let site = Site::embedded();
    unpack(&site, "");
    let database = format!("shop=sqlite://{}", site.path("shop.db").display());
    let runs: [(&[&str], &str); 10] = [
        (&["examples/sales/sales.yaml"], "4775.09"),
        (&["examples/artifacts.yaml"], "| 100 lines"),
        (&["examples/child.yaml", "--with", "examples/params.yaml"], " is done"),
        (&["examples/conditions.yaml"], "conditions succeeded"),
        (&["examples/for-each.yaml"], "| 17 letters"),
        (&["examples/handlers.yaml"], " succeeded"),
        (&["examples/params.yaml", "--time", "2026-03-01"], "2026-02-28"),
        (&["examples/python.yaml"], "more than twice the median: [48]"),
        (&["examples/schedule.yaml", "--time", "2030-04-01T02:30"], "for 2030-03-31"),
        (&["examples/sql.yaml", "--secret", &database], "europe has 2"),
    ];
    for (arguments, shown) in runs {
        assert_contains(&site.cli(&[&["run"], arguments].concat()).exits(0).stdout, shown);
    }
    for name in "approval dependent github http procedure cluster/spark cluster/flink cluster/mr".split(' ') {
        site.cli(&["check", &format!("examples/{name}.yaml")]).exits(0);
    }
}
