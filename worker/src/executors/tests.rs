//! How the cluster engines read their launchers' output and their settings.

use porpoise_proto::{ClusterJob, Variable};

use super::cluster::{MAX_JOBS, Scanner, State, Submission};
use super::{flink, mr::MapReduce, spark};
use crate::supervisor::Event;

type Engine = fn(&ClusterJob) -> Box<dyn Submission + '_>;

const SPARK: Engine = |job| Box::new(spark::Spark::load(job));
const FLINK: Engine = |job| Box::new(flink::Flink::load(job));
const MR: Engine = |job| Box::new(MapReduce(job));
const FLINK_ID: &str = "0123456789abcdef0123456789abcdef";

/// Reads `output` in parts of `size` bytes.
fn scan(engine: Engine, output: &str, size: usize) -> (Scanner, Vec<Event>) {
    let (job, mut scanner) = (ClusterJob::default(), Scanner::default());
    let mut submission = engine(&job);
    let events = output.as_bytes().chunks(size).flat_map(|it| scanner.push(&mut *submission, it)).collect();
    (scanner, events)
}

#[test]
fn an_id_is_found_once_wherever_the_reads_fall() {
    let flink = format!("Job has been submitted with JobID {FLINK_ID}\r\nJob ID: {FLINK_ID}\n");
    for (engine, output, id) in [
        (
            SPARK,
            "Submitted application: Pi\nsaw application_1_0001\nINFO Submitted application application_17_0042\n",
            "application_17_0042",
        ),
        (
            SPARK,
            "submission ID 12:30\nSubmitted application a:b\nDeployed Spark application pi with submission ID etl:pi-1a-driver into Kubernetes\n",
            "etl:pi-1a-driver",
        ),
        (
            SPARK,
            "\t pod name: nightly\n\t namespace: app-1\nWaiting for application pi with submission ID app-1:nightly to finish...\n",
            "app-1:nightly",
        ),
        (
            SPARK,
            "Submission successfully created as driver-20300101-0001. Polling submission state...\n",
            "driver-20300101-0001",
        ),
        (MR, "Submitted application application_17_0042\nRunning job: job_17_0042\n", "job_17_0042"),
        (FLINK, &flink, FLINK_ID),
    ] {
        for size in 1..=output.len() {
            assert_eq!(scan(engine, output, size).1, [Event::JobSubmitted(id.into())]);
        }
    }
}

#[test]
fn only_a_final_state_is_an_end() {
    let failed = |word: &str| Some(State::Failed(word.into()));
    let report = |state, status| {
        format!(
            "INFO Client: Application report for application_1_0001 (state: {state})\nINFO Client:\n\t final status: {status}"
        )
    };
    let driver = |said| format!("Driver successfully submitted as driver-1-0\nState of {said}");
    let pod = |said| format!("Waiting for application pi with submission ID etl:pi to finish...\n{said}");
    let mr = |said| {
        format!("INFO mapreduce.Job: Running job: job_1_0001\nINFO mapreduce.Job: Job job_1_0001 {said}")
    };
    let flink =
        format!("Job has been submitted with JobID {FLINK_ID}\nJob with JobID {FLINK_ID} has finished.");
    for (engine, output, end) in [
        (SPARK, report("RUNNING", "UNDEFINED"), None),
        (SPARK, report("ACCEPTED", "FAILED"), None),
        (SPARK, report("FINISHED", "FAILED"), failed("FAILED")),
        (SPARK, report("KILLED", "KILLED"), failed("KILLED")),
        (SPARK, report("FINISHED", "SUCCEEDED"), Some(State::Succeeded)),
        (SPARK, driver("driver-1-0 is RUNNING"), None),
        (SPARK, driver("driver driver-1-0 is now SUBMITTED."), None),
        (SPARK, driver("driver driver-1-0 is now ERROR."), failed("ERROR")),
        (SPARK, driver("driver driver-1-0 is FINISHED, exiting spark-submit JVM."), Some(State::Succeeded)),
        (SPARK, pod("Application status for spark-1 (phase: Pending)"), None),
        (SPARK, pod("Application status for spark-1 (phase: Failed)"), failed("Failed")),
        (SPARK, pod("\t phase: Succeeded"), Some(State::Succeeded)),
        (MR, mr("running in uber mode : false"), None),
        (MR, mr("failed with state KILLED due to: a user"), failed("KILLED")),
        (MR, mr("completed successfully"), Some(State::Succeeded)),
        (FLINK, flink, Some(State::Succeeded)),
    ] {
        let (scanner, _) = scan(engine, &format!("{output}\n"), usize::MAX);
        assert_eq!(Vec::from_iter(scanner.jobs.into_iter().map(|job| job.end)), [end], "{output}");
    }
}

#[test]
fn a_failure_is_not_crowded_out_by_later_jobs() {
    let mut scanner = Scanner::default();
    for n in 0..=MAX_JOBS {
        let end = if n == 0 { "failed with state FAILED" } else { "completed successfully" };
        let output = format!("Running job: job_1_{n}\nJob job_1_{n} {end}\n");
        scanner.push(&mut MapReduce(&ClusterJob::default()), output.as_bytes());
    }
    assert_eq!((scanner.jobs.len(), scanner.jobs[0].id.as_str(), scanner.error), (MAX_JOBS, "job_1_0", None));
}

fn job(keys: &[(&str, &str)], options: &[&str]) -> ClusterJob {
    ClusterJob {
        settings: keys
            .iter()
            .map(|&(name, value)| Variable { name: name.into(), value: value.into() })
            .collect(),
        options: options.iter().map(|&it| it.into()).collect(),
        ..ClusterJob::default()
    }
}

#[test]
fn sparks_master_comes_from_the_strongest_place_that_names_one() {
    let master = |job: ClusterJob, defaults: &str| {
        let variable = |name: &str| (name == "MASTER").then(|| "variable".into());
        let settings = spark::settings(&job, variable, defaults, |text| text.into());
        settings.get(spark::MASTER).to_owned()
    };
    let defaults = "# spark.master no\r\n  spark.master \t spark\\://a:7077 \r\n#spark.master no\r\n";
    assert_eq!(master(job(&[], &[]), ""), "variable");
    assert_eq!(master(job(&[], &[]), defaults), "spark://a:7077");
    assert_eq!(master(job(&[], &["--properties-file", "spark.master = file"]), defaults), "file");
    assert_eq!(master(job(&[], &["--properties-file", ""]), defaults), "variable");
    assert_eq!(
        master(job(&[], &["--properties-file", "", "--load-spark-defaults"]), defaults),
        "spark://a:7077"
    );
    assert_eq!(master(job(&[], &["-c", "spark.master=conf"]), defaults), "conf");
    assert_eq!(master(job(&[("master", "key")], &["--conf=spark.master=conf"]), defaults), "key");
    assert_eq!(master(job(&[("master", "key")], &["--master=option"]), defaults), "option");
}

#[test]
fn flinks_target_comes_from_the_strongest_place_that_names_one() {
    let target = |job: ClusterJob, config| flink::settings(&job, config).get(flink::TARGET).to_owned();
    let nested = "execution:\r\n  checkpointing:\r\n    target: no\r\n  target: 'nested' # here\r\nother:\r\n  target: no";
    assert_eq!(target(job(&[], &[]), nested), "nested");
    assert_eq!(target(job(&[], &[]), "execution.target: dotted"), "dotted");
    assert_eq!(target(job(&[("master", "jm")], &[]), nested), "remote");
    assert_eq!(target(job(&[("deploy_mode", "key")], &["-Dexecution.target=option"]), nested), "option");
    assert_eq!(target(job(&[], &["-t", "flag"]), nested), "flag");
}
