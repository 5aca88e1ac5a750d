//! Logs and outputs, from the well-behaved to the flood.

use std::fs;

use serde_json::json;

use super::scripts::*;
use crate::harness::{Process, Site, assert_contains, wait_until};

/// The most memory that a process has ever had resident.
fn peak_mebibytes(pid: impl std::fmt::Display) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}

#[test]
fn both_streams_arrive_live_and_in_order() {
    let site = Site::new();
    let server = site.server(&[]);
    let api = server.api();
    let python = "import os, sys, time\nprint(1)\nprint(2, file=sys.stderr)\nprint(3)\n\
                  while not os.path.exists(os.environ['site'] + '/go'): time.sleep(0.05)\nprint(4)";
    let shell = format!("echo 1; echo 2 >&2; echo 3; {HOLD}; seq 4 200000");
    let run = submit(&site, &api, json!({"python": {"python": python}, "shell": {"shell": shell}}));
    wait_until("the live logs", || ["python", "shell"].map(|task| api.logs(&run, task)) == ["1\n2\n3\n"; 2]);
    release(&site);
    assert_succeeds(&api, &run);
    assert_eq!(api.logs(&run, "python"), "1\n2\n3\n4\n");
    assert!(api.logs(&run, "shell") == (1..=200_000).map(|line| format!("{line}\n")).collect::<String>());
}

#[test]
fn bytes_that_are_not_text_change_no_outcome() {
    let site = Site::new();
    let server = site.server(&[]);
    let api = server.api();
    let script = r#"
        printf 'bad \377 nul \0 surrogate \355\240\200 split \346\261'; sleep 0.3; printf '\211 cut \346'
        printf '\357\273\277a=\377\r\nb<<END\r\nx\r\ny\r\nEND\r\n' > "$PORPOISE_OUTPUT"
    "#;
    let run = submit(&site, &api, json!({"a": {"shell": script}}));
    assert_succeeds(&api, &run);
    assert_eq!(api.logs(&run, "a").replace('\u{FFFD}', "?"), "bad ? nul ? surrogate ??? split 汉 cut ?");
    assert_eq!(json!(api.task(&run, "a").outputs), json!({"a": "\u{FFFD}", "b": "x\ny"}));
}

#[test]
fn a_flood_is_cut_visibly_in_flat_memory() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let worker = site.worker(&gateway, &["--log-limit", "4MB", "--lease", "5s"]);
    let script = format!(
        r#"echo first
        tr '\0' x < /dev/zero | head -c 150000000 >&2 || true &
        yes | head -c 150000000 || true
        wait; echo last; echo $PPID > "$site/pids"; {HOLD}"#
    );
    let run = submit(&site, &api, json!({"a": {"shell": script}}));
    let supervisor = peak_mebibytes(wait_for_pids(&site, 1)[0]);
    release(&site);
    assert_succeeds(&api, &run);
    let worker = peak_mebibytes(worker.pid().as_raw_pid());
    assert!(worker + supervisor < 100, "{worker} + {supervisor} MiB");
    assert_eq!(outcomes(&api, &run, "a"), ["succeeded"]);

    let log = api.logs(&run, "a");
    let (head, rest) = log.split_once("\n[porpoise: ").unwrap();
    let (marker, tail) = rest.split_once("]\n").unwrap();
    assert!(head.starts_with("first\n") && tail.ends_with("last\n"));
    assert_eq!(head.len() + tail.len(), 4_000_000);
    assert_contains(marker, "296000011 bytes cut");
}

#[test]
fn a_task_prints_on_while_the_gateway_is_away() {
    let site = Site::new();
    let mut gateway = site.gateway(&[]);
    let api = gateway.api();
    let worker =
        Process::spawn(&mut site.worker_command(&gateway.url, &["--log-limit", "1GB", "--lease", "200s"]));
    let script = format!(
        r#"echo $$ >> "$site/pids"; {HOLD}; yes | head -c 300000000 || true; echo $$ >> "$site/pids""#
    );
    submit(&site, &api, json!({"a": {"shell": script}}));
    wait_for_pids(&site, 1);
    gateway.kill();
    release(&site);
    wait_for_pids(&site, 2);
    let peak = peak_mebibytes(worker.pid().as_raw_pid());
    assert!(peak < 100, "{peak} MiB");
}

#[test]
fn a_log_that_cannot_be_delivered_does_not_hold_its_worker() {
    let site = Site::new();
    let mut gateway = site.gateway(&[]);
    let mut worker = site.worker(&gateway, &["--drain-grace", "0s"]);
    let script = format!(r#"echo $$ >> "$site/pids"; {HOLD}; seq 100000; echo $$ >> "$site/pids""#);
    submit(&site, &gateway.api(), json!({"a": {"shell": script}}));
    wait_for_pids(&site, 1);
    gateway.kill();
    release(&site);
    wait_for_pids(&site, 2);
    worker.terminate().exits(0);
}
