//! Tasks with an `image`, on the Docker or Podman that PORPOISE_TEST_CONTAINERS names. PORPOISE_TEST_IMAGE is one that it
//! has, with bash and python3.

use std::{env, fs, process::Command};

use porpoise_schema::TaskState;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{Mock, Played, Process, Scene, Site, answer, assert_contains, wait_until};

struct Stage {
    worker: Option<Process>,
    scene: Scene,
    engine: String,
    image: String,
}

impl Stage {
    fn new() -> Option<Self> {
        let (Ok(engine), Ok(image)) = (env::var("PORPOISE_TEST_CONTAINERS"), env::var("PORPOISE_TEST_IMAGE"))
        else {
            eprintln!("NOT RUN: PORPOISE_TEST_CONTAINERS and PORPOISE_TEST_IMAGE are not set");
            return None;
        };
        let site = Site::new();
        let mut stage =
            Self { worker: None, scene: Scene { server: site.gateway(&[]), site }, engine, image };
        stage.start_worker(&[]);
        Some(stage)
    }

    fn start_worker(&mut self, variables: &[(&str, &str)]) {
        let Scene { site, server } = &self.scene;
        let mut command = site.worker_command(&server.url, &["--containers", &self.engine, "--lease", "15s"]);
        let own = env::vars()
            .filter(|(name, _)| ["HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"].contains(&&**name));
        self.worker = Some(Process::spawn(command.envs(own).envs(variables.iter().copied())));
    }

    fn in_image(&self, mut task: Value) -> Value {
        task["image"] = self.image.clone().into();
        task
    }

    fn containers(&self) -> usize {
        let listed = Command::new(&self.engine)
            .args(["ps", "--all", "--quiet", "--filter", "name=porpoise-"])
            .output()
            .unwrap();
        assert!(listed.status.success(), "{listed:?}");
        String::from_utf8_lossy(&listed.stdout).lines().count()
    }

    /// One that SIGTERM does not end.
    fn start_stubborn(&self, mut keys: Value) -> Played {
        keys["shell"] = "trap '' TERM; echo begun; sleep 600".into();
        let run = self.scene.start(json!({"t": self.in_image(keys)}));
        wait_until("the container", || run.log("t").contains("begun"));
        run
    }
}

/// The id and the arguments of each process on the machine.
fn processes() -> Vec<(Pid, String)> {
    let describe = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        Some((pid, String::from_utf8_lossy(&fs::read(entry.path().join("cmdline")).ok()?).into_owned()))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
}

#[test]
fn scripts_and_functions_have_their_files_outputs_artifacts_and_masked_logs() {
    let Some(stage) = Stage::new() else { return };
    let Scene { site, server } = &stage.scene;
    stage.scene.secret("key", "swordfish-42");
    site.write("m.py", "import os, subprocess\ndef f(n):\n    print('called'); subprocess.run(['echo', 'child'])\n    return [n + 1, open('made').read(), os.environ['KEY'] == 'swordfish-42']\n");
    let script = r#"echo "one $KEY"; echo two >&2; printf '%s' "$LINES_" > made; echo "n=$PORPOISE_ATTEMPT" >> "$PORPOISE_OUTPUT"
        [ -e /.dockerenv ] || [ -e /run/.containerenv ]; [ ! -e /run/docker.sock ]; [ ! -e "$OUTSIDE" ]; echo "$DOCKER_HOST""#;
    let env = json!({"KEY": "${{ secrets.key }}", "LINES_": "é 'a'\nb=c\n", "DOCKER_HOST": "unix:///nowhere", "OUTSIDE": site.path("m.py")});
    let workflow = json!({"name": "w", "files": ["m.py"], "defaults": {"image": stage.image, "env": env}, "tasks": {
        "shell": {"shell": script, "artifacts": ["made"]},
        "python": {"python": "import m, sys; print(m.f.__name__); sys.exit(3)"},
        "call": {"function": {"call": "m:f", "args": {"n": 1}}, "needs": ["shell"], "inputs": ["shell"]},
        "raises": {"function": {"call": "m:f", "args": {"n": "a"}}},
    }});
    site.write("w.json", workflow.to_string());
    site.client(server, &["apply", "w.json"]).exits(0);
    let run = Played { id: server.api().start("w", json!({})).id, api: server.api() }.ended();
    assert_eq!(
        (run.outputs("shell"), run.log("shell")),
        (json!({"n": "1"}), "one ***\ntwo\nunix:///nowhere\n".into())
    );
    assert_eq!(
        (run.outputs("call"), run.log("call")),
        (json!({"result": [2, "é 'a'\nb=c\n", true]}), "called\nchild\n".into())
    );
    assert_eq!((run.task("python").exit_code, run.log("python")), (Some(3), "f\n".into()));
    run.assert_failed("raises", "TypeError");
    assert_eq!(stage.containers(), 0);
}

#[test]
fn a_container_is_held_to_its_resources() {
    let Some(stage) = Stage::new() else { return };
    let taking = |megabytes: u32| {
        let script = format!(
            "import time; held = b'x' * {megabytes}000000; time.sleep(3); print(open('/sys/fs/cgroup/cpu.max').read())"
        );
        stage.in_image(json!({"python": script, "resources": {"memory": "64MB", "cpu": 0.5}}))
    };
    let run = stage.scene.play(json!({"hog": taking(1000), "modest": taking(30)}));
    run.assert_failed("hog", "out of memory");
    assert_contains(&run.log("modest"), "50000 100000");
    assert!((30_000_000..64_000_000).contains(&run.task("modest").usage.unwrap().peak_memory));
}

#[test]
fn no_container_outlives_a_cancel_a_timeout_or_its_worker() {
    let Some(mut stage) = Stage::new() else { return };
    stage.scene.secret("key", "swordfish-42");
    let run =
        stage.start_stubborn(json!({"env": {"ONE": "${{ secrets.key }}", "TWO": "a\n${{ secrets.key }}"}}));
    assert!(processes().iter().all(|(_, arguments)| !arguments.contains("swordfish")));
    assert_eq!(stage.containers(), 1);
    run.api.cancel(&run.id);
    assert_eq!((run.ended().task("t").state, stage.containers()), (TaskState::Cancelled, 0));
    stage.start_stubborn(json!({"timeout": "30s"})).ended().assert_failed("t", "timed out");
    assert_eq!(stage.containers(), 0);

    for dying in [&[][..], &["--keep-tasks"], &["--keep-tasks", "--sweep-tasks"]] {
        let run = stage.start_stubborn(json!({"on_lost": "fail"}));
        let worker = stage.worker.as_ref().unwrap().pid();
        let is_its_child = |pid: &Pid| {
            fs::read_to_string(format!("/proc/{pid}/status"))
                .is_ok_and(|it| it.contains(&format!("PPid:\t{worker}\n")))
        };
        let helpers = processes()
            .into_iter()
            .filter(|(pid, arguments)| is_its_child(pid) && dying.iter().any(|it| arguments.contains(it)));
        let all = Vec::from_iter(helpers.map(|(pid, _)| pid).chain([worker]));
        for signal in [Signal::STOP, Signal::KILL] {
            all.iter().for_each(|&pid| kill_process(pid, signal).unwrap());
        }
        if dying.len() == 2 {
            assert_eq!(stage.containers(), 1, "only the next worker can remove it");
            stage.start_worker(&[]);
        }
        wait_until("the container's end", || stage.containers() == 0);
        run.ended().assert_failed("t", "on_lost is fail");
        if dying.len() < 2 {
            stage.start_worker(&[]);
        }
    }
}

#[test]
fn a_missing_image_program_or_engine_is_named() {
    let Some(mut stage) = Stage::new() else { return };
    let registry = Mock::new(|_, connection| answer(connection, "404 Not Found", "{}"));
    let absent = format!("{}/absent:1", registry.url.trim_start_matches("http://"));
    let run = stage.scene.play(json!({
        "image": {"shell": "true", "image": absent},
        "program": stage.in_image(json!({"function": "m:f", "interpreter": ["python2.1"]})),
    }));
    run.assert_failed("image", &format!("cannot start a container of the image {absent}: Error"));
    run.assert_failed("program", "has no `python2.1`");

    stage.worker.take().unwrap().terminate();
    let socket =
        format!("unix://{}", stage.scene.site.path("tmp/none.sock").display().to_string().replace(' ', "_"));
    stage.start_worker(&[("DOCKER_HOST", &socket), ("CONTAINER_HOST", &socket)]);
    stage
        .scene
        .play(json!({"t": stage.in_image(json!({"shell": "true"}))}))
        .assert_failed("t", "cannot be reached");
}
