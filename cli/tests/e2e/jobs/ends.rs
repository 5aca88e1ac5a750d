//! A task succeeds only if its job is known to have, however that was submitted.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::harness::{Mock, Played, answer};

const DRIVER: &str = "driver-20300101000000-0007";
const APPLICATION: &str = "application_1_0007";

impl Cluster {
    fn write(&self, path: &str, text: &str) -> String {
        self.scene.site.write(path, text).display().to_string()
    }

    fn remove(&self, path: &str) {
        fs::remove_file(self.scene.site.path(path)).unwrap();
    }

    /// Its launcher prints this, and exits with 0.
    fn play(&self, kind: &str, body: Value, printed: &str) -> Played {
        self.write("printed", &format!("{printed}\n"));
        self.scene.play(task(kind, body, "cat printed"))
    }
}

fn yarn_report(state: &str, status: &str) -> String {
    format!("INFO Client: Application report for {APPLICATION} (state: {state})\n\t final status: {status}")
}

#[test]
fn a_standalone_driver_is_waited_for_wherever_its_master_is_named() {
    let cluster = Cluster::new();
    let act = format!(
        r#"echo Driver successfully submitted as {DRIVER}; echo State of {DRIVER} is RUNNING
        [[ $* != *waitAppCompletion=true\ a.jar ]] || echo "State of driver {DRIVER} is $(cat state), exiting""#
    );
    cluster.write(
        "conf/spark-defaults.conf",
        "spark.master spark://m:7077\r\nspark.submit.deployMode cluster\r\n",
    );
    let unwilling = json!({"app": "a.jar", "conf": {"spark.standalone.submit.waitAppCompletion": false}});
    cluster.write("state", "FAILED");
    cluster.scene.play(task("spark", unwilling, &act)).assert_failed("t", "ended as FAILED");
    cluster.write("state", "FINISHED");
    assert_eq!(
        cluster.scene.play(task("spark", json!({"app": "a.jar"}), &act)).outputs("t")["job_id"],
        DRIVER
    );

    let killer = cluster
        .write("bin/spark-class", "#!/bin/bash\necho \"$4 is KILLED\"; echo $3 > \"$SPARK_HOME/killed\"");
    fs::set_permissions(killer, Permissions::from_mode(0o755)).unwrap();
    let left =
        cluster.play("spark", json!({"app": "a.jar"}), &format!("Driver successfully submitted as {DRIVER}"));
    left.assert_failed("t", "the launcher did not wait for it");
    assert_eq!(cluster.scene.site.read("killed"), "spark://m:7077\n");
}

#[test]
fn a_launcher_that_names_no_job_is_believed_only_if_it_fails_with_its_job() {
    let cluster = Cluster::new();
    let file = cluster.write("job.properties", "spark.master=k8s://api\nspark.submit.deployMode=cluster");
    let unwaited = json!({"spark.yarn.submit.waitAppCompletion": false});
    let mut tasks = json!({
        "client": {"spark": {"master": "spark://m:7077"}},
        "yarn": {"spark": {"master": "yarn", "deploy_mode": "cluster"}},
        "unwaited": {"spark": {"master": "yarn", "deploy_mode": "cluster", "conf": unwaited}},
        "file": {"spark": {"options": ["--properties-file", file]}},
        "options": {"spark": {"options": ["--master=spark://m:7077", "--deploy-mode", "cluster"]}},
        "variables": {"spark": {}, "env": {"MASTER": "spark://m:7077", "DEPLOY_MODE": "cluster"}},
        "flink": {"flink": {}},
        "detached": {"flink": {"options": ["-d"]}},
    });
    cluster.write("conf/config.yaml", "execution:\n  target: yarn-application\n");
    for task in tasks.as_object_mut().unwrap().values_mut() {
        task.as_object_mut().unwrap().values_mut().next().unwrap()["app"] = json!("a.jar");
    }
    tasks["detached"]["flink"]["deploy_mode"] = json!("local");
    let run = cluster.scene.play(tasks);
    assert_eq!(
        [run.outputs("client"), run.outputs("yarn")],
        [json!({"job_id": null}), json!({"job_id": null})]
    );
    for task in ["unwaited", "file", "options", "variables", "flink", "detached"] {
        run.assert_failed(task, "nothing says how the job ended");
    }
}

#[test]
fn a_driver_that_was_submitted_by_rest_is_asked_about_until_it_ends() {
    let (cluster, questions) = (Cluster::new(), AtomicUsize::new(0));
    let master = Mock::new(move |_, it| {
        let state = ["SUBMITTED", "RUNNING", "FAILED", "FINISHED"][questions.fetch_add(1, Ordering::SeqCst)];
        answer(it, "200 OK", json!({"driverState": state, "success": true}).to_string());
    });
    let printed = format!(
        "Submitting a request to launch an application in {}.\n\
         Submission successfully created as {DRIVER}. Polling submission state...\n\
         State of driver {DRIVER} is now RUNNING.",
        master.url.replace("http", "spark")
    );
    cluster.play("spark", json!({"app": "a.jar"}), &printed).assert_failed("t", "ended as FAILED");
    assert_eq!(cluster.play("spark", json!({"app": "a.jar"}), &printed).outputs("t")["job_id"], DRIVER);
    assert_eq!(master.requests(&format!("GET /v1/submissions/status/{DRIVER} ")).len(), 4);
}

#[test]
fn a_driver_pod_of_any_name_is_followed() {
    let cluster = Cluster::new();
    let file = cluster.write("job.properties", "spark.master k8s://api\nspark.submit.deployMode cluster");
    let body = json!({"app": "a.jar", "options": ["--properties-file", file]});
    let play = |status: &str, more: &str| {
        cluster.write("spark-submit.answer", &format!("printf '{status}'"));
        let named =
            "Deployed Spark application pi with application ID spark-1 and submission ID etl:nightly into";
        cluster.play("spark", body.clone(), &format!("{named} Kubernetes\n{more}"))
    };
    play(r"Application status (driver): \n\t phase: Failed\n", "")
        .assert_failed("t", "etl:nightly ended as Failed");
    assert_eq!(
        cluster.calls()[1],
        format!("spark-submit|--master|k8s://api|--status|etl:nightly|--properties-file|{file}|")
    );
    play("Application not found.", "").assert_failed("t", "its cluster does not know it");
    let watched = play("Application not found.", "Application status for spark-1 (phase: Succeeded)");
    assert_eq!(watched.outputs("t")["job_id"], "etl:nightly");
}

#[test]
fn a_flink_job_that_its_cluster_does_not_know_has_not_succeeded() {
    let cluster = Cluster::new();
    cluster.write("flink.answer", "echo No running jobs.");
    let (body, submitted) = (
        json!({"app": "a.jar", "options": ["-m", "jm:8081"]}),
        format!("Job has been submitted with JobID {FLINK_ID}"),
    );
    cluster.play("flink", body.clone(), &submitted).assert_failed("t", "its cluster does not know it");
    assert_eq!(cluster.calls()[1], "flink|list|--all|-m|jm:8081|");
    let waited = format!("{submitted}\nProgram execution finished\nJob with JobID {FLINK_ID} has finished.");
    assert_eq!(cluster.play("flink", body.clone(), &waited).outputs("t")["job_id"], FLINK_ID);
    let elsewhere = "INFO KubernetesClusterDescriptor [] - Create flink application cluster a successfully";
    cluster.play("flink", body, elsewhere).assert_failed("t", "cannot be followed");
}

#[test]
fn a_mapreduce_job_needs_no_history_server() {
    let cluster = Cluster::new();
    let redirected = "Application state is completed. FinalApplicationStatus=$(cat state). Redirecting to job history server";
    cluster.write("mapred.answer", &format!("echo {redirected}; sleep 6000"));
    let play = |more: &str| {
        cluster.play("mr", json!({"app": "a.jar"}), &format!("Submitted application {APPLICATION}\n{more}"))
    };
    assert_eq!(play("Job job_1_0007 completed successfully").outputs("t")["job_id"], "job_1_0007");
    play("Job job_1_0007 failed with state FAILED due to: a task").assert_failed("t", "ended as FAILED");
    assert_eq!(cluster.calls(), ["hadoop|jar|a.jar|"; 2]);

    cluster.write("state", "KILLED");
    play("").assert_failed("t", "ended as KILLED");
    assert_eq!(cluster.calls()[1..], [format!("yarn|application|-status|{APPLICATION}|")]);
    cluster.remove("bin/yarn");
    cluster.write("state", "SUCCEEDED");
    assert_eq!(play("").outputs("t")["job_id"], "job_1_0007");
    cluster.remove("bin/mapred");
    play("").assert_failed("t", "no `mapred` command");
}

#[test]
fn a_retry_on_yarn_needs_no_command_for_a_job_that_is_known_to_have_ended() {
    let cluster = Cluster::new();
    cluster.remove("bin/yarn");
    let retried = |mode: &str, first: &str| {
        cluster.write("1", &format!("{first}\n"));
        cluster.write("2", &format!("{}\n", yarn_report("FINISHED", "SUCCEEDED").replace("0007", "0008")));
        let body = json!({"app": "a.jar", "master": "yarn", "deploy_mode": mode});
        let mut tasks = task("spark", body, "cat $PORPOISE_ATTEMPT; [ $PORPOISE_ATTEMPT = 2 ]");
        tasks["t"]["retry"] = json!({"times": 1, "delay": "0s"});
        cluster.scene.play(tasks)
    };
    let running = yarn_report("RUNNING", "UNDEFINED");
    assert_eq!(
        retried("cluster", &yarn_report("FINISHED", "FAILED")).outputs("t")["job_id"],
        "application_1_0008"
    );
    assert_eq!(retried("client", &running).outputs("t")["job_id"], "application_1_0008");
    retried("cluster", &running)
        .assert_failed("t", "of an earlier attempt may still be running: yarn is neither");
}
