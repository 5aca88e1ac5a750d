//! `porpoise run`.

use std::process::Stdio;

use rustix::process::{Signal, kill_process_group};
use serde_json::Value;

use crate::harness::{Process, Site, assert_contains, is_alive, wait_for, wait_until};

fn assert_nothing_left(site: &Site) {
    for folder in ["tmp", "home"] {
        assert_eq!(site.path(folder).read_dir().unwrap().count(), 0, "something is left in {folder}");
    }
}

#[test]
fn a_failure_shows_the_log_and_the_reason_and_exits_1() {
    let site = Site::new();
    site.write(
        "w.yaml",
        "name: w\ntasks:\n  a: { shell: printf 'no line end' >&2; exit 7 }\n  b: { needs: [a], noop: {} }",
    );
    let shown = site.cli(&["run", "w.yaml"]).exits(1).stdout;
    assert_contains(&shown, "a | no line end\n");
    let ending = shown.split_once("w failed").unwrap().1;
    assert_contains(ending, "1 failed, 1 upstream_failed");
    assert_eq!(ending.matches("exit code 7").count(), 1, "{shown}");
    assert!(ending.lines().any(|line| line.starts_with("  a: ") && line.contains('7')), "{shown}");
    assert_nothing_left(&site);
}

#[test]
fn json_is_one_object_and_every_group_is_served() {
    let site = Site::new();
    site.write(
        "w.yaml",
        "name: w\ngroup: etl\ntasks:\n  a: { shell: echo noise, group: gpu }\n  b: { shell: exit 1, needs: [a] }\n  c: { noop: {}, needs: [b] }",
    );
    let outcome = site.cli(&["run", "w.yaml", "--json", "--skip", "b"]).exits(0);
    let run: Value = outcome.json();
    assert_eq!((&run["workflow"], &run["state"]), (&"w".into(), &"succeeded".into()));
    let attempts: Vec<_> = run["tasks"].as_array().unwrap().iter().map(|task| &task["attempt"]).collect();
    assert_eq!(attempts, [1, 0, 1]);
    assert_eq!(outcome.stderr, "");
}

#[test]
fn bad_params_and_skips_exit_2_before_anything_runs() {
    let site = Site::new();
    site.write("w.yaml", "name: w\nparams: { size: 1 }\ntasks: { a: { shell: touch ~/ran } }");
    for (flags, part) in [
        (["-p", "sise=2"], "sise"),
        (["-p", "size=big"], "integer"),
        (["-p", "size=[]"], "integer"),
        (["--skip", "z"], "z"),
    ] {
        assert_contains(&site.cli(&[&["run", "w.yaml"], &flags[..]].concat()).exits(2).stderr, part);
    }
    assert_nothing_left(&site);
}

/// Starts a run whose task prints its pid and stays, and returns once that line has been shown.
fn start_sleeper(site: &Site, prelude: &str, flags: &[&str]) -> (Process, u32) {
    site.write("w.yaml", format!("name: w\ntasks:\n  a:\n    shell: {prelude} echo pid $$; exec sleep 600"));
    let mut run = Process::spawn(&mut site.command(&[&["run", "w.yaml"], flags].concat()));
    let pid = run.wait_for_line("a | pid ").parse().unwrap();
    (run, pid)
}

#[test]
fn ctrl_c_cancels_the_run_and_cleans_up() {
    let site = Site::new();
    let (mut run, task) = start_sleeper(&site, "", &[]);
    // A terminal signals the whole foreground group.
    kill_process_group(run.pid(), Signal::INT).unwrap();
    assert_contains(&run.wait().exits(1).stdout, "w cancelled");
    assert!(!is_alive(task));
    assert_nothing_left(&site);
}

#[test]
fn a_second_ctrl_c_does_not_wait_for_a_stubborn_task() {
    let site = Site::new();
    let (mut run, task) = start_sleeper(&site, "trap '' TERM;", &["--kill-grace", "10m"]);
    run.signal(Signal::INT);
    run.wait_for_line("Cancelling the run");
    run.signal(Signal::INT);
    assert_contains(&run.wait().exits(1).stderr, "interrupted");
    wait_until("the task to die", || !is_alive(task));
    assert_nothing_left(&site);
}

#[test]
fn a_closed_pipe_is_quiet_and_leaves_the_exit_code_alone() {
    let site = Site::new();
    site.write("w.yaml", "name: w\ntasks: { a: { shell: seq 50000; exit 1 } }");
    for (line, code) in [(&["run", "w.yaml"][..], 1), (&["schema"], 0)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut child = site.command(line).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
        wait_for("the command to end", || child.try_wait().unwrap());
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()),
            (Some(code), "")
        );
    }
}

#[test]
fn what_tasks_print_cannot_drive_the_terminal() {
    let site = Site::new();
    site.write(
        "w.yaml",
        r#"
name: w
tasks:
  a:
    shell: |
      printf '\033[31mred\033[0m \033]0;title\007 \302\233 \377 end\n'
      printf 'key=\033[2J\302\233\n' >> "$PORPOISE_OUTPUT"
"#,
    );
    let plain = site.cli(&["run", "w.yaml"]).exits(0).stdout;
    assert_contains(&plain, "a | red ");
    assert_contains(&plain, r"key=\u{1b}[2J\u{9b}");
    let json = site.cli(&["run", "w.yaml", "--json"]).exits(0);
    assert_eq!(json.json::<Value>()["tasks"][0]["outputs"]["key"], "\x1b[2J\u{9b}");
    for shown in [plain, json.stdout] {
        assert!(shown.chars().all(|c| c == '\n' || !c.is_control()), "{shown:?}");
    }
}

#[test]
fn a_large_run_shows_only_the_tasks_with_something_to_tell() {
    let site = Site::new();
    let noops: String = (0..2500).map(|number| format!("  t{number}: {{ noop: {{}} }}\n")).collect();
    site.write("w.yaml", format!("name: w\ntasks:\n{noops}  last: {{ shell: echo found; exit 1 }}"));
    let shown = site.cli(&["run", "w.yaml"]).exits(1).stdout;
    assert_contains(&shown, "(2500 succeeded, 1 failed)");
    assert_contains(&shown, "| found");
    assert!(shown.lines().count() < 100, "{shown}");
}

#[test]
fn no_task_is_missed_when_large_outputs_shorten_the_pages() {
    let site = Site::new();
    let script = r#"printf 'big=%0900000d\n' 0 >> "$PORPOISE_OUTPUT""#;
    let tasks: String =
        (0..12).map(|number| format!("  t{number}:\n    delay: 300ms\n    shell: {script}\n")).collect();
    site.write("w.yaml", format!("name: w\ntasks:\n{tasks}"));
    let shown = site.cli(&["run", "w.yaml"]).exits(0).stdout;
    assert_eq!(shown.matches("big=000").count(), 12, "{shown}");
    assert_contains(&shown, "(12 succeeded)");
}
