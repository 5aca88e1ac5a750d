//! Several gateways on one real FoundationDB, and what a user sees when it cannot be used.

use std::net::TcpListener;

use porpoise_schema::api::{Run, Workflow};
use porpoise_schema::{RunState, TaskState};
use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::{Site, assert_contains, wait_until};

/// Runs until the file `go` exists, and notes each start in `starts`.
fn held_task(site: &Site) -> String {
    let script = "echo started >> starts; echo waiting; until [ -e go ]; do sleep 0.05; done";
    json!({"name": "w", "tasks": {"a": {"shell": script, "workdir": site.path("")}}}).to_string()
}

#[test]
fn a_run_started_through_one_gateway_is_run_followed_and_cancelled_through_others() {
    let Some(site) = Site::on_cluster("three gateways") else { return };
    let [mut first, second, third] = [(); 3].map(|()| site.gateway(&[]));
    let _worker = site.worker(&second, &[]);
    let run = first.api().submit(&held_task(&site)).id;
    assert_eq!(first.terminate().exits(0).stdout, "");

    let mut follower = site.spawn_client(&third, &["logs", &run, "a", "--follow"]);
    wait_until("the log", || follower.stdout() == "waiting\n");
    third.api().cancel(&run);
    assert_eq!(second.api().wait(&run).state, RunState::Cancelled);
    follower.wait();
}

#[test]
fn installs_with_different_prefixes_share_a_cluster_and_nothing_else() {
    let Some(site) = Site::on_cluster("key prefixes") else { return };
    let [one, other] = ["team", "team2"].map(|prefix| site.gateway(&["--fdb-prefix", prefix]));
    one.api().apply(&held_task(&site));
    assert_eq!([one, other].map(|gateway| gateway.api().list::<Workflow>("/v1/workflows").len()), [1, 0]);
}

#[test]
fn while_the_store_is_away_requests_get_503_tasks_go_on_and_all_resumes() {
    let Some(site) = Site::on_cluster("a store outage") else { return };
    let gateway = site.gateway(&[]);
    let (api, _worker) = (gateway.api(), site.worker(&gateway, &["--lease", "5m"]));
    let run = api.submit(&held_task(&site)).id;
    wait_until("the task", || site.read("starts") == "started\n");

    kill_process(Pid::from_raw(site.cluster().pid() as i32).unwrap(), Signal::STOP).unwrap();
    assert_eq!(api.get("/readyz").status, 503);
    site.cluster().kill();
    assert_eq!(api.send(api.request(Method::POST, "/v1/workflows/w/runs")).status, 503);
    site.write("go", "");
    site.cluster().restart().unwrap();

    wait_until("the store", || api.get("/readyz").status == 200);
    let task = api.wait_for_task(&run, "a", TaskState::Succeeded);
    assert_eq!((task.attempt, site.read("starts").as_str()), (1, "started\n"));
    assert_eq!(api.list::<Run>("/v1/runs").len(), 1);
}

#[test]
fn a_cluster_that_cannot_be_used_is_explained() {
    let site = Site::embedded();
    let gateway =
        |file: &str| site.cli(&["gateway", "--fdb", file, "--token", &site.token, "--listen", "127.0.0.1:0"]);
    if !cfg!(feature = "fdb") {
        return assert_contains(&gateway("any.cluster").exits(2).stderr, "--features fdb");
    }
    assert_contains(&site.cli(&["gateway", "--fdb", "any.cluster"]).exits(2).stderr, "PORPOISE_TOKEN");

    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    // Bound, so that it stays this test's, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    site.write("garbled", "not a cluster file\n");
    site.write("mute", format!("a:b@{}\r\n", mute.local_addr().unwrap()));
    site.write("closed", format!("a:b@{}\n", closed.local_addr().unwrap()));
    std::thread::scope(|scope| {
        for (file, cause) in [
            ("absent", "No such file"),
            ("garbled", "DESCRIPTION:ID@ADDRESS:PORT"),
            ("mute", "is not of the cluster's version"),
            ("closed", "no coordinator accepts connections"),
        ] {
            scope.spawn(move || assert_contains(&gateway(file).exits(1).stderr, cause));
        }
    });
}
