//! `mr`: a MapReduce program, submitted with `hadoop jar`.

use porpoise_proto::ClusterJob;

use super::cluster::{self, Invocation, Job, Kind, Launcher, State, Submission, parse_state, word_after};
use super::contract::{Executor, Mode};
use crate::runner::Result;

pub(super) const EXECUTOR: Executor<Box<ClusterJob>> = Executor {
    name: "mr",
    program: Some(Launcher::HADOOP.program()),
    mode: Mode::Runner(cluster::RUNNER_OPTIONS, |job, context| {
        Box::pin(cluster::run(MapReduce(job), job, context))
    }),
};

pub(super) struct MapReduce<'a>(pub &'a ClusterJob);

impl Submission for MapReduce<'_> {
    fn launcher(&self, _: &str) -> Result<Invocation> {
        let Self(job @ ClusterJob { app, class, args, options, .. }) = *self;
        let names = [("name", "mapreduce.job.name"), ("queue", "mapreduce.job.queuename")];
        let mut call = Launcher::HADOOP.with(&["jar", app]).and(Some(class).filter(|it| !it.is_empty()));
        call = call.and(cluster::definitions(job, &names));
        for list in ["files", "libjars", "archives"] {
            call = call.flag(&format!("-{list}"), cluster::key(job, list).unwrap_or_default());
        }
        Ok(call.and(options).and(args))
    }

    fn read_id(&mut self, line: &str) -> Option<String> {
        let id = cluster::id_after(line, &["Submitted application ", "Running job: "])?;
        // A job and its YARN application share their numbers.
        Some(id.replace("application_", "job_"))
    }

    fn read_state(&mut self, line: &str, _: &[Job]) -> Option<(String, State)> {
        let id = word_after(&line[line.find("Job job_")?..], "Job ")?;
        let succeeded = line.contains(" completed successfully").then_some("SUCCEEDED");
        Some((id.into(), parse_state(word_after(line, " failed with state ").or(succeeded)?)?))
    }

    fn exit_code_decides(&self, kind: Option<Kind>) -> bool {
        kind.is_none()
    }
}
