//! The types that a [runner](crate::runner) carries out. To a supervisor, their body is one more script.

use std::{env, time::Duration};

use porpoise_proto::{Assignment, assignment::Body};
use prost::Message;

use super::process::Language;
use crate::{
    RUNNER_ARG,
    fitness::Need,
    pool::{LIBRARY_PATH, OWN_BINARY},
};

/// How the names of the worker's variables start that tell a launcher where and who it is.
const LAUNCHER_VARIABLES: [&str; 7] =
    ["JAVA_HOME", "SPARK_", "PYSPARK_", "FLINK_", "HADOOP_", "YARN_", "KRB5"];
/// Which authorities a request or a query trusts.
const TRUST_VARIABLES: [&str; 2] = ["SSL_CERT_FILE", "SSL_CERT_DIR"];
/// Killing a job takes several starts of a Java program.
const JOB_KILL_GRACE: Duration = Duration::from_secs(120);

pub(super) fn language(body: Body) -> Language {
    let program = match body {
        Body::Spark(_) => Some(Need::Spark),
        Body::Flink(_) => Some(Need::Flink),
        Body::Mr(_) => Some(Need::Hadoop),
        _ => None,
    };
    let is_job = program.is_some();
    let passed = |name: &str| {
        name == LIBRARY_PATH
            || TRUST_VARIABLES.contains(&name)
            || is_job && LAUNCHER_VARIABLES.iter().any(|start| name.starts_with(start))
    };
    Language {
        script_name: "request",
        interpreter: vec![OWN_BINARY.into(), RUNNER_ARG.into()],
        env: env::vars_os().filter(|(name, _)| name.to_str().is_some_and(passed)).collect(),
        request: Some(Assignment { body: Some(body), ..Assignment::default() }.encode_to_vec()),
        least_grace: if is_job { JOB_KILL_GRACE } else { Duration::ZERO },
        search_path: None,
        program,
    }
}
