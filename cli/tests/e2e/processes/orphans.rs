//! A worker and its supervisor that are killed together.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::scripts::*;
use crate::harness::{Process, Site, wait_until};

/// The first time, it leaves three processes, one with no parent, session, variable or descriptor of the task's.
/// After that it succeeds only if all three have ended.
const SCATTERED_TREE: &str = r#"
if [ -e "$site/pids" ]; then
  for pid in $(cat "$site/pids"); do if grep -qs '^State:.[^ZX]' "/proc/$pid/status"; then exit 9; fi; done
  exit 0
fi
echo $PPID > "$site/supervisor"
(sleep 300 & echo $! >> "$site/pids"; wait) &
env -i setsid sh -c 'cd /; sleep 300 > /dev/null 2>&1 & echo $!' >> "$site/pids"
echo $$ >> "$site/pids"
wait
"#;

/// Suspends the worker first, so that it cannot act on the others' end.
fn kill_with_supervisor(site: &Site, worker: &mut Process, with_sweeper: bool) -> Vec<u32> {
    let pids = wait_for_pids(site, 3);
    let sweepers = children(worker, "task-sweeper");
    assert_eq!(sweepers.len(), 1);
    worker.signal(Signal::STOP);
    let supervisor = site.read("supervisor").trim().parse().unwrap();
    for pid in sweepers.into_iter().filter(|_| with_sweeper).chain([supervisor]) {
        kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    }
    worker.kill();
    pids
}

#[test]
fn their_tasks_end_with_them_and_those_of_other_workers_do_not() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let _other = site.worker(&gateway, &["--exclusive", "--group", "other"]);
    let mut worker = site.worker(&gateway, &["--lease", "1h"]);
    let held = json!({"shell": format!("echo ready; {HOLD}"), "group": "other"});
    let run = submit(&site, &api, json!({"a": {"shell": SCATTERED_TREE}, "b": held}));
    wait_until("the other task", || api.logs(&run, "b") == "ready\n");

    let pids = kill_with_supervisor(&site, &mut worker, false);
    wait_until("the tree to go", || living(&pids) == 0);
    release(&site);
    api.wait_for_task(&run, "b", porpoise_schema::TaskState::Succeeded);
    assert_eq!(outcomes(&api, &run, "b"), ["succeeded"]);
}

#[test]
fn if_the_sweeper_dies_too_a_restart_ends_the_tasks_first() {
    let site = Site::embedded();
    let mut server = site.server(&[]);
    let run = submit(&site, &server.api(), json!({"a": {"shell": SCATTERED_TREE}}));
    let pids = kill_with_supervisor(&site, &mut server, true);
    assert_eq!(living(&pids), 3);
    server.restart();
    assert_succeeds(&server.api(), &run);
}

#[test]
fn if_the_sweeper_dies_too_a_worker_beside_it_ends_the_tasks_first() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let mut worker = site.worker(&gateway, &["--lease", "3s"]);
    let run = submit(&site, &api, json!({"a": {"shell": SCATTERED_TREE}}));
    wait_for_pids(&site, 3);
    let _other = site.worker(&gateway, &[]);
    api.wait_for_workers(2);
    kill_with_supervisor(&site, &mut worker, true);
    assert_succeeds(&api, &run);
}
