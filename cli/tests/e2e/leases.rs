//! Workers that are frozen, cut off or told to stop, and gateways that go away for a while.

mod proxy;

use std::collections::BTreeSet;

use porpoise_schema::TaskState;
use rustix::process::Signal;
use serde_json::{Value, json};

use self::proxy::{Proxy, Way};
use crate::harness::{Process, Site, assert_contains, wait_until};
use crate::processes::scripts::*;

/// For a worker whose lease the test waits out.
const SHORT_LEASE: [&str; 2] = ["--lease", "3s"];

/// Notes its process in `pids`, waits to be released, and then prints and outputs its attempt's number.
fn held_task() -> Value {
    let end = r#"echo "attempt=$PORPOISE_ATTEMPT" | tee "$PORPOISE_OUTPUT""#;
    json!({"shell": format!(r#"echo $$ >> "$site/pids"; {HOLD}; {end}"#)})
}

#[test]
fn a_frozen_workers_tasks_die_before_they_run_elsewhere() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let mut frozen = site.worker(&gateway, &SHORT_LEASE);
    let run = submit(&site, &api, json!({"a": {"shell": STUBBORN_TREE}}));
    wait_for_pids(&site, 3);
    frozen.signal(Signal::STOP);
    let mut other = site.worker(&gateway, &[]);
    assert_succeeds(&api, &run);
    assert_eq!(outcomes(&api, &run, "a"), ["lost", "succeeded"]);

    other.terminate().exits(0);
    frozen.signal(Signal::CONT);
    assert_succeeds(&api, &submit(&site, &api, json!({"a": {"shell": "true"}})));
}

#[test]
fn a_result_that_comes_after_the_lease_is_refused() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let proxy = Proxy::to(&gateway.url);
    let _late = Process::spawn(&mut site.worker_command(&proxy.url, &SHORT_LEASE));
    let run = submit(&site, &api, json!({"a": held_task()}));
    let first = wait_for_pids(&site, 1);
    proxy.cut();
    release(&site);
    wait_until("the first attempt to end", || living(&first) == 0);
    wait_until("the lease to end", || outcomes(&api, &run, "a") == ["lost"]);

    proxy.mend();
    assert_succeeds(&api, &run);
    assert_eq!(outcomes(&api, &run, "a"), ["lost", "succeeded"]);
    let task = api.task(&run, "a");
    assert!(task.attempt > 1 && task.outputs["attempt"] == task.attempt.to_string().as_str(), "{task:?}");
}

#[test]
fn a_cut_off_worker_stops_all_but_the_tasks_that_must_not_repeat() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let proxy = Proxy::to(&gateway.url);
    let _worker = Process::spawn(&mut site.worker_command(&proxy.url, &SHORT_LEASE));
    let once =
        json!({"shell": r#"echo $$ >> "$site/once"; sleep 300"#, "on_lost": "fail", "retry": {"times": 3}});
    let run = submit(&site, &api, json!({"again": {"shell": STUBBORN_TREE}, "once": once}));
    let again = wait_for_pids(&site, 3);
    wait_until("the other task", || site.read("once").ends_with('\n'));
    let once = [site.read("once").trim().parse().unwrap()];

    proxy.cut();
    assert_failed(&api.wait_for_task(&run, "once", TaskState::Failed), "unknown");
    wait_until("the repeatable task to be stopped", || living(&again) == 0);
    assert_eq!(living(&once), 1);
    proxy.mend();
    wait_until("the worker to learn that its lease ended", || living(&once) == 0);
    api.wait_for_task(&run, "again", TaskState::Succeeded);
    assert_eq!(site.read("once").lines().count(), 1);
}

#[test]
fn a_stream_that_stalls_or_closes_costs_no_attempt() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let proxy = Proxy::to(&gateway.url);
    let worker = Process::spawn(&mut site.worker_command(&proxy.url, &["--lease", "8s"]));
    let attached =
        |times| wait_until("a new stream", || worker.stderr().matches("is attached").count() >= times);
    attached(1);

    // The assignment is lost on its way down.
    proxy.stall(Way::Down);
    let run = submit(&site, &api, json!({"a": held_task()}));
    wait_for_pids(&site, 1);
    assert!(proxy.lost_down() > 0);
    proxy.close();
    attached(3);
    // The result is lost on its way up.
    proxy.stall(Way::Up);
    release(&site);
    assert_succeeds(&api, &run);
    assert_eq!((site.read("pids").lines().count(), api.logs(&run, "a")), (1, "attempt=1\n".into()));
}

#[test]
fn a_cancel_that_is_lost_is_sent_again() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let proxy = Proxy::to(&gateway.url);
    let _worker = Process::spawn(&mut site.worker_command(&proxy.url, &[]));
    let run = submit(&site, &api, json!({"a": held_task()}));
    let pids = wait_for_pids(&site, 1);
    proxy.stall(Way::Down);
    api.cancel(&run);
    wait_until("the cancel to be lost", || proxy.lost_down() > 0);
    proxy.close();
    api.wait_for_task(&run, "a", TaskState::Cancelled);
    assert_eq!((living(&pids), outcomes(&api, &run, "a")), (0, vec!["cancelled".into()]));
}

#[test]
fn attempts_and_their_logs_go_on_through_a_gateways_restart() {
    let site = Site::new();
    let mut gateway = site.gateway(&[]);
    let api = gateway.api();
    let _worker = site.worker(&gateway, &[]);
    let note = r#"echo $$ >> "$site/pids""#;
    let tasks = json!({
        "ends": {"shell": format!("echo 1; {note}; {HOLD}; seq 2 50000")},
        "stays": {"shell": format!(r#"{note}; until [ -e "$site/back" ]; do sleep 0.05; done"#)},
    });
    let run = submit(&site, &api, tasks);
    let pids = wait_for_pids(&site, 2);
    gateway.kill();
    release(&site);
    wait_until("one task to end during the outage", || living(&pids) == 1);

    gateway.restart();
    api.wait_for_task(&run, "ends", TaskState::Succeeded);
    site.write("back", "");
    assert_succeeds(&api, &run);
    assert_eq!(site.read("pids").lines().count(), 2);
    assert!(api.logs(&run, "ends") == (1..=50_000).map(|line| format!("{line}\n")).collect::<String>());
}

#[test]
fn a_task_outlasts_several_leases() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let _worker = site.worker(&gateway, &SHORT_LEASE);
    let run = submit(&site, &api, json!({"a": held_task()}));
    wait_for_pids(&site, 1);
    // There are ten to a lease.
    let mut heartbeats = BTreeSet::new();
    wait_until("three leases' heartbeats", || {
        heartbeats.extend(api.workers().iter().map(|worker| worker.last_heartbeat));
        heartbeats.len() > 30
    });
    release(&site);
    assert_succeeds(&api, &run);
    assert_eq!(api.logs(&run, "a"), "attempt=1\n");
}

#[test]
fn a_worker_passes_over_a_gateway_that_does_not_serve_it() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let dead = Proxy::to(&gateway.url);
    dead.cut();
    let _worker =
        Process::spawn(&mut site.worker_command(&dead.url, &["--url", &gateway.url, "--lease", "10s"]));
    let run = submit(&site, &api, json!({"a": {"shell": "seq 50000"}}));
    assert_succeeds(&api, &run);
    assert_eq!(api.logs(&run, "a").lines().count(), 50_000);
}

#[test]
fn a_draining_worker_finishes_what_it_has_and_takes_no_more() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let mut worker = site.worker(&gateway, &[]);
    let run = submit(&site, &api, json!({"a": held_task(), "b": {"needs": ["a"], "noop": {}}}));
    wait_for_pids(&site, 1);
    worker.signal(Signal::TERM);
    wait_until("the drain", || api.workers()[0].limited_by.as_deref() == Some("draining"));
    release(&site);
    worker.wait().exits(0);
    assert_eq!(outcomes(&api, &run, "a"), ["succeeded"]);
    let next = api.task(&run, "b");
    assert_eq!((next.state, next.attempt, api.workers().len()), (TaskState::Queued, 0, 0));
    assert_eq!(site.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn what_outlasts_a_drain_is_handed_back() {
    for (grace, second_signal) in [("200ms", false), ("1h", true)] {
        let site = Site::new();
        let gateway = site.gateway(&[]);
        let api = gateway.api();
        let mut worker =
            site.worker(&gateway, &["--drain-grace", grace, "--kill-grace", "100ms", "--lease", "1h"]);
        let run = submit(&site, &api, json!({"a": {"shell": STUBBORN_TREE}}));
        let pids = wait_for_pids(&site, 3);
        worker.signal(Signal::TERM);
        if second_signal {
            worker.wait_for_line("draining");
            worker.signal(Signal::TERM);
        }
        worker.wait().exits(0);
        assert_eq!((living(&pids), api.task(&run, "a").state), (0, TaskState::Queued));
        let _next = site.worker(&gateway, &[]);
        assert_succeeds(&api, &run);
        assert_eq!(outcomes(&api, &run, "a"), ["lost", "succeeded"]);
    }
}

#[test]
fn a_worker_that_is_refused_says_why_and_exits() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let mut command = site.worker_command(&gateway.url, &[]);
    let outcome = Process::spawn(command.env("PORPOISE_TOKEN", Site::new().worker_token)).wait();
    assert_ne!(outcome.code, Some(0));
    assert_contains(&outcome.stderr, "refused this worker");
}
