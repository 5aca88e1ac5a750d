//! Calls that crash or are stopped, and processes that die between calls.

use porpoise_schema::TaskState;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{apply, call, in_turn, pid, play, result, scene, start, with};
use crate::harness::{Scene, Site, assert_contains, is_alive, wait_until};
use crate::processes::scripts::{children, living, outcomes, wait_for_pids};

const SHORT_GRACE: [&str; 2] = ["--kill-grace", "300ms"];

fn send(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

#[test]
fn a_crash_or_an_exit_costs_one_attempt_and_one_process() {
    let cases = [
        ("crash", "ctypes.string_at(0)", "killed by signal 11 (SIGSEGV)"),
        ("exit", "sys.exit(0)", "SystemExit: it called sys.exit(0)"),
        ("quit", "os._exit(0)", "ended without a result, with exit code 0"),
        ("closed", "os.closerange(3, 99)", "ended without a result"),
    ];
    let failing = cases.map(|(name, code, _)| (name, call("evaluate", json!({"code": code}))));
    let [before, after] = ["before", "after"].map(|name| [(name, call("pid", json!({})))]);
    let scene = scene(&[]);
    let run = play(&scene, in_turn(before.into_iter().chain(failing).chain(after)));
    for (name, _, cause) in cases {
        run.assert_failed(name, cause);
    }
    assert_contains(&run.log("crash"), "in evaluate");
    assert!(!is_alive(pid(&run, "before")) && is_alive(pid(&run, "after")));
}

#[test]
fn an_exit_with_the_skip_code_skips_the_task() {
    let exit = |code: &str| with(call("evaluate", json!({"code": code})), json!({"skip_code": 99}));
    let scene = scene(&[]);
    let run = play(
        &scene,
        json!({"a": exit("sys.exit(99)"), "b": exit("os._exit(99)"), "c": exit("sys.exit(355)")}),
    );
    assert_eq!(["a", "b"].map(|name| run.task(name).state), [TaskState::Skipped; 2]);
    run.assert_failed("c", "it called sys.exit(355)");
}

#[test]
fn a_timeout_kills_the_whole_tree_before_the_retry() {
    let scene = scene(&SHORT_GRACE);
    let stubborn = with(call("be_stubborn", json!({})), json!({"timeout": "5s", "retry": 1}));
    let run = play(&scene, in_turn([("warm", call("pid", json!({}))), ("a", stubborn)]));
    assert_eq!(wait_for_pids(&scene.site, 3)[0], pid(&run, "warm"));
    assert_eq!(result(&run, "a"), 0);
    assert_contains(&run.api.attempts(&run.id, "a")[0].reason, "timed out after 5s");
}

#[test]
fn a_cancel_kills_the_whole_tree() {
    let scene = scene(&SHORT_GRACE);
    apply(&scene, json!({"a": call("be_stubborn", json!({}))}));
    let run = start(&scene, json!({}));
    let pids = wait_for_pids(&scene.site, 3);
    run.api.cancel(&run.id);
    run.api.wait_for_task(&run.id, "a", TaskState::Cancelled);
    assert_eq!(living(&pids), 0);
}

#[test]
fn a_call_does_not_outlive_its_lease_though_its_worker_is_frozen() {
    let site = Site::new();
    site.write("calls.py", include_str!("calls.py"));
    let scene = Scene { server: site.gateway(&[]), site };
    let mut worker = scene.site.worker(&scene.server, &["--lease", "5s"]);
    apply(&scene, in_turn([("warm", call("pid", json!({}))), ("a", call("be_stubborn", json!({})))]));
    let run = start(&scene, json!({}));
    wait_for_pids(&scene.site, 3);
    worker.signal(Signal::STOP);
    let _other = scene.site.worker(&scene.server, &[]);
    let run = run.ended();
    assert_eq!(result(&run, "a"), 0);
    assert_eq!(outcomes(&run.api, &run.id, "a"), ["lost", "succeeded"]);
}

#[test]
fn a_process_that_dies_between_calls_costs_no_attempt() {
    let scene = scene(&[]);
    let first = pid(&play(&scene, json!({"a": call("pid", json!({}))})), "a");
    send(first, Signal::KILL);
    wait_until("its end", || !std::fs::exists(format!("/proc/{first}")).unwrap());
    let second = pid(&start(&scene, json!({})).ended(), "a");

    for supervisor in children(&scene.server, "task-keeper") {
        send(supervisor as u32, Signal::KILL);
        wait_until("its end", || !is_alive(supervisor as u32));
    }
    let run = start(&scene, json!({})).ended();
    assert_eq!(outcomes(&run.api, &run.id, "a"), ["succeeded"]);
    wait_until("the end of the orphan", || !is_alive(second));
}

#[test]
fn idle_processes_end_with_their_worker() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut scene = scene(&[]);
        let warm = pid(&play(&scene, json!({"a": call("pid", json!({}))})), "a");
        assert!(is_alive(warm));
        scene.server.signal(signal);
        wait_until("its end", || !is_alive(warm));
    }
}
