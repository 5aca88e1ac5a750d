//! The `mr` type.

use porpoise_proto::{self as proto, assignment};

use super::cluster_job::{ClusterType, job_keys};

job_keys! {
    /// A MapReduce job for `hadoop jar`. Its output is `job_id`.
    #[schemars(rename = "MapReduce", extend("required" = ["app"]))]
    {
        name,
        queue,
        /// Separated by commas, as are `libjars` and `archives`.
        files,
        libjars,
        archives,
    }
}

pub(super) struct Type;

impl ClusterType for Type {
    type Keys = Keys;

    const LAUNCHER: &str = "hadoop on its PATH or under HADOOP_HOME";

    fn variant(job: Box<proto::ClusterJob>) -> assignment::Body {
        assignment::Body::Mr(job)
    }
}
