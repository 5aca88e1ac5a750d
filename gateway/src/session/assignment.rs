//! What a claim becomes in the gRPC contract.

use porpoise_engine::{Claim, Engine, Error, Launch};
use porpoise_proto::{self as proto, assignment};
use porpoise_schema::{
    record,
    workflow::{Body, ClusterJob, Http, OnLost, Payload, Process, Query, Rendered, Statement, Work},
};
use serde_json::Value;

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

pub(super) async fn prepare(engine: &Engine, claim: &Claim) -> Result<proto::Assignment, Unsendable> {
    let task = claim.plan.task(claim.attempt.task);
    let mut assignment = proto::Assignment {
        token: claim.attempt.to_token(),
        run_id: claim.attempt.run.to_string(),
        task: claim.plan.name(claim.attempt.task).to_string(),
        attempt: claim.attempt.number,
        timeout_ms: task.timeout.map_or(0, |timeout| (timeout.as_millis() as u64).max(1)),
        at_most_once: task.on_lost == OnLost::Fail,
        body: Some(assignment::Body::Noop(proto::Noop {})),
        ..Default::default()
    };
    if let Some(trace) = &claim.run.trace {
        (assignment.traceparent, assignment.tracestate) =
            (trace.traceparent(claim.attempt), trace.state.clone());
    }
    if let Some(script) = task.body.script() {
        let launch = Box::pin(engine.launch(claim, script)).await?.ok_or(Unsendable::Halted)?;
        fill(&mut assignment, &task.body, launch);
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

fn fill(assignment: &mut proto::Assignment, body: &Body, launch: Launch) {
    let Launch { rendered: Rendered { process, work, masked }, input, files, earlier_jobs } = launch;
    let mut process = Some(script(process, input, files));
    let mut own = || process.take().unwrap_or_default();
    assignment.body = Some(match (work, body) {
        (Work::Script, Body::Python(_)) => assignment::Body::Python(own()),
        (Work::Script, _) => assignment::Body::Shell(own()),
        (Work::Http(request), _) => assignment::Body::Http(http(request).into()),
        (Work::Query(query), Body::Procedure(_)) => assignment::Body::Procedure(sql(query)),
        (Work::Query(query), _) => assignment::Body::Sql(sql(query)),
        (Work::Job(job), Body::Spark(_)) => assignment::Body::Spark(cluster_job(job, earlier_jobs)),
        (Work::Job(job), Body::Flink(_)) => assignment::Body::Flink(cluster_job(job, earlier_jobs)),
        (Work::Job(job), _) => assignment::Body::Mr(cluster_job(job, earlier_jobs)),
    });
    (assignment.process, assignment.secrets) = (process.map(Box::new), masked);
}

fn variables(pairs: impl IntoIterator<Item = (String, String)>) -> Vec<proto::Variable> {
    pairs.into_iter().map(|(name, value)| proto::Variable { name, value }).collect()
}

fn script(process: Process, input_json: Vec<u8>, files: Vec<record::File>) -> proto::Script {
    let file = |record::File { path, digest, size, executable }| proto::File {
        path,
        sha256: digest,
        size,
        executable,
    };
    proto::Script {
        text: process.text,
        interpreter: process.interpreter,
        env: variables(process.env),
        workdir: process.workdir.unwrap_or_default(),
        files: files.into_iter().map(file).collect(),
        input_json,
        artifacts: process.artifacts,
    }
}

fn http(
    Http { method, url, query, mut headers, body, statuses, contains, lacks, into }: Http,
) -> proto::Http {
    let has_type = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
    if let Some(content_type) = body.as_ref().and_then(Payload::content_type).filter(|_| !has_type) {
        headers.push(("content-type".into(), content_type.into()));
    }
    let range =
        |(least, greatest): (u16, u16)| proto::StatusRange { least: least.into(), greatest: greatest.into() };
    proto::Http {
        method,
        url,
        query: variables(
            query.into_iter().map(|(name, value)| (name, value.as_str().unwrap_or_default().into())),
        ),
        headers: variables(headers),
        body: body.map(Payload::into_text),
        statuses: statuses.into_iter().map(range).collect(),
        contains,
        lacks,
        into: into.unwrap_or_default(),
    }
}

fn sql(Query { url, statements, max_rows, into, autocommit, result, outputs }: Query) -> proto::Sql {
    let statement = |Statement { text, values }| proto::Statement {
        text,
        values_json: Value::Array(values).to_string().into_bytes(),
    };
    proto::Sql {
        url,
        statements: statements.into_iter().map(statement).collect(),
        max_rows,
        into: into.unwrap_or_default(),
        autocommit,
        result,
        outputs,
    }
}

fn cluster_job(job: ClusterJob, earlier_jobs: Vec<String>) -> Box<proto::ClusterJob> {
    let ClusterJob { app, sql, class, args, conf, settings, options } = job;
    let (conf, settings) = (variables(conf), variables(settings));
    Box::new(proto::ClusterJob { app, sql, class, args, conf, settings, options, earlier_jobs })
}
