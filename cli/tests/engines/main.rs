//! Real Spark, Flink, MapReduce and dbt. `run.sh`, beside this file, installs the engines and runs it.

#[path = "../e2e/harness/mod.rs"]
pub mod harness;

mod containers;
mod dbt;
mod jdbc;

use std::env;
use std::net::TcpListener;
use std::process::Command;

use harness::{Api, Played, Process, Scene, Site, assert_contains, wait_for, wait_until};
use porpoise_schema::TaskState;
use reqwest::Method;
use serde_json::{Value, json};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engines");
/// Set to `process`, this keeps PyFlink from importing Beam, which `run.sh` leaves out.
const WITHOUT_BEAM: &str = "_python_worker_execution_mode";

fn home(engine: &str) -> String {
    env::var(format!("{engine}_HOME")).expect("tests/engines/run.sh sets it")
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn with_engines<'a>(site: &Site, command: &'a mut Command) -> &'a mut Command {
    command.envs(["SPARK", "FLINK", "HADOOP"].map(|engine| (format!("{engine}_HOME"), home(engine))));
    command
        .env("SPARK_LOCAL_IP", "127.0.0.1")
        .env("FLINK_LOG_DIR", site.path("tmp"))
        .current_dir(site.path(""))
}

fn example(name: &str, flags: &[&str]) -> String {
    let (site, file) = (Site::embedded(), format!("{HERE}/../../../examples/cluster/{name}.yaml"));
    Process::spawn(with_engines(&site, &mut site.command(&[&["run", &file], flags].concat())))
        .wait()
        .exits(0)
        .stdout
}

/// A gateway with one worker that has the engines.
struct Stage {
    worker: Option<Process>,
    scene: Scene,
}

impl Stage {
    fn new() -> Self {
        let site = Site::embedded();
        let mut stage = Self { worker: None, scene: Scene { server: site.gateway(&[]), site } };
        stage.replace_worker();
        stage
    }

    /// The one before it gets `kill -9`.
    fn replace_worker(&mut self) {
        let Scene { site, server } = &self.scene;
        self.worker = None;
        self.worker = Some(Process::spawn(with_engines(
            site,
            &mut site.worker_command(&server.url, &["--lease", "10s"]),
        )));
    }

    fn spawn(&self, program: &str, arguments: &[&str]) -> Process {
        Process::spawn(with_engines(&self.scene.site, Command::new(program).args(arguments)))
    }

    /// Builds a class of this folder against an engine's jars.
    fn jar(&self, class: &str, jars: &str) -> String {
        let jar = self.scene.site.path("my job.jar").display().to_string();
        self.spawn("javac", &["-cp", &format!("{jars}/*"), "-d", "classes", &format!("{HERE}/{class}.java")])
            .wait()
            .exits(0);
        self.spawn("jar", &["cf", &jar, "-C", "classes", "."]).wait().exits(0);
        jar
    }

    /// Kills the worker under a job that does not end, and cancels the next attempt. That one follows the job if it `reattaches`, and
    /// else replaces it. `state` asks the cluster itself.
    fn loses_a_worker_and_cancels(
        &mut self,
        task: Value,
        reattaches: bool,
        state: impl Fn(&str) -> String,
        killed: &str,
    ) {
        let run = self.scene.start(json!({"t": task}));
        let running_job = |run: &Played, not: &str| {
            wait_for("a job to run", || run.task("t").job_id.filter(|id| id != not && state(id) == "RUNNING"))
        };
        let first = running_job(&run, "");
        self.replace_worker();
        assert_eq!(state(&first), "RUNNING", "the job outlives its launcher");
        if reattaches {
            wait_until("the next attempt", || {
                run.task("t").attempt == 2 && run.log("t").contains("follows it")
            });
        }
        let second = running_job(&run, if reattaches { "" } else { &first });
        assert_eq!(state(&first), if reattaches { "RUNNING" } else { killed });
        run.api.cancel(&run.id);
        assert_eq!((run.ended().task("t").state, state(&second)), (TaskState::Cancelled, killed.into()));
    }
}

/// Null until the server answers.
fn ask(port: u16, path: &str) -> Value {
    let api = Api::new(&format!("http://127.0.0.1:{port}"), "");
    api.try_send(api.request(Method::GET, path))
        .ok()
        .and_then(|reply| serde_json::from_str(&reply.text).ok())
        .unwrap_or_default()
}

#[test]
fn mapreduce_counts_lines() {
    let shown = example("mr", &[]);
    assert_contains(&shown, "job_id=job_local");
    assert_contains(&shown, "record_count\t25");
}

#[test]
fn spark_runs_python_and_sql() {
    assert_contains(&example("spark", &[]), "sum of squares: 338350");
    let stage = Stage::new();
    let sql = |text: &str| json!({"spark": {"sql": text, "master": "local[1]", "conf": {"spark.ui.enabled": false, "spark.sql.catalogImplementation": "in-memory"}}});
    let run = stage
        .scene
        .play(json!({"good": sql("select concat('answer ', 6 * 7)"), "bad": sql("select * from absent")}));
    run.outputs("good");
    assert_contains(&run.log("good"), "answer 42");
    run.assert_failed("bad", "exit code is 1");
}

#[test]
fn spark_drivers_in_a_standalone_cluster_are_followed_and_killed() {
    let mut stage = Stage::new();
    let ([port, web, rest], jars) = ([(); 3].map(|()| free_port()), format!("{}/jars", home("SPARK")));
    let (master, launcher) =
        (format!("spark://127.0.0.1:{port}"), format!("{}/bin/spark-class", home("SPARK")));
    stage
        .scene
        .site
        .write("spark.conf", format!("spark.master.rest.enabled true\nspark.master.rest.port {rest}\n"));
    let daemon = |class: &str, flags: &[&str]| {
        let class = format!("org.apache.spark.deploy.{class}");
        stage.spawn(
            &launcher,
            &[&[&class, "--host", "127.0.0.1", "--properties-file", "spark.conf"], flags].concat(),
        )
    };
    let _master = daemon("master.Master", &["--port", &port.to_string(), "--webui-port", &web.to_string()]);
    // The driver takes its one core, so no executor starts.
    let _worker =
        daemon("worker.Worker", &["--cores", "1", "--work-dir", "spark-work", "--webui-port", "0", &master]);
    wait_until("Spark's worker", || ask(web, "/json/")["aliveworkers"] == 1);

    let app = format!("file://{}", stage.jar("Driver", &jars).replace(' ', "%20"));
    let task = |seconds: u32, code: u8| json!({"spark": {"app": app, "class": "Driver", "args": [seconds, code], "master": master, "deploy_mode": "cluster", "conf": {"spark.ui.enabled": false}}});
    assert_contains(
        stage.scene.play(json!({"t": task(0, 0)})).outputs("t")["job_id"].as_str().unwrap(),
        "driver-",
    );
    stage.scene.play(json!({"t": task(0, 3)})).assert_failed("t", "ended as FAILED");
    let defaults = format!(
        "spark.master spark://127.0.0.1:{rest}\nspark.submit.deployMode cluster\nspark.master.rest.enabled true"
    );
    stage.scene.site.write("rest/spark-defaults.conf", &defaults);
    let mut by_rest = json!({"spark": {"app": app, "class": "Driver", "args": [0, 3]}, "env": {"SPARK_CONF_DIR": stage.scene.site.path("rest")}});
    stage.scene.play(json!({"t": by_rest})).assert_failed("t", "ended as FAILED");
    let state = |id: &str| {
        let cluster = ask(web, "/json/");
        let mut drivers =
            ["activedrivers", "completeddrivers"].iter().flat_map(|list| cluster[list].as_array().unwrap());
        drivers.find(|driver| driver["id"] == id).unwrap()["state"].as_str().unwrap().to_owned()
    };
    stage.loses_a_worker_and_cancels(task(600, 0), false, state, "KILLED");
    by_rest["spark"]["args"] = json!([600, 0]);
    stage.loses_a_worker_and_cancels(by_rest, true, state, "KILLED");
}

#[test]
fn flink_jobs_in_a_session_cluster_are_followed_and_killed() {
    let mut stage = Stage::new();
    let ([rest, rpc], flink) = ([(); 2].map(|()| free_port()), home("FLINK"));
    let ports = [format!("rest.port={rest}"), format!("jobmanager.rpc.port={rpc}")];
    let _daemons = ["jobmanager", "taskmanager"].map(|name| {
        stage
            .spawn(&format!("{flink}/bin/{name}.sh"), &["start-foreground", "-D", &ports[0], "-D", &ports[1]])
    });
    wait_until("Flink's slot", || ask(rest, "/overview")["slots-total"] == 1);
    let state = |id: &str| ask(rest, &format!("/jobs/{id}"))["state"].as_str().unwrap_or_default().to_owned();

    let master = format!("127.0.0.1:{rest}");
    let shown = example("flink", &["-p", &format!("master={master}"), "--pass-env", WITHOUT_BEAM]);
    assert_eq!(state(&shown.split_once("job_id=").unwrap().1[..32]), "FINISHED");

    let app = stage.jar("Numbers", &format!("{flink}/lib"));
    let task = |count: i32, options: &[&str]| json!({"flink": {"master": master, "app": app, "class": "Numbers", "args": [count], "options": options}});
    assert_eq!(
        state(stage.scene.play(json!({"t": task(5, &[])})).outputs("t")["job_id"].as_str().unwrap()),
        "FINISHED"
    );
    // Detached, the launcher succeeds whatever becomes of the job.
    stage.scene.play(json!({"t": task(-1, &["--detached"])})).assert_failed("t", "ended as FAILED");
    let mut long = task(1_000_000, &[]);
    stage.loses_a_worker_and_cancels(long.clone(), false, state, "CANCELED");
    long["flink"]["reattach"] = json!(true);
    stage.loses_a_worker_and_cancels(long, true, state, "CANCELED");
}
