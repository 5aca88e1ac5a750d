//! A full disk, made by a limit on the size of the files that the gateway writes, or by a small file system.

use std::io::{self, ErrorKind, Write};
use std::process::Command;

use porpoise_schema::RunState;
use porpoise_schema::api::{Problem, Run};
use reqwest::Method;
use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::json;

use crate::harness::{Api, Gateway, Process, Site, assert_contains, wait_until};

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
    let files = || {
        site.path("data")
            .read_dir()
            .unwrap()
            .map(Result::unwrap)
            .filter(|it| it.file_name() != "store.reserve")
    };
    let largest_file = || files().map(|file| file.metadata().unwrap().len()).max();

    limit_file_size(&gateway, largest_file());
    let refusal = fill(&api, &mut acknowledged);
    assert!(refusal.status >= 500, "{refusal:?}");
    assert_contains(&refusal.detail, "full");
    let readiness = api.get("/readyz");
    assert_eq!(readiness.status, 503);
    assert_contains(&readiness.text, "full");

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

/// It needs a file system of its own, and so a kernel that lets it have a mount namespace.
#[test]
fn retention_frees_a_disk_that_something_else_has_filled() {
    let site = Site::embedded();
    std::fs::create_dir(site.path("data")).unwrap();
    let script = "mount -t tmpfs -o size=16m none data && echo Mounted && exec sleep 600";
    let mut holder =
        Process::spawn(Command::new("unshare").args(["-rm", "sh", "-c", script]).current_dir(site.path("")));
    wait_until("a small disk", || holder.stdout().contains("Mounted") || !holder.is_running());
    if !holder.is_running() {
        // The test harness would hide what `eprintln!` writes.
        return writeln!(
            io::stderr(),
            "\n*** NOT RUN: retention on a full disk: {} ***",
            holder.stderr().trim()
        )
        .unwrap();
    }
    let pid = holder.pid().as_raw_nonzero().to_string();
    let inside = ["nsenter", "-t", &pid, "-U", "-m", "-w", "--preserve-credentials"];

    let mut server = site.serve(site.command_under(&inside, &["server"]));
    let (api, mut acknowledged) = (server.api(), Vec::new());
    api.apply("name: w\nparams: { ballast: '' }\ntasks: { a: { noop: {} } }");
    assert_eq!(fill(&api, &mut acknowledged).status, 507);
    let ballast = format!("/proc/{pid}/root{}", site.path("data/ballast").display());
    assert_eq!(std::fs::write(ballast, vec![1; 16 << 20]).unwrap_err().kind(), ErrorKind::StorageFull);
    server.restart();
    let api = server.api();
    assert_eq!(api.list::<Run>("/v1/runs").len(), acknowledged.len());
    site.client(&server, &["backup", "full.backup"]).exits(0);
    server.kill();

    let server = site.serve(site.command_under(&inside, &["server", "--retain-runs", "1"]));
    let api = server.api();
    wait_until("retention to make room", || api.list::<Run>("/v1/runs").len() < acknowledged.len() / 2);
    wait_until("the store to be ready", || api.get("/readyz").status == 200);
    assert_eq!(api.wait(&api.start("w", json!({})).id).state, RunState::Succeeded);

    let target = Site::embedded();
    let gateway = target.gateway(&[]);
    target.client(&gateway, &["restore", &site.path("full.backup").display().to_string()]).exits(0);
    assert_eq!(gateway.api().list::<Run>("/v1/runs").len(), acknowledged.len());
}
