//! The `flink` type.

use porpoise_proto::{self as proto, assignment};

use super::cluster_job::{ClusterType, job_keys};

job_keys! {
    /// A job for `flink`, or with `sql` for `sql-client.sh`. Its output is `job_id`.
    #[schemars(rename = "Flink")]
    {
        /// Statements to run in place of an app.
        sql,
        /// Flink's `execution.target`, such as remote, local or yarn-application.
        deploy_mode,
        /// The HOST:PORT of a session cluster's REST endpoint.
        master,
        name,
        queue,
        parallelism,
        /// The slots of each task manager.
        slots,
        jobmanager_memory,
        taskmanager_memory,
        /// Whether the attempt after a lost worker follows the job that is still running. Set it to true for an app or for
        /// `sql` that ends with its only job. It is true by default only in application mode.
        reattach,
    }
}

pub(super) struct Type;

impl ClusterType for Type {
    type Keys = Keys;

    const LAUNCHER: &str = "flink on its PATH or under FLINK_HOME";

    fn variant(job: Box<proto::ClusterJob>) -> assignment::Body {
        assignment::Body::Flink(job)
    }
}
