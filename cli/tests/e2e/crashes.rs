//! `kill -9`, of gateways and of workers.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use porpoise_schema::api::Run;
use porpoise_schema::{RunState, TaskState};
use reqwest::Method;
use rustix::process::{Signal, kill_process_group};
use serde_json::json;

use crate::harness::{Api, Site, wait_for, wait_until};
use crate::processes::scripts::*;

/// Sets its flag when dropped, so that a failing test does not wait for its threads for ever.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// Starts runs until told to stop, a few ahead of those that have ended. A start that gets no answer is
/// repeated with the same key, as a careful client would.
fn start_runs(api: &Api, client: usize, stop: &AtomicBool) -> Vec<String> {
    let answer = |request: reqwest::RequestBuilder| {
        wait_for("the gateway", || api.try_send(request.try_clone().unwrap()).ok()).ok().json::<Run>()
    };
    let mut runs = Vec::new();
    while !stop.load(SeqCst) {
        let key = format!("{client}-{}", runs.len());
        runs.push(
            answer(api.request(Method::POST, "/v1/workflows/test/runs").header("Idempotency-Key", key)).id,
        );
        if let Some(earlier) = runs.iter().rev().nth(4) {
            answer(api.request(Method::GET, &format!("/v1/runs/{earlier}?wait=5s")));
        }
    }
    runs
}

#[test]
fn a_gateway_killed_again_and_again_loses_no_run_and_repeats_no_task() {
    let site = Site::new();
    let mut gateway = site.gateway(&[]);
    let api = gateway.api();
    // A short lease makes for quick redials, but this one is still far longer than a restart.
    let _workers = [(); 2].map(|()| site.worker(&gateway, &["--slots", "4", "--lease", "20s"]));
    let step = |needs: &[&str]| {
        let script = r#"echo "$PORPOISE_RUN_ID $PORPOISE_TASK" >> "$site/ledger"; echo "$PORPOISE_TASK""#;
        json!({"needs": needs, "shell": script})
    };
    let tasks = json!({"a": step(&[]), "b": step(&["a"]), "c": step(&["a"]), "d": step(&["b", "c"])});
    api.apply(&workflow(&site, tasks));

    let stop = AtomicBool::new(false);
    let acknowledged: Vec<String> = thread::scope(|scope| {
        let (api, stop) = (&api, &stop);
        let clients = [0, 1, 2].map(|client| scope.spawn(move || start_runs(api, client, stop)));
        let raise = Raise(stop);
        for round in 0..10 {
            let goal = site.read("ledger").lines().count() + 30 + round * 7;
            wait_until("more tasks to run", || site.read("ledger").lines().count() >= goal);
            gateway.restart();
        }
        drop(raise);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });

    for run in &acknowledged {
        assert_succeeds(&api, run);
        assert_eq!(api.logs(run, "d"), "d\n");
    }
    assert_eq!(api.list::<Run>("/v1/runs").len(), acknowledged.len());
    let mut ledger = BTreeMap::<&str, Vec<&str>>::new();
    let text = site.read("ledger");
    for (run, task) in text.lines().map(|line| line.split_once(' ').unwrap()) {
        ledger.entry(run).or_default().push(task);
    }
    assert_eq!(ledger.len(), acknowledged.len());
    for run in &acknowledged {
        let tasks = ledger[run.as_str()].concat();
        assert!(tasks == "abcd" || tasks == "acbd", "{run} ran {tasks}");
    }
    wait_until("every slot to be free", || api.workers().iter().all(|worker| worker.running == 0));
}

#[test]
fn a_killed_workers_tasks_die_with_it_and_run_elsewhere_without_using_a_retry() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let doomed = site.worker(&gateway, &["--lease", "3s", "--kill-grace", "1h"]);
    // After the loss it fails once, so it needs its one retry.
    let fail_once =
        r#"if [ -e "$site/pids" ] && [ ! -e "$site/failed" ]; then touch "$site/failed"; exit 1; fi"#;
    let task = json!({"shell": format!("{fail_once}{STUBBORN_TREE}"), "retry": {"times": 1, "delay": "0s"}});
    let run = submit(&site, &api, json!({"a": task}));
    wait_for_pids(&site, 3);
    let _other = site.worker(&gateway, &["--name", "other"]);

    kill_process_group(doomed.pid(), Signal::KILL).unwrap();
    assert_succeeds(&api, &run);
    assert_eq!(outcomes(&api, &run, "a"), ["lost", "failed", "succeeded"]);
    assert_eq!(api.task(&run, "a").worker.as_deref(), Some("other"));
    wait_until("the attempt's folder to go", || !folder_remains(&site));
}

#[test]
fn a_killed_worker_takes_its_tasks_with_it_long_before_its_lease_ends() {
    let site = Site::new();
    let mut server = site.server(&["--lease", "1h", "--kill-grace", "1h"]);
    submit(&site, &server.api(), json!({"a": {"shell": STUBBORN_TREE, "on_lost": "fail"}}));
    let mut pids = wait_for_pids(&site, 3);
    pids.push(site.read("supervisor").trim().parse().unwrap());
    assert_eq!(living(&pids), 4);
    server.kill();
    wait_until("the tree and its supervisor to go", || living(&pids) == 0);
    assert!(!folder_remains(&site));
}

#[test]
fn a_killed_server_finishes_its_runs_after_a_restart() {
    // Only a store that one process owns proves that the earlier worker is dead before its lease ends.
    let site = Site::embedded();
    let mut server = site.server(&["--lease", "3s"]);
    let api = server.api();
    let run = submit(&site, &api, json!({"a": {"shell": STUBBORN_TREE}, "b": {"needs": ["a"], "noop": {}}}));
    wait_for_pids(&site, 3);
    server.restart();
    assert_succeeds(&api, &run);
    assert_eq!(outcomes(&api, &run, "a"), ["lost", "succeeded"]);
    assert_eq!(site.path("tmp").read_dir().unwrap().count(), 1, "the killed worker's folder is swept");
}

#[test]
fn a_task_that_loses_every_worker_stops_at_the_cap() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let run = submit(&site, &api, json!({"a": {"shell": r#"echo $$ >> "$site/pids"; sleep 300"#}}));
    for landings in 1..=5 {
        let mut worker = site.worker(&gateway, &["--lease", "2s"]);
        wait_for_pids(&site, landings);
        worker.kill();
    }
    assert_eq!(api.wait(&run).state, RunState::Failed);
    assert_failed(&api.wait_for_task(&run, "a", TaskState::Failed), "5 times");
    assert_eq!(outcomes(&api, &run, "a"), ["lost"; 5]);
}
