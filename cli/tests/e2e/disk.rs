//! A full disk, made by a limit on the size of the files that the gateway writes.

use porpoise_schema::RunState;
use porpoise_schema::api::{Problem, Run};
use reqwest::Method;
use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::json;

use crate::harness::{Api, Gateway, Site, assert_contains, wait_until};

fn limit_file_size(gateway: &Gateway, bytes: Option<u64>) {
    prlimit(Some(gateway.pid()), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
}

/// Starts runs until one is refused, and returns the refusal.
fn fill(api: &Api, acknowledged: &mut Vec<String>) -> Problem {
    let body = json!({"params": {"ballast": "x".repeat(20_000)}});
    for _ in 0..5000 {
        let reply = api.send(api.request(Method::POST, "/v1/workflows/w/runs").json(&body));
        if reply.status != 201 {
            return reply.json();
        }
        acknowledged.push(reply.json::<Run>().id);
    }
    panic!("the disk never filled");
}

#[test]
fn a_full_disk_fails_writes_clearly_and_loses_nothing_acknowledged() {
    let site = Site::embedded();
    // With SIGXFSZ ignored, a write past the limit fails as one to a full disk does.
    let mut gateway =
        site.serve(site.command_under(&["sh", "-c", "trap '' XFSZ; exec \"$@\"", "sh"], &["gateway"]));
    let api = gateway.api();
    api.apply("name: w\nparams: { ballast: '' }\ntasks: { a: { noop: {} } }");
    let mut acknowledged = vec![api.start("w", json!({})).id];
    let largest_file =
        || site.path("data").read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).max();

    limit_file_size(&gateway, largest_file());
    let refusal = fill(&api, &mut acknowledged);
    assert!(refusal.status >= 500, "{refusal:?}");
    assert_contains(&refusal.detail, "full");

    limit_file_size(&gateway, None);
    wait_until("the gateway to recover", || {
        let reply = api.send(api.request(Method::POST, "/v1/workflows/w/runs"));
        acknowledged.extend((reply.status == 201).then(|| reply.json::<Run>().id));
        reply.status == 201
    });

    limit_file_size(&gateway, largest_file());
    fill(&api, &mut acknowledged);
    gateway.restart();
    let _worker = site.worker(&gateway, &[]);
    for id in &acknowledged {
        assert_eq!(api.wait(id).state, RunState::Succeeded);
    }
}
