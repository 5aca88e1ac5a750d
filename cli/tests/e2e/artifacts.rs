//! Artifacts and large files, between workers that share no folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use porpoise_schema::RunState;
use porpoise_testbed::Server;
use serde_json::{Value, json};

use crate::harness::{Gateway, Process, Scene, Site, assert_contains};

/// Its `seed` and its `big` are past the size at which a bucket takes over.
const RELAY: &str = r#"
name: relay
files: [seed]
tasks:
  make:
    group: a
    shell: |
      mkdir -p out/deep; cat seed seed > out/deep/big; printf '#!/bin/sh\necho ran\n' > "out/é tool"; chmod +x out/é*; : > empty
      echo "sum=$(sha256sum < out/deep/big)" >> "$PORPOISE_OUTPUT"
    artifacts: [out/, empty]
  gate: { needs: [make], approval: {} }
  use:
    group: b
    needs: [gate]
    inputs: [make]
    env: { SUM: "${{ tasks.make.outputs.sum }}" }
    shell: test "$(sha256sum < out/deep/big)" = "$SUM"; test -f empty; cmp -n 9000000 seed out/deep/big; out/é*
"#;

fn worker(site: &Site, gateway: &Gateway, group: &str) -> Process {
    site.worker(gateway, &["--group", group, "--work-dir", &format!("disk-{group}")])
}

/// Runs the relay up to its approval.
fn first_half(site: &Site, gateway: &Gateway) -> String {
    site.write("seed", Vec::from_iter((0..9_000_000_u32).map(|at| (at % 251) as u8)));
    site.write("relay.yaml", RELAY);
    site.client(gateway, &["apply", "relay.yaml"]).exits(0);
    let (mut maker, run) = (worker(site, gateway, "a"), gateway.api().start("relay", json!({})).id);
    gateway.api().wait_for_task(&run, "gate", porpoise_schema::TaskState::Waiting);
    maker.terminate().exits(0);
    run
}

fn second_half(site: &Site, gateway: &Gateway, run: &str) {
    let _user = worker(site, gateway, "b");
    site.client(gateway, &["approve", run]).exits(0);
    assert_eq!(gateway.api().wait(run).state, RunState::Succeeded, "{:?}", gateway.api().tasks(run));
    assert_eq!(gateway.api().logs(run, "use"), "ran\n");
}

#[test]
fn artifacts_reach_another_worker_and_can_be_downloaded() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let run = first_half(&site, &gateway);
    second_half(&site, &gateway, &run);
    let listed: Vec<Value> =
        site.client(&gateway, &["artifacts", &run, "make", "--out", "got", "--json"]).exits(0).json();
    assert_eq!(
        Vec::from_iter(listed.iter().map(|file| &file["path"])),
        ["empty", "out/deep/big", "out/é tool"]
    );
    let facts = |path: &str| {
        fs::metadata(site.path(path)).map(|it| (it.len(), it.permissions().mode() & 0o100 != 0)).unwrap()
    };
    assert_eq!([facts("got/out/deep/big"), facts("got/out/é tool")], [(18_000_000, false), (19, true)]);
}

#[test]
fn large_files_go_to_the_bucket_and_a_backup_holds_them() {
    let Some(minio) = Server::minio("artifacts in a bucket") else { return };
    let with_bucket = |site: &Site, bucket: &str| {
        let mut command = site.command(&["gateway", "--bucket", bucket]);
        command.envs(minio.aws_variables());
        command
    };
    let site = Site::new();
    assert_contains(
        &Process::spawn(&mut with_bucket(&site, "s3://absent")).wait().exits(2).stderr,
        "NoSuchBucket",
    );
    let gateway = site.serve(with_bucket(&site, "s3://files/one"));
    let run = first_half(&site, &gateway);
    assert_eq!(minio.objects("one"), 2);
    let saved = site.path("saved").display().to_string();
    site.client(&gateway, &["backup", &saved]).exits(0);
    second_half(&site, &gateway, &run);

    drop(minio);
    let other = Site::embedded();
    let gateway = other.gateway(&[]);
    other.client(&gateway, &["restore", &saved]).exits(0);
    second_half(&other, &gateway, &run);
}

#[test]
fn patterns_and_links_arrive_usable() {
    let make = r#"mkdir -p out/v2; echo 1 > a.json; echo 2 > out/v2/b; touch plot.pdf
        ln -s v2 out/latest; ln -s "$PWD/out/latest" current; ln -s ../a.json out/first"#;
    let check = "cat a.json out/first out/latest/b current/b; test ! -e plot.pdf";
    let scene = Scene::new();
    let run = scene.play(json!({
        "make": {"shell": make, "artifacts": ["*.json", "out", "current"]},
        "use": {"needs": ["make"], "inputs": ["make"], "shell": check},
        "none": {"shell": "true", "artifacts": ["**/*.csv"]},
    }));
    assert_eq!((run.outputs("use"), run.log("use").as_str()), (json!({}), "1\n1\n2\n2\n"));
    run.assert_failed("none", r#""**/*.csv" does not exist, and as a pattern it matches nothing"#);
}

#[test]
fn an_artifact_that_cannot_be_taken_fails_its_task_alone() {
    let scene = Scene::new();
    let private = scene.site.write("private", "not for export");
    let leaving = |script: &str| json!({"shell": script, "artifacts": ["out"]});
    let run = scene.play(json!({
        "missing": leaving("true"),
        "linked": leaving(&format!("mkdir out; ln -s {} out/link", private.display())),
        "piped": leaving("mkfifo out"),
        "many": leaving("mkdir out; cd out; seq 1001 | xargs touch"),
        "upward": {"shell": "true", "artifacts": ["${{ '../..' }}/x"]},
        "one": leaving("echo 1 > out"), "two": leaving("echo 2 > out"),
        "clash": {"needs": ["one", "two"], "inputs": ["one", "two"], "shell": "true"},
    }));
    for (task, cause) in [
        ("missing", "does not exist"),
        ("linked", "leads outside"),
        ("piped", "not a file"),
        ("many", "1000 files"),
        ("upward", "not a path inside"),
        ("clash", "two different files"),
    ] {
        run.assert_failed(task, cause);
    }
    assert_eq!(
        run.api.get(&format!("/v1/runs/{}/tasks/linked/artifacts", run.id)).ok().json::<Value>()["items"],
        json!([])
    );
}
