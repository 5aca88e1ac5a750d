//! Tasks with `resources`, on a worker that watches memory and on one with a control group of its own.

use std::path::PathBuf;
use std::{fs, process};

use porpoise_schema::{TaskState, api::Task};
use serde_json::{Value, json};

use crate::harness::{Process, Scene, Site, assert_contains, wait_for};

const MB: u64 = 1_000_000;

/// Writes every page of so many megabytes.
fn taking(megabytes: u64) -> String {
    format!("held = b'x' * {}", megabytes * MB)
}

fn scene(wrapper: &[&str], flags: &[&str]) -> (Scene, Process) {
    let site = Site::new();
    let server = site.gateway(&[]);
    let plain = site.worker_command(&server.url, flags);
    let args = Vec::from_iter(plain.get_args().map(|it| it.to_str().unwrap()));
    let mut command = site.command_under(wrapper, &args);
    let worker =
        Process::spawn(command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?)))));
    (Scene { site, server }, worker)
}

fn stops_only_what_passes_its_memory(scene: &Scene) -> Vec<Task> {
    let limited = |script: String| json!({"python": script, "resources": {"memory": "64MB"}});
    let forks = "import os, time\nif all(os.fork() for _ in range(4)): [os.wait() for _ in range(4)]\nelse: time.sleep(1)";
    let in_a_child =
        format!("python3 -c \"{}; import time; time.sleep(600)\" || true\nsleep 600", taking(1000));
    let run = scene.play(json!({
        "hog": limited(format!("{}\nimport time; time.sleep(600)", taking(1000))),
        "hidden": {"shell": in_a_child, "resources": {"memory": "64MB"}},
        "modest": limited(format!("{}\n{forks}", taking(30))),
        "unlimited": {"python": format!("{}\nimport time; time.sleep(1)", taking(200))},
    }));
    for task in ["hog", "hidden"] {
        run.assert_failed(task, "out of memory: it needed more than the 64 MB in its `resources`");
    }
    assert_eq!(["modest", "unlimited"].map(|it| run.task(it).state), [TaskState::Succeeded; 2]);
    assert!((30 * MB..64 * MB).contains(&run.task("modest").usage.unwrap().peak_memory));
    run.api.tasks(&run.id)
}

#[test]
fn a_worker_without_a_control_group_watches_memory_and_says_so() {
    let (scene, worker) = scene(&["env"], &[]);
    let tasks = stops_only_what_passes_its_memory(&scene);
    assert!(tasks.iter().filter_map(|it| it.reason.as_ref()).any(|it| it.ends_with("by watching it")));
    assert_contains(&worker.stderr(), "have their memory watched, and not enforced");
    assert_contains(&scene.site.client(&scene.server, &["workers"]).stdout, "watched");
}

/// Groups of version 1 beneath the test's own.
struct OwnGroups(Vec<PathBuf>);

impl OwnGroups {
    fn new() -> Option<Self> {
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let mut groups = Self(Vec::new());
        for controller in ["memory", "cpu"] {
            let mut lines = own.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
            let (_, path) = lines.find(|(names, _)| names.split(',').any(|it| it == controller))?;
            let group = format!("/sys/fs/cgroup/{controller}{path}/porpoise-test-{}", process::id());
            fs::create_dir(&group).ok()?;
            groups.0.push(group.into());
        }
        Some(groups)
    }
}

impl Drop for OwnGroups {
    fn drop(&mut self) {
        self.0.iter().for_each(|group| drop(fs::remove_dir(group)));
    }
}

#[test]
fn a_worker_with_a_control_group_of_its_own_enforces_memory_and_processors() {
    let Some(groups) = OwnGroups::new() else {
        return eprintln!("NOT RUN: a control group of version 1 cannot be made here");
    };
    let enter =
        String::from_iter(groups.0.iter().map(|it| format!("echo $$ > '{}/cgroup.procs'; ", it.display())));
    let (scene, mut worker) = scene(&["sh", "-c", &format!("{enter}exec \"$0\" \"$@\"")], &[]);
    assert!(scene.server.api().wait_for_workers(1)[0].enforces_resources);
    let tasks = stops_only_what_passes_its_memory(&scene);
    assert!(tasks.iter().all(|it| it.name != "hog" || it.usage.unwrap().peak_memory < 100 * MB));

    let quota =
        "cat /sys/fs/cgroup/cpu$(grep -E '[:,]cpu[:,]' /proc/self/cgroup | cut -d: -f3)/cpu.cfs_quota_us";
    let run = scene.play(json!({"t": {"shell": quota, "resources": {"cpu": 0.25}}}));
    assert_eq!(run.log("t"), "25000\n");
    worker.terminate();
    assert!(groups.0.iter().flat_map(|it| fs::read_dir(it).unwrap()).all(|it| it.unwrap().path().is_file()));
}

#[test]
fn gpus_are_named_to_one_task_at_a_time() {
    let (scene, _worker) = scene(&["env"], &["--gpus", "3,5"]);
    let held = scene.site.path("held");
    fs::create_dir(&held).unwrap();
    let script = r#"mkdir "$HELD/$CUDA_VISIBLE_DEVICES"; sleep 0.3; rmdir "$HELD/$CUDA_VISIBLE_DEVICES""#;
    let show = r#"echo "[${CUDA_VISIBLE_DEVICES-unset}]""#;
    let run = scene.play(json!({
        "each": {"shell": script, "env": {"HELD": held}, "resources": {"gpu": 1}, "for_each": "range(6)"},
        "both": {"shell": show, "resources": {"gpu": 2}},
        "none": {"shell": show, "resources": {"cpu": 0.5}},
        "silent": {"shell": show},
    }));
    assert_eq!(run.task("each").state, TaskState::Succeeded);
    assert!(["[3,5]\n", "[5,3]\n"].contains(&&*run.log("both")));
    assert_eq!([run.log("none"), run.log("silent")], ["[]\n", "[unset]\n"]);
}

#[test]
fn each_attempt_shows_what_it_alone_has_used() {
    let site = Site::new();
    let burn = "import time\nend = time.process_time() + 0.3\nwhile time.process_time() < end: pass";
    site.write(
        "m.py",
        format!(
            "def heavy():\n    exec({:?})\ndef light():\n    import time; time.sleep(0.05)\n",
            format!("{}\n{burn}", taking(150))
        ),
    );
    let workflow = json!({"name": "w", "files": ["m.py"], "tasks": {
        "script": {"python": format!("{}\n{burn}", taking(150))},
        "after": {"shell": "true", "needs": ["script"]},
        "heavy": {"function": "m:heavy", "needs": ["after"]},
        "light": {"function": "m:light", "needs": ["heavy"]},
        "nothing": {"noop": {}},
    }});
    site.write("w.json", workflow.to_string());
    let run: Value = site.cli(&["run", "w.json", "--json"]).exits(0).json();
    for task in run["tasks"].as_array().unwrap() {
        let [cpu, memory] = ["cpu_us", "peak_memory"].map(|it| task["usage"][it].as_u64().unwrap_or(0));
        let is_right = match task["name"].as_str().unwrap() {
            "script" | "heavy" => cpu >= 300_000 && (150 * MB..250 * MB).contains(&memory),
            "after" | "light" => (1..200_000).contains(&cpu) && (1..100 * MB).contains(&memory),
            _ => task["usage"].is_null(),
        };
        assert!(is_right, "{task}");
    }
}

#[test]
fn what_no_worker_can_run_names_its_cause() {
    let (scene, _worker) = scene(&["env"], &["--memory", "1GB"]);
    scene.server.api().wait_for_workers(1);
    let tasks = json!({"large": {"shell": "true", "resources": {"memory": "100000GB"}}, "boxed": {"shell": "true", "image": "a"}});
    let run = scene.start(tasks.clone());
    let reason = |task| {
        wait_for("a queued task", || Some(run.task(task)).filter(|it| it.state == TaskState::Queued)?.reason)
    };
    assert_contains(&reason("large"), "more than any worker in group default has");
    assert_contains(&reason("boxed"), "runs tasks with an `image`: none has `--containers docker`");

    scene.site.write("w.json", json!({"name": "w", "tasks": tasks}).to_string());
    let alone = scene.site.cli(&["run", "w.json", "--memory", "1GB"]).exits(1).stdout;
    assert_contains(&alone, "it asks for 100000 GB of memory, and its worker has 1 GB of memory");
    assert_contains(&alone, "containers are not switched on");
    let graph = json!({"tasks": {"t": {"shell": "true", "resources": {"memory": "2GB"}}}});
    let planned =
        json!({"name": "w", "tasks": {"g": {"workflow": {"definition": format!("${{{{ {graph:#} }}}}")}}}});
    scene.site.write("w.json", planned.to_string());
    assert_contains(
        &scene.site.cli(&["run", "w.json", "--memory", "1GB"]).exits(1).stdout,
        "its worker has 1 GB",
    );
    let mut without = scene.site.worker_command(&scene.server.url, &["--containers", "podman"]);
    assert_contains(
        &Process::spawn(without.env("PATH", "/nowhere")).wait().exits(2).stderr,
        "needs `podman` on the PATH",
    );
}
