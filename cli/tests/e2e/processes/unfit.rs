//! Workers that cannot run tasks: no retry is used, each says why, and it works again once it can.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use porpoise_schema::TaskState;
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};

use super::scripts::*;
use crate::harness::{Api, Gateway, Process, Site, assert_contains, wait_for, wait_until};

/// Mounts a small disk that only the worker sees, and runs each `order` that the test writes beside it.
const SMALL_DISK: &str = r#"
mkdir disk && mount -t tmpfs -o size=2m,nr_inodes=200 none disk || exit
while kill -0 $$; do if [ -e order ]; then sh order; rm order; fi; sleep 0.02; done 2> /dev/null &
exec "$@"
"#;

struct Rig {
    worker: Process,
    api: Api,
    gateway: Gateway,
    site: Site,
}

impl Rig {
    fn new(wrapper: &[&str]) -> Self {
        let site = Site::new();
        let gateway = site.gateway(&[]);
        let flags = ["worker", "--url", &gateway.url, "--name", "ailing", "--work-dir", "disk"];
        let worker =
            Process::spawn(site.command_under(wrapper, &flags).env("PORPOISE_TOKEN", &site.worker_token));
        gateway.api().wait_for_workers(1);
        Self { worker, api: gateway.api(), gateway, site }
    }

    fn on_small_disk() -> Option<Self> {
        can_mount().then(|| Self::new(&["unshare", "-rm", "sh", "-c", SMALL_DISK, "sh"]))
    }

    fn order(&self, script: &str) {
        fs::rename(self.site.write("draft", script), self.site.path("order")).unwrap();
        wait_until("the order to be carried out", || !self.site.path("order").exists());
    }

    fn submit(&self, tasks: Value) -> String {
        submit(&self.site, &self.api, tasks)
    }

    #[track_caller]
    fn wait_until_unfit(&self, cause: &str) {
        let said = || self.api.workers().pop()?.limited_by.filter(|why| why.contains(cause));
        assert!(wait_for(cause, said).starts_with("unfit: "));
        assert_contains(&self.worker.stderr(), cause);
    }
}

pub(super) fn can_mount() -> bool {
    let tried = Command::new("unshare").args(["-rm", "mount", "-t", "tmpfs", "none", "/tmp"]).output();
    let can = tried.is_ok_and(|tried| tried.status.success());
    if !can {
        not_run("a worker's disk can be made small only in a mount namespace");
    }
    can
}

/// It fails at its first failure, and at its first loss.
fn fragile() -> Value {
    json!({"a": {"shell": "true", "on_lost": "fail"}})
}

#[test]
fn a_work_folder_that_takes_no_files_holds_tasks_back_until_it_does() {
    let Some(rig) = Rig::on_small_disk() else { return };
    for (harm, cause, cure) in [
        // First, while no supervisor has a file open on it.
        ("mount -o remount,bind,ro disk", "Read-only", "mount -o remount,bind,rw disk"),
        ("cat /dev/zero > disk/ballast", "No space left", "rm disk/ballast"),
        ("mkdir disk/many; cd disk/many; seq 200 | xargs touch", "No space left", "rm -r disk/many"),
    ] {
        rig.order(harm);
        let run = rig.submit(fragile());
        rig.wait_until_unfit(cause);
        rig.api.wait_for_task(&run, "a", TaskState::Queued);
        for command in [&["why", &run][..], &["workers"]] {
            assert_contains(&rig.site.client(&rig.gateway, command).exits(0).stdout, cause);
        }
        rig.order(cure);
        assert_succeeds(&rig.api, &run);
    }
}

#[test]
fn a_disk_that_fills_under_a_script_or_its_artifacts_loses_the_attempt() {
    let Some(rig) = Rig::on_small_disk() else { return };
    let fill = "head -c 3M /dev/zero > big";
    let run = rig.submit(json!({
        "script": {"shell": format!("if [ ! -e \"$site/tried\" ]; then touch \"$site/tried\"; {fill}; fi")},
        "artifact": {"needs": ["script"], "on_lost": "fail", "shell": "head -c 1900K /dev/zero > a", "artifacts": ["a"]},
    }));
    rig.api.wait(&run);
    assert_eq!(outcomes(&rig.api, &run, "script"), ["lost", "succeeded"]);
    assert_contains(&rig.api.attempts(&run, "script")[0].reason, "exit code 1, and the worker is unfit");
    assert_failed(
        &rig.api.task(&run, "artifact"),
        "No space left on device (os error 28); its outcome is unknown",
    );
}

#[test]
fn scripts_that_fill_a_disk_together_or_clean_up_after_it_use_no_retry() {
    let Some(rig) = Rig::on_small_disk() else { return };
    let together = format!(
        r#"test $PORPOISE_ATTEMPT = 1 || exit 0; echo $$ >> "$site/pids"; {HOLD}; cat /dev/zero > big"#
    );
    let run = rig.submit(json!({
        "crowd": {"for_each": "range(8)", "shell": together},
        "tidy": {"needs": ["crowd"], "shell": r#"test -e "$site/tried" && exit; : > "$site/tried"; trap 'rm big' EXIT; cat /dev/zero > big"#},
        "own": {"needs": ["tidy"], "shell": "exit 3", "allow_failure": true},
    }));
    wait_for_pids(&rig.site, 8);
    release(&rig.site);
    assert_succeeds(&rig.api, &run);
    assert_eq!(outcomes(&rig.api, &run, "tidy"), ["lost", "succeeded"]);
    assert_eq!(outcomes(&rig.api, &run, "own"), ["failed"]);
}

#[test]
fn files_that_do_not_fit_go_to_a_worker_with_room() {
    let Some(rig) = Rig::on_small_disk() else { return };
    // The first fits in the cache, but not a second time.
    for (bytes, cause) in [(1_200_000, "cannot place the file big"), (3_000_000, "cannot fetch the file big")]
    {
        rig.site.write("big", vec![0; bytes]);
        rig.site.write("flow.json", json!({"name": "w", "files": ["big"], "tasks": fragile()}).to_string());
        rig.site.client(&rig.gateway, &["apply", "flow.json"]).exits(0);
        let run = rig.api.start("w", json!({})).id;
        let first = wait_for("an attempt", || rig.api.attempts(&run, "a").into_iter().next());
        assert!(first.outcome == "returned" && first.reason.contains(cause), "{first:?}");
        let mut roomy = rig.site.worker(&rig.gateway, &[]);
        assert_succeeds(&rig.api, &run);
        roomy.terminate().exits(0);
    }
}

#[test]
fn a_noexec_mount_is_a_fault_once_a_task_needs_more() {
    let Some(rig) = Rig::on_small_disk() else { return };
    rig.order("mount -o remount,bind,noexec disk");
    let tool = "echo true > tool; chmod +x tool; ./tool";
    let run = rig.submit(json!({"plain": {"shell": "true"}, "tool": {"needs": ["plain"], "shell": tool}}));
    rig.wait_until_unfit("is mounted noexec");
    rig.order("mount -o remount,bind,exec disk");
    assert_succeeds(&rig.api, &run);
    assert_eq!(outcomes(&rig.api, &run, "tool"), ["lost", "succeeded"]);
}

#[test]
fn a_deleted_work_folder_is_made_again_and_costs_no_output() {
    let rig = Rig::new(&[]);
    let script = format!(r#"cd /; echo n=1 >> "$PORPOISE_OUTPUT"; echo $$ > "$site/pids"; {HOLD}"#);
    let run = rig.submit(
        json!({"first": {"shell": script}, "a": {"needs": ["first"], "shell": "true", "on_lost": "fail"}}),
    );
    wait_for_pids(&rig.site, 1);
    fs::rename(rig.site.path("disk"), rig.site.path("gone")).unwrap();
    release(&rig.site);
    assert_succeeds(&rig.api, &run);
    assert_eq!(rig.api.task(&run, "first").outputs["n"], "1");
}

#[test]
fn a_worker_whose_supervisors_lack_descriptors_or_memory_waits_for_them() {
    // The limit on its stack binds only the processes that it starts from now on.
    for (resource, limit, cause) in
        [(Resource::Nofile, 3, "Too many open files"), (Resource::Stack, 8 << 10, "unfit")]
    {
        let rig = Rig::new(&[]);
        let usual = getrlimit(resource);
        prlimit(Some(rig.worker.pid()), resource, Rlimit { current: Some(limit), ..usual }).unwrap();
        let run = rig.submit(fragile());
        rig.wait_until_unfit(cause);
        prlimit(Some(rig.worker.pid()), resource, usual).unwrap();
        assert_succeeds(&rig.api, &run);
    }
}

#[test]
fn an_interpreter_of_the_workers_that_has_gone_or_is_broken_fails_no_task() {
    let link_all = r#"mkdir bin; ln -s "$(command -v bash)" /bin/true bin; mv bin/true bin/python3; PATH=$PWD/bin exec "$@""#;
    let rig = Rig::new(&["sh", "-c", link_all, "sh"]);
    for (name, key, broken, cause) in [
        ("bash", "shell", None, "was not found"),
        ("python3", "python", None, "python3 has gone"),
        ("python3", "python", Some("#!/nowhere/python\n"), "fails under python3"),
    ] {
        let path = rig.site.path("bin").join(name);
        let real = fs::read_link(&path).unwrap();
        fs::remove_file(&path).unwrap();
        if let Some(text) = broken {
            fs::write(&path, text).unwrap();
            fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
        }
        let run = rig.submit(json!({"a": {key: "exit", "on_lost": "fail"}}));
        rig.wait_until_unfit(cause);
        symlink(real, rig.site.path("link")).unwrap();
        fs::rename(rig.site.path("link"), path).unwrap();
        assert_succeeds(&rig.api, &run);
    }
}

#[test]
fn a_task_user_that_cannot_be_assumed_is_named() {
    if can_mount() {
        // Its namespace knows no user but root.
        let rig = Rig::new(&["unshare", "-r", "env", "PORPOISE_TASK_USER=root"]);
        let run = rig.submit(fragile());
        rig.wait_until_unfit("cannot become the task user root");
        rig.api.wait_for_task(&run, "a", TaskState::Queued);
    }
}

#[test]
fn a_run_without_a_server_ends_with_the_reason_if_its_worker_stays_unfit() {
    let site = Site::embedded();
    fs::set_permissions(site.write("bin/python3", "#!/bin/sh\nexit 127\n"), Permissions::from_mode(0o755))
        .unwrap();
    site.write("flow.yaml", "name: w\ntasks: { a: { python: pass } }");
    let mut command =
        site.command_under(&["sh", "-c", r#"PATH=$PWD/bin:$PATH exec "$@""#, "sh"], &["run", "flow.yaml"]);
    let ended = Process::spawn(&mut command).wait().exits(1);
    assert_contains(&ended.stderr, "cannot run tasks: an empty script fails under python3: exit code 127");
}
