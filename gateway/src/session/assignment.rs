//! What a claim becomes in the gRPC contract.

use porpoise_engine::{Claim, Engine, Error, Launch, Prefetched};
use porpoise_proto::{self as proto, assignment};
use porpoise_schema::record;
use porpoise_schema::workflow::{OnLost, Process, Rendered, Script};

/// Why a claim is not sent to its worker.
pub(super) enum Unsendable {
    Halted,
    Failed(Error),
}

impl From<Error> for Unsendable {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) async fn prepare(
    engine: &Engine,
    claim: &Claim,
    prefetched: Option<&Prefetched>,
) -> Result<proto::Assignment, Unsendable> {
    let task = claim.plan.task(claim.attempt.task);
    let mut assignment = proto::Assignment {
        token: claim.attempt.to_token(),
        run_id: claim.attempt.run.to_string(),
        task: claim.plan.name(claim.attempt.task).to_string(),
        attempt: claim.attempt.number,
        project: claim.plan.project.to_stored(),
        timeout_ms: engine
            .launcher
            .timeout(claim)
            .await?
            .map_or(0, |timeout| (timeout.as_millis() as u64).max(1)),
        resources: task.demand().if_any().map(Into::into),
        at_most_once: task.on_lost == OnLost::Fail,
        body: Some(assignment::Body::Noop(proto::Noop {})),
        ..Default::default()
    };
    if let Some(trace) = &claim.run.trace {
        (assignment.traceparent, assignment.tracestate) =
            (trace.traceparent(claim.attempt), trace.state.clone());
    }
    if let Some(script) = task.body.script() {
        let launch = Box::pin(engine.launcher.launch_from(prefetched, claim, script))
            .await?
            .ok_or(Unsendable::Halted)?;
        let Launch {
            rendered: Rendered { process, work, masked },
            input,
            files,
            earlier_jobs,
            resumable_job,
        } = launch;
        let (mut body, process) =
            task.body.to_message(work, process_message(script, process, input, files), earlier_jobs);
        if let assignment::Body::Spark(job) | assignment::Body::Flink(job) = &mut body {
            job.resumable_job = resumable_job.unwrap_or_default();
        }
        (assignment.body, assignment.process, assignment.secrets) =
            (Some(body), process.map(Box::new), masked);
        assignment.version = claim.run.definition.clone();
    }
    // It shares its message with others that are smaller together than the difference.
    let limit = proto::MAX_MESSAGE_TO_WORKER - (4 << 20);
    match prost::Message::encoded_len(&assignment) {
        size if size > limit => {
            Err(Error::Invalid(format!("its script and inputs are {size} bytes; the limit is {limit}"))
                .into())
        }
        _ => Ok(assignment),
    }
}

fn process_message(
    script: &Script,
    process: Process,
    input_json: Vec<u8>,
    files: Vec<record::File>,
) -> proto::Script {
    let file = |record::File { path, digest, size, executable }| proto::File {
        path,
        sha256: digest,
        size,
        executable,
    };
    proto::Script {
        text: process.text,
        interpreter: process.interpreter,
        env: proto::Variable::list(process.env),
        workdir: process.workdir.unwrap_or_default(),
        files: files.into_iter().map(file).collect(),
        image: process.image.unwrap_or_default(),
        input_json,
        artifacts: process.artifacts,
        constant_env: script.constant_env().map(str::to_owned).collect(),
        requirements: script.requirements().map(|it| it.to_message()),
    }
}
