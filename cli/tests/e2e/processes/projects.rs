//! Several projects on one worker, with and without users of their own.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::Command;

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::{Value, json};

use super::scripts::not_run;
use crate::harness::{Gateway, Played, Process, Site, assert_contains, is_alive, wait_for, wait_until};

/// Accounts that every Debian has. The worker's is `games`, where it is not root.
const USERS: [&str; 6] = ["--task-user", "nobody", "--project-user", "a=daemon", "--project-user", "b=bin"];
const WORKER_UID: u32 = 5;
const UNIT: &str = include_str!("../../../../packaging/systemd/porpoise-worker.service");

const JOB: &str = r#"
import os, sys
def look():
    return {"pid": os.getpid(), "uid": os.getuid(), "prefix": sys.prefix, "project": os.environ["PORPOISE_RUN_PROJECT"]}
"#;

struct Rig {
    gateway: Gateway,
    site: Site,
}

impl Rig {
    fn new() -> Self {
        let site = Site::embedded();
        let gateway = site.gateway(&[]);
        for project in ["a", "b"] {
            site.client(&gateway, &["project", "set", project]).exits(0);
        }
        site.write("job.py", JOB);
        Self { gateway, site }
    }

    /// With the folder `open`, in which any user can write.
    fn for_users() -> Option<Self> {
        if !geteuid().is_root() || !fs::exists("/usr/bin/python3").unwrap() {
            not_run("projects' users can be tested only as root, with a /usr/bin/python3");
            return None;
        }
        let rig = Self::new();
        fs::create_dir(rig.site.path("open")).unwrap();
        for (path, mode) in [("", 0o711), ("tmp", 0o755), ("open", 0o777)] {
            fs::set_permissions(rig.site.path(path), Permissions::from_mode(mode)).unwrap();
        }
        Some(rig)
    }

    /// A worker under `wrapper`, with only the system's programs.
    fn worker(&self, wrapper: &[&str], flags: &[&str]) -> Process {
        let flags = [&["worker", "--url", &self.gateway.url], flags].concat();
        let mut command = self.site.command_under(wrapper, &flags);
        Process::spawn(command.env("PORPOISE_TOKEN", &self.site.worker_token).env("PATH", "/usr/bin:/bin"))
    }

    /// A worker that is not root, and has the capabilities that the packaged unit gives.
    fn service(&self, flags: &[&str]) -> Process {
        let names = UNIT.lines().find_map(|line| line.strip_prefix("AmbientCapabilities=")).unwrap();
        let set = format!("-all,{}", names.to_lowercase().replace("cap_", "+").replace(' ', ","));
        chown(self.site.path("tmp"), Some(WORKER_UID), None).unwrap();
        let user = ["setpriv", "--reuid=games", "--regid=games", "--clear-groups", "--no-new-privs"];
        let sets = ["--inh-caps", &set, "--ambient-caps", &set, "--bounding-set", &set];
        self.worker(&[&user[..], &sets].concat(), flags)
    }

    /// Starts a workflow of one task, named `t`, which finds the folder `open` in `$open`.
    fn start(&self, project: &str, task: Value) -> Played {
        let params = json!({"open": self.site.path("open")});
        let file = json!({"name": "w", "params": params, "files": ["job.py"], "tasks": {"t": task}});
        self.site.write("w.json", file.to_string());
        let client =
            |args: &[&str]| self.site.client(&self.gateway, &[args, &["--project", project]].concat());
        client(&["apply", "w.json"]).exits(0);
        let run: Value = client(&["start", "w", "--json"]).exits(0).json();
        Played { api: self.gateway.api(), id: run["id"].as_str().unwrap().into() }
    }

    #[track_caller]
    fn outputs(&self, project: &str, task: Value) -> Value {
        self.start(project, task).ended().outputs("t")
    }

    fn number_in(&self, file: &str) -> u32 {
        wait_for(file, || self.site.read(file).strip_suffix('\n')?.parse().ok())
    }

    /// While a task of each project runs, those of the others try all that it has.
    fn assert_kept_apart(&self) {
        for (project, user) in [("a", "daemon"), ("default", "nobody")] {
            let hold = format!(
                r#"test "$(id)" = "$(id {user})"; test "$HOME" = ~{user}; test "$PORPOISE_RUN_PROJECT" = {project}
                test "$(grep -E '^Cap(Inh|Prm|Eff|Amb):' /proc/$$/status | cut -f2 | uniq)" = 0000000000000000
                echo "$0 $PORPOISE_INPUT $PORPOISE_OUTPUT $PWD/job.py" > "$open/{project}.paths"
                echo $$ > "$open/{project}.pid"
                until [ -e "$open/{project}.go" ]; do sleep 0.05; done"#
            );
            let held = self.start(project, json!({"shell": hold}));
            let pid = self.number_in(&format!("open/{project}.pid"));
            let cached = Command::new("find")
                .arg(self.site.path("tmp"))
                .args(["-path", "*/blobs*/*", "-user", user])
                .output();
            let cached = String::from_utf8(cached.unwrap().stdout).unwrap().replace('\n', " ");
            assert_contains(&cached, "/blobs");
            let paths = self.site.read(&format!("open/{project}.paths")).replace('\n', " ");
            let pry = format!(
                r#"for path in {paths} {cached} /proc/{pid}/environ /proc/{pid}/cwd/job.py; do
                  if cat "$path" || : >> "$path"; then exit 1; fi
                done
                if kill -0 {pid} || kill -0 $PPID; then exit 1; fi"#
            );
            for other in ["a", "b", "default"].into_iter().filter(|other| *other != project) {
                let pried = self.start(other, json!({"shell": pry})).ended();
                pried.outputs("t");
                assert!(!pried.log("t").contains("No such"), "{}", pried.log("t"));
            }
            self.site.write(&format!("open/{project}.go"), "");
            held.ended().outputs("t");
        }
    }
}

#[test]
fn a_projects_user_keeps_other_projects_from_its_tasks() {
    let Some(rig) = Rig::for_users() else { return };
    let _worker = rig.worker(&[], &USERS);
    rig.assert_kept_apart();

    let url = format!("sqlite://{}", rig.site.path("open/a.db").display());
    rig.site.client(&rig.gateway, &["secret", "set", "db", &url, "--project", "a"]).exits(0);
    rig.outputs("a", json!({"sql": {"connection": "db", "query": "create table t (x)"}}));
    assert_eq!(fs::metadata(rig.site.path("open/a.db")).unwrap().uid(), 1);
}

#[test]
fn a_worker_that_is_not_root_does_the_same_and_cleans_up_with_the_packaged_capabilities() {
    let Some(rig) = Rig::for_users() else { return };
    let mut worker = rig.service(&USERS);
    rig.assert_kept_apart();

    let call = json!({"function": "job:look", "requirements": ["--no-index"]});
    let found = rig.outputs("a", call)["result"].take();
    assert_eq!(found["uid"], 1);
    rig.start("b", json!({"shell": format!("ls {}", found["prefix"])}))
        .ended()
        .assert_failed("t", "exit code 2");

    let script =
        r#"mkdir -p x/y; chmod 1000 x; echo $PPID > "$open/keeper"; echo $$ > "$open/task"; sleep 300"#;
    let orphaned = rig.start("b", json!({"shell": script, "on_lost": "fail"}));
    let task = rig.number_in("open/task");
    let keeper = Pid::from_raw(rig.number_in("open/keeper") as i32).unwrap();
    kill_process(keeper, Signal::KILL).unwrap();
    wait_until("the task to be killed", || !is_alive(task));
    orphaned.ended();
    worker.terminate().exits(0);
    let left = Vec::from_iter(rig.site.path("tmp").read_dir().unwrap().map(|it| it.unwrap().file_name()));
    assert_eq!(left, ["porpoise-environments-5-for-1"]);
}

#[test]
fn tasks_of_a_service_without_a_task_user_get_none_of_its_capabilities() {
    let Some(rig) = Rig::for_users() else { return };
    let _worker = rig.service(&[]);
    let script = "grep -E '^Cap(Inh|Prm|Eff|Amb):' /proc/$$/status | cut -f2 | uniq";
    assert_eq!(rig.start("a", json!({"shell": script})).ended().log("t"), "0000000000000000\n");
}

#[test]
fn a_choice_of_users_that_keeps_nothing_apart_is_refused() {
    let Some(rig) = Rig::for_users() else { return };
    let refusal = |flags: &[&str]| rig.worker(&[], flags).wait().exits(2).stderr;
    assert_contains(&refusal(&USERS[2..]), "needs --task-user too");
    assert_contains(&refusal(&[&USERS[..], &["--project-user", "a=bin"]].concat()), "two users");
    assert_contains(&refusal(&["--project-user", "a"]), "PROJECT=USER");
}

#[test]
fn projects_of_one_user_share_no_process_or_environment() {
    let rig = Rig::new();
    let _worker = rig.site.worker(&rig.gateway, &["--slots", "1"]);
    let look = |project| {
        rig.outputs(project, json!({"function": "job:look", "requirements": ["--no-index"]}))["result"].take()
    };
    let (first, other, again) = (look("a"), look("b"), look("a"));
    assert_eq!([&first["project"], &other["project"]], ["a", "b"]);
    assert!(first["pid"] != other["pid"] && first["prefix"] != other["prefix"], "{first} {other}");
    assert_eq!(first["prefix"], again["prefix"]);
}
