//! Workflows and scripts for the tests that watch real processes.

use std::fs;

use porpoise_schema::api::Task;
use porpoise_schema::{RunState, TaskState};
use serde_json::{Value, json};

use crate::harness::{Api, Process, Site, is_alive, wait_for};

/// Holds a script until the test calls [`release`].
pub const HOLD: &str = r#"until [ -e "$site/go" ]; do sleep 0.05; done"#;

/// The first time, it becomes three processes that ignore SIGTERM: the script, a grandchild, and an
/// orphan in a session of its own. After that it succeeds only if all three have gone.
pub const STUBBORN_TREE: &str = r#"
if [ -e "$site/pids" ]; then
  for pid in $(cat "$site/pids"); do if [ -e "/proc/$pid" ]; then exit 9; fi; done
  exit 0
fi
trap '' TERM
pwd > "$site/folder"
echo $PPID > "$site/supervisor"
(sleep 300 & echo $! >> "$site/pids"; wait) &
setsid sh -c 'sleep 300 & echo $! >> "$site/pids"'
echo $$ >> "$site/pids"
wait
"#;

/// A workflow whose scripts find the site's folder in `$site`.
pub fn workflow(site: &Site, tasks: Value) -> String {
    json!({"name": "test", "params": {"site": site.path("")}, "tasks": tasks}).to_string()
}

/// Starts a workflow of these tasks and returns the run's id.
pub fn submit(site: &Site, api: &Api, tasks: Value) -> String {
    api.submit(&workflow(site, tasks)).id
}

pub fn release(site: &Site) {
    site.write("go", "");
}

/// Waits until the file `pids` lists this many processes.
#[track_caller]
pub fn wait_for_pids(site: &Site, count: usize) -> Vec<u32> {
    wait_for("the task's processes", || {
        let pids: Vec<_> = site.read("pids").lines().map(|pid| pid.parse().unwrap()).collect();
        (pids.len() == count).then_some(pids)
    })
}

pub fn living(pids: &[u32]) -> usize {
    pids.iter().filter(|pid| is_alive(**pid)).count()
}

/// Whether the folder that [`STUBBORN_TREE`] first ran in is still there.
pub fn folder_remains(site: &Site) -> bool {
    let folder = site.read("folder");
    assert!(!folder.is_empty());
    fs::exists(folder.trim_end()).unwrap()
}

/// How each attempt that began a process ended.
pub fn outcomes(api: &Api, run: &str, task: &str) -> Vec<String> {
    let outcomes = api.attempts(run, task).into_iter().map(|attempt| attempt.outcome);
    outcomes.filter(|outcome| outcome != "returned").collect()
}

#[track_caller]
pub fn assert_succeeds(api: &Api, run: &str) {
    assert_eq!(api.wait(run).state, RunState::Succeeded, "{:#?}", api.tasks(run));
}

#[track_caller]
pub fn assert_failed(task: &Task, reason: &str) {
    let said = task.reason.as_deref().unwrap_or_default();
    assert!(task.state == TaskState::Failed && said.contains(reason), "expected {reason:?}: {task:#?}");
}

/// Those of a process that have this name.
pub fn children(parent: &Process, name: &str) -> Vec<i32> {
    let is_chosen = |pid: &i32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status.starts_with(&format!("Name:\t{name}\n"))
            && status.contains(&format!("\nPPid:\t{}\n", parent.pid()))
    };
    let pids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(is_chosen).collect()
}

/// Writes past the test runner's capture, so that it shows when the test passes.
pub fn not_run(why: &str) {
    std::io::Write::write_all(&mut std::io::stderr(), format!("\nNOT RUN: {why}\n").as_bytes()).unwrap();
}
