//! Scripts on a real worker: what they get, how they end, and that nothing of them is left.

mod interpreters;
mod orphans;
mod output;
mod projects;
mod requirements;
pub mod scripts;
mod unfit;

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use porpoise_schema::{RunState, TaskState};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::json;

use self::scripts::*;
use crate::harness::{Process, Site, assert_contains, is_alive, wait_for, wait_until};

const SHORT_GRACE: [&str; 2] = ["--kill-grace", "300ms"];

#[test]
fn a_cancel_kills_the_whole_tree_and_nothing_else() {
    let site = Site::new();
    let server = site.server(&SHORT_GRACE);
    let api = server.api();
    let mut bystander = Process::spawn(Command::new("sleep").arg("300"));
    let neighbour = submit(&site, &api, json!({"a": {"shell": HOLD}}));
    let run = submit(&site, &api, json!({"a": {"shell": STUBBORN_TREE}}));
    let pids = wait_for_pids(&site, 3);
    assert_eq!(living(&pids), 3);

    api.cancel(&run);
    api.wait_for_task(&run, "a", TaskState::Cancelled);
    assert_eq!((living(&pids), folder_remains(&site), bystander.is_running()), (0, false, true));
    release(&site);
    assert_succeeds(&api, &neighbour);
    assert_eq!(outcomes(&api, &neighbour, "a"), ["succeeded"]);
}

#[test]
fn a_timeout_kills_the_whole_tree_before_the_retry() {
    let site = Site::new();
    let server = site.server(&SHORT_GRACE);
    let api = server.api();
    let run = submit(
        &site,
        &api,
        json!({"a": {"shell": STUBBORN_TREE, "timeout": "3s", "retry": {"times": 1, "delay": "0s"}}}),
    );
    assert_succeeds(&api, &run);
    assert_eq!(living(&wait_for_pids(&site, 3)), 0);
    assert_eq!(outcomes(&api, &run, "a"), ["failed", "succeeded"]);
    assert_contains(&api.attempts(&run, "a")[0].reason, "timed out after 3s");
}

#[test]
fn a_cancelled_script_may_clean_up_but_not_succeed() {
    let site = Site::new();
    let server = site.server(&["--kill-grace", "100s"]);
    let api = server.api();
    let script = "trap 'echo tidied; exit 0' TERM; sleep 300 & echo ready; wait";
    let run = submit(&site, &api, json!({"a": {"shell": script}}));
    wait_until("the live log", || api.logs(&run, "a") == "ready\n");
    api.cancel(&run);
    api.wait_for_task(&run, "a", TaskState::Cancelled);
    assert_eq!(api.logs(&run, "a"), "ready\ntidied\n");
}

#[test]
fn a_killed_supervisor_leaves_nothing_and_disturbs_no_other_process() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    // The worker inherits a child that is none of its business.
    let wrapper = [
        "sh",
        "-c",
        r#"setsid tail --pid $$ -f /dev/null & echo $! > inherited; sleep 0.1; exec "$@""#,
        "sh",
    ];
    let mut command = site.command_under(&wrapper, &["worker", "--url", &gateway.url]);
    let _worker = Process::spawn(command.env("PORPOISE_TOKEN", &site.worker_token));
    let run = submit(&site, &api, json!({"a": {"shell": STUBBORN_TREE}, "b": {"shell": HOLD}}));
    let pids = wait_for_pids(&site, 3);

    kill_process(Pid::from_raw(site.read("supervisor").trim().parse().unwrap()).unwrap(), Signal::KILL)
        .unwrap();
    api.wait_for_task(&run, "a", TaskState::Succeeded);
    assert_eq!((living(&pids), folder_remains(&site)), (0, false));
    assert!(is_alive(site.read("inherited").trim().parse().unwrap()));
    release(&site);
    assert_succeeds(&api, &run);
    assert_eq!(outcomes(&api, &run, "a"), ["lost", "succeeded"]);
    assert_eq!(outcomes(&api, &run, "b"), ["succeeded"]);
}

#[test]
fn supervisors_are_used_again_and_retire_without_harm_to_running_tasks() {
    let site = Site::new();
    let server = site.server(&["--slots", "2"]);
    let api = server.api();
    let note = r#"echo $PPID >> "$site/pids""#;
    let tasks = json!({"long": {"shell": HOLD}, "a": {"shell": note}, "b": {"needs": ["a"], "shell": note}});
    let run = submit(&site, &api, tasks);
    let supervisors = wait_for_pids(&site, 2);
    assert_eq!(supervisors[0], supervisors[1]);
    wait_until("the idle supervisor to retire", || living(&supervisors) == 0);
    release(&site);
    assert_succeeds(&api, &run);
    assert_eq!(outcomes(&api, &run, "long"), ["succeeded"]);
}

#[test]
fn neither_a_background_child_nor_standard_input_holds_a_task() {
    let site = Site::new();
    let server = site.server(&SHORT_GRACE);
    let api = server.api();
    let tasks = json!({
        "holder": {"shell": r#"trap '' TERM; sleep 300 & echo $! >> "$site/pids"; echo done"#},
        "daemon": {"shell": r#"setsid sleep 300 > /dev/null 2>&1 & echo $! >> "$site/pids""#},
        "reader": {"shell": "wc -c"},
    });
    let run = submit(&site, &api, tasks);
    assert_succeeds(&api, &run);
    assert_eq!(living(&wait_for_pids(&site, 2)), 0);
    assert_eq!([api.logs(&run, "holder"), api.logs(&run, "reader")], ["done\n", "0\n"]);
}

#[test]
fn each_way_to_fail_has_its_own_reason() {
    let site = Site::new();
    let server = site.server(&[]);
    let api = server.api();
    let cases = [
        ("middle", json!({"shell": "(exit 3)\necho reached"}), "exit code 3"),
        ("pipe", json!({"shell": "(exit 4) | cat\necho reached"}), "exit code 4"),
        ("python", json!({"python": "raise SystemExit(5)"}), "exit code 5"),
        ("signal", json!({"shell": "kill -KILL $$"}), "killed by signal 9 (SIGKILL)"),
        ("head", json!({"shell": "n=$(seq 200000 | head -n 1)"}), "exit code 141, which usually means"),
        ("group", json!({"shell": "kill 0; sleep 300"}), "killed by signal 15 (SIGTERM)"),
        (
            "missing",
            json!({"shell": "true", "interpreter": ["no-such-shell"]}),
            "no-such-shell was not found",
        ),
        ("workdir", json!({"shell": "true", "workdir": site.path("absent")}), "cannot enter the workdir"),
        ("marker", json!({"shell": r#"echo 'a<<END' > "$PORPOISE_OUTPUT""#}), "never closed"),
        ("outputs", json!({"shell": r#"printf 'a=%2000000s' x > "$PORPOISE_OUTPUT""#}), "1 MiB"),
        ("link", json!({"shell": r#"ln -sf "$0" "$PORPOISE_OUTPUT""#}), "as a plain file"),
    ];
    let run = submit(&site, &api, cases.iter().map(|(name, task, _)| (*name, task.clone())).collect());
    assert_eq!(api.wait(&run).state, RunState::Failed);
    for (name, _, reason) in cases {
        assert_failed(&api.task(&run, name), reason);
        assert_eq!(api.logs(&run, name), "");
    }
    assert_eq!(["middle", "signal"].map(|name| api.task(&run, name).exit_code), [Some(3), None]);
}

#[test]
fn a_script_from_windows_behaves_like_the_plain_one() {
    let site = Site::new();
    let server = site.server(&[]);
    let api = server.api();
    let tasks = json!({
        "shell": {"shell": "\u{FEFF}if true; then\r\n  echo \\\r\n    hello\r\nfi\r\n"},
        "python": {"python": "\u{FEFF}if True:\r\n  print('hello')\r\n"},
    });
    let run = submit(&site, &api, tasks);
    assert_succeeds(&api, &run);
    assert_eq!([api.logs(&run, "shell"), api.logs(&run, "python")], ["hello\n"; 2]);
}

#[test]
fn a_task_sees_only_the_documented_environment() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let mut command = site.worker_command(&gateway.url, &["--pass-env", "SHARED"]);
    let _worker = Process::spawn(command.envs([("SHARED", "yes"), ("PRIVATE", "no"), ("LC_ALL", "C")]));
    let task = json!({"shell": r"tr '\0' '\n' < /proc/$$/environ", "env": {"OWN": "a b"}});
    let run = submit(&site, &api, json!({"a": task}));
    assert_succeeds(&api, &run);

    let log = api.logs(&run, "a");
    let names: BTreeSet<_> = log.lines().map(|line| line.split_once('=').unwrap().0).collect();
    let expected = "HOME LC_ALL OWN PATH SHARED site PORPOISE_ATTEMPT PORPOISE_FILES PORPOISE_INPUT \
                    PORPOISE_OUTPUT PORPOISE_RUN_ID PORPOISE_RUN_PROJECT PORPOISE_TASK";
    assert_eq!(names, expected.split(' ').collect());
    for line in
        ["OWN=a b", "SHARED=yes", "PORPOISE_ATTEMPT=1", "PORPOISE_TASK=a", &format!("PORPOISE_RUN_ID={run}")]
    {
        assert_contains(&log, &format!("{line}\n"));
    }
}

#[test]
fn every_attempt_gets_its_own_copy_of_the_files() {
    let site = Site::new();
    let server = site.server(&[]);
    let api = server.api();
    site.write("flow/helper.py", "WORD = 'imported'\n");
    site.write("flow/data/big", "x".repeat(3_000_000));
    let tool = site.write("flow/data/tool", "#!/bin/sh\necho tool\n");
    fs::set_permissions(tool, Permissions::from_mode(0o755)).unwrap();
    let elsewhere = r#"test "$PWD" -ef "$site"; wc -c < "$PORPOISE_FILES/data/big""#;
    let tasks = json!({
        "spoil": {"shell": "data/tool; echo spoilt > data/big; chmod 500 data"},
        "elsewhere": {"needs": ["spoil"], "workdir": site.path(""), "shell": elsewhere},
        "import": {"python": "import helper; print(helper.WORD)"},
    });
    let params = json!({"site": site.path("")});
    let file = json!({"name": "files", "params": params, "files": ["helper.py", "data/"], "tasks": tasks});
    site.write("flow/flow.json", file.to_string());
    site.client(&server, &["apply", "flow/flow.json"]).exits(0);
    let run = api.start("files", json!({})).id;
    assert_succeeds(&api, &run);
    let logs = ["spoil", "elsewhere", "import"].map(|task| api.logs(&run, task));
    assert_eq!(logs, ["tool\n", "3000000\n", "imported\n"]);
}

#[test]
fn short_memory_holds_a_task_back_and_why_gives_the_figures() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let _strained = site.worker(&gateway, &["--reserve-memory", "900000GB"]);
    api.wait_for_workers(1);
    let run = submit(&site, &api, json!({"a": {"noop": {}}}));
    assert_contains(&site.client(&gateway, &["why", &run]).exits(0).stdout, "MB is under 900000000 MB");
    assert_eq!(api.task(&run, "a").state, TaskState::Queued);
}

#[test]
fn high_load_lets_one_task_run_at_a_time() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    let _worker = site.worker(&gateway, &["--max-load", "0"]);
    // Only a machine that has been quite idle has an average of zero.
    let busy = Process::spawn(Command::new("sh").args(["-c", "while :; do :; done"]));
    wait_for("some load", || api.workers().pop()?.limited_by);
    drop(busy);
    let run = submit(&site, &api, json!({"a": {"shell": HOLD}, "b": {"shell": HOLD}}));
    api.wait_for_task(&run, "a", TaskState::Running);
    let why = site.client(&gateway, &["why", &run, "b"]).exits(0).stdout;
    assert!(why.contains("load average") && why.contains("is over 0.0"), "{why}");
    release(&site);
    assert_succeeds(&api, &run);
}

#[test]
fn a_task_user_has_no_reach_into_the_worker() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    assert_contains(&site.worker(&gateway, &["--task-user", "no-such-user"]).wait().stderr, "no user");
    if !geteuid().is_root() {
        assert_contains(&site.worker(&gateway, &["--task-user", "nobody"]).wait().stderr, "runs as root");
        return not_run("tasks under --task-user can be tested only as root");
    }
    fs::set_permissions(site.path(""), Permissions::from_mode(0o711)).unwrap();
    fs::set_permissions(site.write("private/file", "secret=1\n"), Permissions::from_mode(0o600)).unwrap();
    site.write("shared.txt", "shared\n");
    let worker = site.worker(&gateway, &["--task-user", "nobody"]);
    let pid = worker.pid().as_raw_pid();
    let identity = r#"test "$(id)" = "$(id nobody)"; test "$HOME" = ~nobody; echo $USER; cat shared.txt"#;
    let pry = format!(
        "for file in /proc/{pid}/environ /proc/$PPID/environ; do if cat $file; then exit 1; fi; done\n\
         for signal in STOP KILL; do if kill -$signal $PPID; then exit 1; fi; done; ! kill -0 {pid}"
    );
    let tasks = json!({
        "identity": {"shell": identity},
        "pry": {"shell": pry},
        "unprivileged": {"shell": r"grep -E '^(Uid|Cap(Prm|Eff|Amb)):' /proc/$$/status | cut -f2- | tr '\t' '\n' | uniq"},
        "output": {"shell": r#"ln -sf "$site/private/file" "$PORPOISE_OUTPUT""#},
        "clean-up": {"shell": r#"ln -s "$site/private" link"#},
    });
    let file =
        json!({"name": "user", "params": {"site": site.path("")}, "files": ["shared.txt"], "tasks": tasks});
    site.write("flow.json", file.to_string());
    site.client(&gateway, &["apply", "flow.json"]).exits(0);
    let run = api.start("user", json!({})).id;
    api.wait(&run);
    for task in ["identity", "pry", "clean-up"] {
        assert_eq!(api.task(&run, task).state, TaskState::Succeeded, "{task}: {}", api.logs(&run, task));
    }
    assert_eq!(api.logs(&run, "identity"), "nobody\nshared\n");
    assert_eq!(api.logs(&run, "unprivileged"), "65534\n0000000000000000\n");
    assert_failed(&api.task(&run, "output"), "as a plain file");
    assert_eq!(site.read("private/file"), "secret=1\n");
}
