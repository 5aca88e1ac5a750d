//! `requirements`, with the real uv and pip, and an index on loopback.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use porpoise_schema::TaskState;
use porpoise_schema::api::Run;
use serde_json::{Value, json};

use super::{scripts::not_run, unfit::can_mount};
use crate::harness::{
    Gateway, Mock, Played, Process, Site, answer, assert_contains, is_alive, wait_for, wait_until,
};

const PASSWORD: &str = "correct-horse";
/// `me:correct-horse`
const AUTHORIZATION: &str = "Basic bWU6Y29ycmVjdC1ob3JzZQ==";

/// A build backend, and with `wheel` what makes the index's packages. It shows the settings that it has, notes its
/// process in the site's `builds`, and waits for as long as `hold` is there.
const BACKEND: &str = r#"
import os, time, zipfile

def wheel(folder, name, source):
    file, info = f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info/"
    with zipfile.ZipFile(os.path.join(folder, file), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{name}.py", source)
        archive.writestr(info + "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(info + "RECORD", "")
    return file

def build_wheel(folder, config_settings=None, metadata_directory=None):
    with open("SITE/builds", "a") as builds:
        print(os.getpid(), file=builds)
    while os.path.exists("SITE/hold"):
        time.sleep(0.02)
    if os.path.exists("SITE/break"):
        raise SystemExit(f"broken on purpose, with {[value for value in os.environ.values() if '@' in value]}")
    return wheel(folder, "own", open("own.py").read() + f"\nBUILDER = {os.getuid()}")
"#;

const JOB: &str = r#"
import importlib, os, shutil, sys

def look(module):
    found = importlib.import_module(module)
    return {
        "value": found.VALUE,
        "builder": getattr(found, "BUILDER", None),
        "prefix": sys.prefix,
        "is_compiled": os.path.exists(found.__cached__),
        "is_active": os.environ["VIRTUAL_ENV"] == sys.prefix and shutil.which("python3").startswith(sys.prefix),
        "settings": [name for name in os.environ if name.startswith(("PIP_", "UV_", "NETRC"))],
    }
"#;

#[derive(Clone, Copy, PartialEq)]
enum Installer {
    Uv,
    Pip,
}

fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|it| it.is_file())
}

fn python(site: &Site, code: &str) -> String {
    let output = Command::new("python3").args(["-Bc", code]).current_dir(site.path("own")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// A gateway, an index with the package `tiny` that only the worker's pip.conf names, and the project `own`.
struct Rig {
    gateway: Gateway,
    index: Mock,
    site: Site,
}

impl Rig {
    /// With the quicker installer, if it is there.
    fn new() -> Self {
        Self::with(if find("uv").is_some() { Installer::Uv } else { Installer::Pip })
    }

    fn with(installer: Installer) -> Self {
        let site = Site::embedded();
        site.write("job.py", JOB);
        site.write("own/own.py", "VALUE = 'first'");
        site.write("own/backend.py", BACKEND.replace("SITE/", site.path("").to_str().unwrap()));
        let system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']";
        site.write("own/pyproject.toml", system);
        let made = "import backend, sys; backend.wheel('..', 'tiny', 'VALUE = 1'); print(sys.executable)";
        fs::create_dir(site.path("bin")).unwrap();
        symlink(python(&site, made), site.path("bin/python3")).unwrap();
        symlink("/bin/sh", site.path("bin/sh")).unwrap();
        if installer == Installer::Uv {
            symlink(find("uv").unwrap(), site.path("bin/uv")).unwrap();
        }
        let wheel = fs::read(site.path("tiny-1.0-py3-none-any.whl")).unwrap();
        let index = Mock::new(move |path, connection| match path {
            "/simple/tiny/" => answer(
                connection,
                "200 OK\r\ncontent-type: text/html",
                r#"<a href="tiny-1.0-py3-none-any.whl">tiny</a>"#,
            ),
            "/simple/tiny/tiny-1.0-py3-none-any.whl" => answer(connection, "200 OK", &wheel),
            _ => answer(connection, "404 Not Found", ""),
        });
        let url = index.url.replace("://", &format!("://me:{PASSWORD}@"));
        site.write("home/.config/pip/pip.conf", format!("[global]\r\nindex-url = {url}/simple\r\n"));
        Self { gateway: site.gateway(&[]), index, site }
    }

    fn worker_command(&self, flags: &[&str]) -> Command {
        let mut command = self.site.worker_command(&self.gateway.url, flags);
        command.env("PATH", self.site.path("bin")).env("PIP_RETRIES", "0");
        command
    }

    fn worker(&self, flags: &[&str]) -> Process {
        Process::spawn(&mut self.worker_command(flags))
    }

    fn write(&self, tasks: Value) {
        let files = ["job.py", "own", "deps"].into_iter().filter(|it| self.site.path(it).exists());
        self.site.write(
            "w.json",
            json!({ "name": "w", "files": Vec::from_iter(files), "tasks": tasks }).to_string(),
        );
    }

    fn start(&self, tasks: Value) -> Played {
        self.write(tasks);
        self.site.client(&self.gateway, &["apply", "w.json"]).exits(0);
        let api = self.gateway.api();
        Played { id: api.start("w", json!({})).id, api }
    }

    /// Runs one task, named `a`.
    fn play(&self, task: Value) -> Played {
        self.start(json!({ "a": task })).ended()
    }

    fn builders(&self) -> Vec<u32> {
        self.site.read("builds").lines().map(|pid| pid.parse().unwrap()).collect()
    }

    /// Starts a task that needs `own`, and gives the process that is held in building that.
    fn hold_a_build(&self) -> (Played, u32) {
        self.site.write("hold", "");
        let before = self.builders().len();
        let run = self.start(json!({ "a": looking("own", json!(["./own"])) }));
        (run, wait_for("the build", || self.builders().get(before).copied()))
    }

    fn release(&self) {
        fs::remove_file(self.site.path("hold")).unwrap();
    }

    fn environments(&self) -> usize {
        let cache = format!("tmp/porpoise-environments-{}", rustix::process::geteuid().as_raw());
        self.site.path(&cache).read_dir().unwrap().count()
    }
}

fn looking(module: &str, requirements: Value) -> Value {
    json!({ "function": { "call": "job:look", "args": { "module": module } }, "requirements": requirements })
}

fn result(run: &Played, task: &str) -> Value {
    run.outputs(task)["result"].take()
}

fn wait_for_log(run: &Played, part: &str) {
    run.api.wait_for_task(&run.id, "a", TaskState::Running);
    wait_until(part, || run.log("a").contains(part));
}

fn installs_once_from_the_workers_index(rig: &Rig, installer: &str) {
    let _worker = rig.worker(&[]);
    rig.site.write("deps/base.txt", "tiny==1.0\n");
    rig.site.write("requirements.txt", "\u{feff}# all\r\n-r deps/base.txt\r\n-e ./own\r\n");
    let mut calls = looking("tiny", "requirements.txt".into());
    calls["for_each"] = json!([1, 2, 3, 4, 5, 6]);
    let script = json!({ "python": "import own; print(own.VALUE)", "requirements": "requirements.txt" });
    let run = rig.start(json!({ "calls": calls, "script": script })).ended();

    let seen = result(&run, "calls[0]");
    assert_eq!((&seen["value"], &seen["settings"]), (&json!(1), &json!([])));
    assert_eq!((&seen["is_compiled"], &seen["is_active"]), (&json!(true), &json!(true)));
    assert_eq!(result(&run, "calls[5]"), seen);
    let log = run.log("script");
    assert!(
        log.starts_with("[porpoise: installing the requirements") && log.ends_with("s]\nfirst\n"),
        "{log}"
    );
    assert_contains(&log, &format!(" with {installer}]"));
    let asked = rig.index.requests("GET /simple/tiny/ ");
    assert!(asked.len() == 1 && asked[0].contains(AUTHORIZATION), "{asked:?}");
    assert_eq!(rig.environments(), 1);
}

fn shows_a_failure_without_the_password(rig: &Rig, words: &str) {
    let _worker = rig.worker(&[]);
    rig.site.write("break", "");
    let tasks = json!({ "a": looking("own", json!(["./own"])), "b": looking("tiny", json!(["absent"])) });
    let run = rig.start(tasks).ended();
    run.assert_failed("a", "cannot install the requirements: ");
    assert_contains(&run.log("a"), "broken on purpose");
    assert_contains(&run.log("a"), "me:***@");
    run.assert_failed("b", words);
    assert_contains(&run.log("b"), words);
    assert!(["a", "b"].iter().all(|task| !run.log(task).contains(PASSWORD)));
    assert_eq!(rig.environments(), 0);
}

fn with_uv() -> Option<Rig> {
    find("uv").map(|_| Rig::with(Installer::Uv)).or_else(|| {
        not_run("requirements with uv, which is not installed");
        None
    })
}

#[test]
fn uv_installs_once_from_the_index_that_pip_is_set_to() {
    with_uv().inspect(|rig| installs_once_from_the_workers_index(rig, "uv"));
}

#[test]
fn pip_installs_once_from_the_workers_index() {
    installs_once_from_the_workers_index(&Rig::with(Installer::Pip), "pip");
}

#[test]
fn a_failure_shows_the_words_of_uv() {
    with_uv().inspect(|rig| shows_a_failure_without_the_password(rig, "absent was not found"));
}

#[test]
fn a_failure_shows_the_words_of_pip() {
    shows_a_failure_without_the_password(
        &Rig::with(Installer::Pip),
        "No matching distribution found for absent",
    );
}

#[test]
fn the_index_is_uvs_own_or_that_of_the_requirements_and_never_one_that_nobody_named() {
    let Some(rig) = with_uv() else { return };
    let _worker = rig.worker(&[]);
    let url = &rig.index.url;
    let fails_at = |lines: Value, path: &str| {
        rig.play(looking("tiny", lines)).assert_failed("a", "tiny");
        assert_eq!(rig.index.requests(&format!("GET /{path}/tiny/")).len(), 1, "{path}");
    };
    rig.site.write("home/.config/uv/uv.toml", format!("[[index]]\nurl = '{url}/uv'\ndefault = true"));
    fails_at(json!(["tiny"]), "uv");
    fails_at(json!([format!("--index-url {url}/listed"), "tiny"]), "listed");

    fs::remove_file(rig.site.path("bin/uv")).unwrap();
    let _only_uv = {
        let mut command = rig.worker_command(&["--group", "g"]);
        Process::spawn(command.env("PIP_CONFIG_FILE", "/dev/null"))
    };
    let mut task = looking("tiny", json!(["tiny"]));
    task["group"] = "g".into();
    rig.play(task).assert_failed("a", "set only for uv");
}

#[test]
fn a_failure_is_not_kept_and_a_change_to_a_named_file_is_built_anew() {
    let rig = Rig::new();
    let _worker = rig.worker(&[]);
    let play = || rig.play(looking("own", json!(["./own"])));
    let broken = rig.site.write("break", "");
    play().assert_failed("a", "cannot install");
    fs::remove_file(broken).unwrap();
    let first = result(&play(), "a");

    rig.site.write("job.py", format!("{JOB}# another version"));
    let again = play();
    assert_eq!((result(&again, "a"), again.log("a")), (first, String::new()));
    rig.site.write("own/own.py", "VALUE = 'second'");
    assert_eq!(result(&play(), "a")["value"], "second");

    rig.play(looking("own", json!(["-r absent.txt"]))).assert_failed("a", "absent.txt is not a file among");
    rig.play(looking("own", json!(["./absent"]))).assert_failed("a", "./absent is not among");
    let script = json!({ "python": "pass", "requirements": ["tiny"], "interpreter": ["sh"] });
    rig.play(script).assert_failed("a", "must name a Python");
}

#[test]
fn a_build_goes_on_for_as_long_as_an_attempt_waits_for_it() {
    let rig = Rig::new();
    let _worker = rig.worker(&[]);
    let (alone, builder) = rig.hold_a_build();
    alone.api.cancel(&alone.id);
    wait_until("the build to be stopped and removed", || !is_alive(builder) && rig.environments() == 0);
    assert_contains(&alone.ended().log("a"), "installing the requirements");

    let (first, builder) = rig.hold_a_build();
    let second = rig.start(json!({ "a": looking("own", json!(["./own"])) }));
    wait_for_log(&second, "installing the requirements");
    first.api.cancel(&first.id);
    assert_eq!(first.ended().task("a").state, TaskState::Cancelled);
    assert!(is_alive(builder));
    rig.release();
    assert_eq!(result(&second.ended(), "a")["value"], "first");
}

#[test]
fn a_worker_waits_for_the_build_of_another_and_takes_over_if_that_is_killed() {
    let rig = Rig::new();
    let mut killed = rig.worker(&[]);
    let (_, builder) = rig.hold_a_build();
    let _other = rig.worker(&["--exclusive", "--group", "g"]);
    let mut task = looking("own", json!(["./own"]));
    task["group"] = "g".into();
    let run = rig.start(json!({ "a": task }));
    wait_for_log(&run, "waiting for another worker");
    killed.kill();
    wait_until("the build to die with its worker", || !is_alive(builder));
    rig.release();
    assert_eq!(result(&run.ended(), "a")["value"], "first");
    assert_eq!(rig.environments(), 1);
}

#[test]
fn an_environment_outlasts_its_worker_and_is_built_again_if_it_is_deleted() {
    let rig = Rig::new();
    let task = || looking("tiny", json!(["tiny"]));
    let builds = || rig.index.requests("GET /simple/tiny/ ").len();
    rig.write(json!({ "a": task() }));
    for _ in 0..2 {
        let mut command = rig.site.command(&["run", "w.json", "--json"]);
        Process::spawn(command.env("PATH", rig.site.path("bin"))).wait().exits(0).json::<Run>();
    }
    let _worker = rig.worker(&[]);
    let prefix = result(&rig.play(task()), "a")["prefix"].take();
    assert_eq!(builds(), 1);

    fs::remove_dir_all(prefix.as_str().unwrap()).unwrap();
    assert_ne!(result(&rig.play(task()), "a")["prefix"], prefix);
    assert_eq!(builds(), 2);
}

#[test]
fn a_build_runs_as_the_task_user_with_settings_that_only_the_worker_can_read() {
    if !rustix::process::geteuid().is_root() || !Path::new("/usr/bin/python3").exists() {
        return not_run("requirements with --task-user, which needs root and /usr/bin/python3");
    }
    let rig = Rig::with(Installer::Pip);
    fs::remove_file(rig.site.path("bin/python3")).unwrap();
    symlink("/usr/bin/python3", rig.site.path("bin/python3")).unwrap();
    rig.site.write("builds", "");
    for (path, mode) in [("", 0o711), ("tmp", 0o711), ("bin", 0o755), ("home", 0o700), ("builds", 0o666)] {
        fs::set_permissions(rig.site.path(path), Permissions::from_mode(mode)).unwrap();
    }
    let _worker = rig.worker(&["--task-user", "65534"]);
    assert_eq!(result(&rig.play(looking("own", json!(["tiny", "./own"]))), "a")["builder"], 65534);
}

#[test]
fn an_environment_that_does_not_fit_uses_no_retry() {
    if !can_mount() {
        return;
    }
    let rig = Rig::new();
    python(&rig.site, "import backend; backend.wheel('.', 'large', '#' * 9_000_000)");
    let small_disk = r#"mkdir disk && mount -t tmpfs -o size=2m none disk && PATH=$PWD/bin exec "$@""#;
    let flags = ["worker", "--url", &rig.gateway.url, "--work-dir", "disk"];
    let mut command = rig.site.command_under(&["unshare", "-rm", "sh", "-c", small_disk, "sh"], &flags);
    let _small = Process::spawn(command.env("PORPOISE_TOKEN", &rig.site.worker_token));
    let run = rig.start(
        json!({ "a": { "python": "import large", "requirements": ["own/large-1.0-py3-none-any.whl"] } }),
    );
    wait_until("a second attempt", || {
        let task = run.task("a");
        assert_ne!(task.state, TaskState::Failed, "{task:?}\n{}", run.log("a"));
        task.attempt > 1
    });
    let _large = rig.worker(&[]);
    assert_eq!(run.ended().outputs("a"), json!({}));
}
