//! The `spark` type.

use porpoise_proto::{self as proto, assignment};

use super::cluster_job::{ClusterType, job_keys};

job_keys! {
    /// A job for `spark-submit`, or with `sql` for `spark-sql`. Its output is `job_id`.
    #[schemars(rename = "Spark")]
    {
        /// Statements to run in place of an app.
        sql,
        /// Such as yarn, `local[2]` or spark://HOST:PORT.
        master,
        /// client or cluster.
        deploy_mode,
        name,
        queue,
        driver_cores,
        driver_memory,
        num_executors,
        executor_cores,
        executor_memory,
        /// Separated by commas, as are `py_files`, `files` and `packages`.
        jars,
        py_files,
        files,
        packages,
    }
}

pub(super) struct Type;

impl ClusterType for Type {
    type Keys = Keys;

    const LAUNCHER: &str = "spark-submit on its PATH or under SPARK_HOME";

    fn variant(job: Box<proto::ClusterJob>) -> assignment::Body {
        assignment::Body::Spark(job)
    }
}
