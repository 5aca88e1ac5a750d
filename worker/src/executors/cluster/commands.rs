//! The commands that reach each kind of job.

use super::jobs::{Kind, kind};
use super::launcher::{Invocation, Launcher};
use super::submission::{Address, Submission};

/// One way to reach a job that can outlive its launcher.
pub(super) struct Commands {
    pub kill: Invocation,
    pub status: Option<Invocation>,
}

/// The best first. There is none for a job that ends with its launcher, or with another job.
pub(super) fn for_job(submission: &dyn Submission, id: &str) -> Vec<Commands> {
    let Some(kind) = kind(id) else { return Vec::new() };
    let Some(Address { master, uses_rest, arguments }) = submission.address(kind) else { return Vec::new() };
    let both = |call: &dyn Fn(&str) -> Invocation, [kill, status]: [&str; 2]| Commands {
        kill: call(kill),
        status: Some(call(status)),
    };
    let yarn = |id: &str| both(&|verb| Launcher::YARN.with(&["application", verb, id]), ["-kill", "-status"]);
    let spark_submit = || {
        let call = |verb: &str| Launcher::SPARK.with(&[]).flag("--master", &master).and([verb, id]);
        both(&|verb| call(verb).and(&arguments), ["--kill", "--status"])
    };
    match kind {
        Kind::Attached => Vec::new(),
        Kind::Yarn => vec![yarn(id)],
        Kind::MapReduce => {
            let mapred = Launcher::HADOOP.sibling("mapred");
            let mapred = both(&|verb| mapred.with(&["job", verb, id]), ["-kill", "-status"]);
            // For a job that has ended, `mapred` turns to a history server, which a cluster need not have.
            let yarn = yarn(&id.replace("job_", "application_"));
            match Launcher::YARN.find() {
                Some(_) => vec![Commands { status: yarn.status.clone(), ..mapred }, yarn],
                None => vec![mapred],
            }
        }
        Kind::SparkPod => vec![spark_submit()],
        // A launcher that is set to use REST falls back to the master's own port.
        Kind::SparkDriver => {
            let client = ["org.apache.spark.deploy.Client", "kill", &master, id];
            let own_port =
                Commands { kill: Launcher::SPARK.sibling("spark-class").with(&client), status: None };
            uses_rest.then(spark_submit).into_iter().chain([own_port]).collect()
        }
        Kind::Flink => {
            let call = |verb: &[&str]| Launcher::FLINK.with(verb).and(&arguments);
            vec![Commands { kill: call(&["cancel"]).and([id]), status: Some(call(&["list", "--all"])) }]
        }
    }
}
