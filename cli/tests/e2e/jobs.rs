//! Cluster jobs through launchers that record their arguments. The real engines are in `tests/engines`.

mod ends;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use porpoise_schema::TaskState;
use serde_json::{Value, json};

use crate::harness::{Process, Scene, Site, assert_contains, wait_for, wait_until};

const FLINK_ID: &str = "00112233445566778899aabbccddeeff";

/// Each call adds a line to `calls`, with `|` after each argument. The file `state` is the one job's.
const LAUNCHER: &str = r#"#!/bin/bash
cd "$(dirname "$0")/.."
name=$(basename "$0")
(printf '%s|' "$name" "$@"; echo) >> calls
[ ! -e "$name.answer" ] || [[ "$*" != *-status* && "$*" != *-kill* && $1 != list ]] || { . "./$name.answer"; exit; }
case "$name $1 $2" in
  "yarn application -kill" | "mapred job -kill" | "flink cancel "*) echo KILLED > state ;;
  "yarn application -status" | "mapred job -status" | "flink list "*)
    if [ -e down ]; then echo "Connection refused"; exit 1; fi
    printf 'Final-State : %s\nJob state: %s\n' "$(cat state)" "$(cat state)"
    echo "01.01.2030 00:00:00 : 00112233445566778899aabbccddeeff : job ($(cat state))" ;;
  *) eval "$ACT" ;;
esac
"#;

struct Cluster {
    worker: Option<Process>,
    scene: Scene,
}

impl Cluster {
    fn new() -> Self {
        let site = Site::new();
        for name in ["spark-submit", "spark-sql", "flink", "sql-client.sh", "hadoop", "yarn", "mapred"] {
            fs::set_permissions(site.write(&format!("bin/{name}"), LAUNCHER), Permissions::from_mode(0o755))
                .unwrap();
        }
        let mut cluster = Self { worker: None, scene: Scene { server: site.gateway(&[]), site } };
        cluster.replace_worker();
        cluster
    }

    /// The one before it is killed.
    fn replace_worker(&mut self) {
        let Scene { site, server } = &self.scene;
        let mut command = site.worker_command(&server.url, &["--lease", "3s", "--drain-grace", "0"]);
        self.worker = None;
        self.worker = Some(Process::spawn(
            command.envs(["SPARK_HOME", "FLINK_HOME", "HADOOP_HOME"].map(|name| (name, site.path("")))),
        ));
    }

    /// Takes the calls that have been made.
    fn calls(&self) -> Vec<String> {
        let calls = self.scene.site.read("calls");
        self.scene.site.write("calls", "");
        calls.lines().map(Into::into).collect()
    }
}

fn task(kind: &str, body: Value, act: &str) -> Value {
    json!({"t": {kind: body, "env": {"ACT": act}}})
}

#[test]
fn a_launcher_gets_exactly_its_arguments_in_order() {
    let cluster = Cluster::new();
    let common = json!({"app": "my app.jar", "class": "a.Main", "args": ["two words", "", "$HOME; *", "${{ 1 + 1 }}"], "conf": {"k": "a b=c"}, "name": "the job", "queue": "q"});
    let with = |more: Value| {
        Value::from_iter([common.clone(), more].into_iter().flat_map(|it| it.as_object().unwrap().clone()))
    };
    let args = "two words||$HOME; *|2|";
    let spark = |mode: &str| {
        let body = with(
            json!({"master": "yarn", "deploy_mode": mode, "executor_memory": "2g", "options": ["--verbose"]}),
        );
        (
            "spark",
            body,
            format!(
                "spark-submit|--master|yarn|--deploy-mode|{mode}|--name|the job|--queue|q|--executor-memory|2g|--class|a.Main|--conf|k=a b=c|--verbose|my app.jar|{args}"
            ),
        )
    };
    let flink = "-Dpipeline.name=the job|-Dyarn.application.queue=q|-Dk=a b=c|--class|a.Main|my app.jar";
    for (kind, body, expected) in [
        spark("client"),
        spark("cluster"),
        (
            "flink",
            with(json!({"master": "jm:8082"})),
            format!("flink|run|-Dexecution.target=remote|-Drest.address=jm|-Drest.port=8082|{flink}|{args}"),
        ),
        (
            "flink",
            with(json!({"deploy_mode": "yarn-application"})),
            format!("flink|run|-Dexecution.target=yarn-application|{flink}|{args}"),
        ),
        (
            "flink",
            json!({"app": "job.py", "parallelism": 4}),
            "flink|run|-Dparallelism.default=4|--python|job.py|".into(),
        ),
        (
            "mr",
            with(json!({"libjars": "a b.jar"})),
            format!(
                "hadoop|jar|my app.jar|a.Main|-Dmapreduce.job.name=the job|-Dmapreduce.job.queuename=q|-Dk=a b=c|-libjars|a b.jar|{args}"
            ),
        ),
    ] {
        cluster.scene.play(task(kind, body, ""));
        assert_eq!(cluster.calls(), [expected]);
    }
    for kind in ["spark", "flink"] {
        let run =
            cluster.scene.play(task(kind, json!({"sql": "select '${{ 1 + 1 }}'"}), r#"echo "$1"; cat "$2""#));
        assert!(run.log("t").ends_with("-f\nselect '2'\n;\n"), "{}", run.log("t"));
    }
}

#[test]
fn the_jobs_own_final_state_decides() {
    let cluster = Cluster::new();
    let submitted = "echo Submitted application application_1_0007";
    let play = |mode: &str, state: &str, code: u8| {
        let act = format!("{submitted}; echo {state} > state; exit {code}");
        cluster.scene.play(task("spark", json!({"app": "a.py", "deploy_mode": mode}), &act))
    };
    play("cluster", "KILLED", 0).assert_failed("t", "application_1_0007 ended as KILLED");
    play("client", "SUCCEEDED", 3).assert_failed("t", "exit code is 3");
    assert_eq!(play("cluster", "SUCCEEDED", 1).outputs("t"), json!({"job_id": "application_1_0007"}));
    cluster
        .scene
        .play(task("flink", json!({"sql": "x"}), "echo '[ERROR] Could not execute'"))
        .assert_failed("t", "could not execute");

    let run = cluster.scene.start(task("spark", json!({"app": "a.py"}), &format!("{submitted}; touch down")));
    wait_until("two questions without an answer", || run.log("t").matches("is unknown").count() >= 2);
    assert_eq!(run.task("t").state, TaskState::Running);
    fs::remove_file(cluster.scene.site.path("down")).unwrap();
    run.ended().outputs("t");
}

#[test]
fn a_job_is_killed_by_its_id_on_a_cancel_a_timeout_and_before_it_is_submitted_again() {
    let mut cluster = Cluster::new();
    let flink = format!("Job has been submitted with JobID {FLINK_ID}");
    for (kind, said, id, kill) in [
        (
            "spark",
            "Submitted application application_1_0007",
            "application_1_0007",
            "yarn|application|-kill|",
        ),
        ("flink", &flink, FLINK_ID, "flink|cancel|"),
        ("mr", "Running job: job_1_0007", "job_1_0007", "mapred|job|-kill|"),
    ] {
        let mut tasks = task(
            kind,
            json!({"app": "a.jar"}),
            &format!("cat state; echo RUNNING > state; echo {said}; sleep 600"),
        );
        cluster.scene.site.write("state", "NEW\n");
        let run = cluster.scene.start(tasks.clone());
        assert_eq!(wait_for("the job's id", || run.task("t").job_id), id);

        cluster.replace_worker();
        wait_until("a later attempt's job", || run.task("t").attempt >= 2 && run.log("t").contains(said));
        assert_contains(&run.log("t"), &format!("KILLED\n{said}"));
        cluster.calls();
        run.api.cancel(&run.id);
        assert_eq!(run.ended().task("t").state, TaskState::Cancelled);
        assert_eq!(cluster.calls()[0], format!("{kill}{id}|"));

        tasks["t"]["timeout"] = json!("3s");
        cluster.scene.play(tasks).assert_failed("t", "timed out");
        assert_eq!(cluster.scene.site.read("state"), "KILLED\n");
    }
}

#[test]
fn the_attempt_after_a_lost_worker_follows_its_job_and_one_that_none_follows_is_named() {
    let mut cluster = Cluster::new();
    let flink = format!("Job has been submitted with JobID {FLINK_ID}");
    let on_yarn = json!({"app": "a.jar", "master": "yarn", "deploy_mode": "cluster"});
    let spark = ("spark", &on_yarn, "Submitted application application_1_0007", "application_1_0007");
    for ((kind, body, said, id), end) in [
        (spark, "SUCCEEDED"),
        (("flink", &json!({"app": "a.jar", "reattach": true}), &flink, FLINK_ID), "FAILED"),
    ] {
        let tasks = task(kind, body.clone(), &format!("echo RUNNING > state; echo {said}; sleep 600"));
        let run = cluster.scene.start(tasks);
        wait_for("the job's id", || run.task("t").job_id);
        cluster.calls();
        for attempt in [2, 3] {
            // A worker that is stopped hands its job over too.
            if attempt == 3 {
                cluster.worker.as_mut().unwrap().terminate();
            }
            cluster.replace_worker();
            wait_until("a later attempt", || {
                run.task("t").attempt == attempt && run.log("t").contains("follows it")
            });
        }
        cluster.scene.site.write("state", format!("{end}\n"));
        match (run.ended(), end) {
            (run, "FAILED") => run.assert_failed("t", &format!("job {id} ended as FAILED")),
            (run, _) => assert_eq!(run.outputs("t"), json!({"job_id": id})),
        }
        assert!(
            cluster.calls().iter().all(|call| call.contains("|-status|") || call.starts_with("flink|list|"))
        );
    }

    let mut tasks = task(
        "spark",
        on_yarn.clone(),
        &format!("cat state; echo RUNNING > state; echo {}; sleep 600", spark.2),
    );
    tasks["t"]["on_lost"] = json!("fail");
    let run = cluster.scene.start(tasks);
    wait_for("the job's id", || run.task("t").job_id);
    cluster.replace_worker();
    let run = run.ended();
    run.assert_failed("t", "on_lost is fail; its job application_1_0007 may still be running");
    cluster.scene.site.client(&cluster.scene.server, &["retry", &run.id]).exits(0);
    wait_until("a new job", || run.task("t").attempt == 2 && run.log("t").contains("KILLED\nSubmitted"));
}

#[test]
fn a_worker_is_given_only_the_types_that_it_can_run() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let _worker = Process::spawn(site.worker_command(&gateway.url, &[]).env("PATH", site.path("empty")));
    let api = gateway.api();
    assert_eq!(
        api.wait_for_workers(1)[0].task_types,
        ["noop", "shell", "http", "sql", "procedure", "load", "email"]
    );
    let source = "name: w\ntasks: { job: { spark: { app: a.py } }, other: { noop: {} } }";
    let run = api.submit(source).id;
    api.wait_for_task(&run, "other", TaskState::Succeeded);
    assert_contains(&api.task(&run, "job").reason.unwrap(), "spark");

    site.write("w.yaml", source);
    let alone =
        Process::spawn(site.command(&["run", "w.yaml"]).env("PATH", site.path("empty"))).wait().exits(1);
    assert_contains(&alone.stdout, "spark-submit is neither in SPARK_HOME/bin nor on the worker's PATH");
}
