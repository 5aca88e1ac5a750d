//! The spans of a stored record, in OpenTelemetry's conventions for CI/CD, HTTP and databases.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Link, SpanContext, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::{SpanData, SpanLinks};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use porpoise_engine::Engine;
use porpoise_schema::record::{Call, SpanRecord, SpanResult};
use porpoise_schema::{Project, RunId};
use url::Url;

static SCOPE: LazyLock<InstrumentationScope> =
    LazyLock::new(|| InstrumentationScope::builder("porpoise").build());

/// The spans that come with an attempt have its id plus these.
const QUEUE: u64 = 1;
const WORKER: u64 = 2;
const FIRST_CALL: u64 = 3;

pub(super) fn trace_id(bytes: &[u8]) -> TraceId {
    TraceId::from_bytes(bytes.try_into().unwrap_or_default())
}

fn time(micros: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(micros.try_into().unwrap_or(0))
}

fn sampled(trace: TraceId, span: u64, state: TraceState) -> SpanContext {
    SpanContext::new(trace, span.into(), TraceFlags::SAMPLED, false, state)
}

struct SpanBuilder {
    trace: TraceId,
    state: TraceState,
    project: KeyValue,
}

impl SpanBuilder {
    fn span(
        &self,
        (id, parent): (u64, u64),
        name: impl Into<Cow<'static, str>>,
        (start, end): (i64, i64),
        mut attributes: Vec<KeyValue>,
    ) -> SpanData {
        attributes.push(self.project.clone());
        SpanData {
            span_context: sampled(self.trace, id, self.state.clone()),
            parent_span_id: parent.into(),
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name: name.into(),
            start_time: time(start),
            end_time: time(end.max(start)),
            attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: SCOPE.clone(),
        }
    }
}

pub(super) fn add(spans: &mut Vec<SpanData>, engine: &Engine, mut record: SpanRecord) {
    let state =
        Some(&record.trace_state).filter(|state| !state.is_empty()).and_then(|state| state.parse().ok());
    let project =
        KeyValue::new("porpoise.project", Arc::<str>::from(Project::from_stored(&record.project).as_str()));
    let builder = SpanBuilder { trace: trace_id(&record.trace), state: state.unwrap_or_default(), project };
    let SpanRecord { span, parent, started_at, .. } = record;
    if let Some(queued_at) = record.queued_at {
        let group = KeyValue::new("porpoise.group", std::mem::take(&mut record.group));
        let name = ["QUEUED ", &record.name].concat();
        let ids = (span.wrapping_add(QUEUE), parent);
        spans.push(builder.span(ids, name, (queued_at, started_at), vec![group]));
    }
    let worker = Some(Arc::<str>::from(&*record.worker)).filter(|name| !name.is_empty());
    let worker = worker.map(|name| KeyValue::new("cicd.worker.name", name));
    if let Some(work) = record.work.take() {
        let id = span.wrapping_add(WORKER);
        let exit = record.exit_code.map(|code| KeyValue::new("process.exit.code", i64::from(code)));
        let (name, attributes) =
            (["WORKER ", &record.name].concat(), worker.iter().cloned().chain(exit).collect());
        spans.push(builder.span((id, span), name, (work.started_at, work.ended_at), attributes));
        let calls = work.calls.into_iter().zip(FIRST_CALL..);
        spans.extend(calls.map(|(call, offset)| {
            client_span(&builder, (span.wrapping_add(offset), id), &record.kind, call)
        }));
    }
    spans.push(main_span(&builder, engine, record, worker));
}

fn main_span(
    builder: &SpanBuilder,
    engine: &Engine,
    record: SpanRecord,
    worker: Option<KeyValue>,
) -> SpanData {
    let (result, run) = (record.fate(), RunId(record.run[..].try_into().unwrap_or_default()));
    let SpanRecord { name, kind, number, is_run, reason, .. } = record;
    let mut attributes = Vec::with_capacity(11);
    let (title, url) = (if is_run { ["RUN ", &name].concat() } else { name.clone() }, engine.runs.url(run));
    let id = &url[url.rfind('/').map_or(0, |slash| slash + 1)..];
    attributes.push(KeyValue::new("cicd.pipeline.run.id", id.to_owned()));
    if is_run {
        attributes.extend([
            KeyValue::new("cicd.pipeline.name", name),
            KeyValue::new("cicd.pipeline.run.url.full", url),
            KeyValue::new("cicd.pipeline.result", result.as_str()),
            KeyValue::new("porpoise.trigger", kind),
            KeyValue::new("porpoise.generation", i64::from(number)),
        ]);
    } else {
        attributes.extend([
            KeyValue::new("cicd.pipeline.task.run.id", format!("{id}/{name}/{number}")),
            KeyValue::new(
                "cicd.pipeline.task.run.url.full",
                format!("{url}?task={}", utf8_percent_encode(&name, NON_ALPHANUMERIC)),
            ),
            KeyValue::new("cicd.pipeline.task.name", name),
            KeyValue::new("cicd.pipeline.task.run.result", result.as_str()),
            KeyValue::new("cicd.pipeline.task.type", kind),
            KeyValue::new("porpoise.attempt", i64::from(number)),
        ]);
        attributes.extend(worker);
    }
    let mut status = Status::Unset;
    if matches!(result, SpanResult::Failure | SpanResult::Error | SpanResult::Timeout) {
        attributes.push(KeyValue::new("error.type", result.as_str()));
        status = Status::error(reason);
    } else if !reason.is_empty() {
        attributes.push(KeyValue::new("porpoise.reason", reason));
    }
    let mut links = SpanLinks::default();
    let contexts = record.links.iter().map(|it| sampled(trace_id(&it.trace), it.span, TraceState::NONE));
    links.links.extend(contexts.map(Link::with_context));
    SpanData {
        span_kind: if is_run { SpanKind::Server } else { SpanKind::Internal },
        status,
        links,
        ..builder.span((record.span, record.parent), title, (record.started_at, record.ended_at), attributes)
    }
}

/// It has no path, query or statement, since any of those may hold a secret.
fn client_span(builder: &SpanBuilder, ids: (u64, u64), task_type: &str, call: Call) -> SpanData {
    let key = if task_type == "http" { "http.request.method" } else { "db.system.name" };
    let mut attributes = vec![KeyValue::new(key, call.name.clone())];
    if let Ok(url) = Url::parse(&call.origin) {
        attributes.extend(url.host_str().map(|host| KeyValue::new("server.address", host.to_owned())));
        attributes
            .extend(url.port_or_known_default().map(|port| KeyValue::new("server.port", i64::from(port))));
    }
    attributes
        .extend(call.status.map(|status| KeyValue::new("http.response.status_code", i64::from(status))));
    let error = call.status.filter(|&status| status >= 400).map(|status| status.to_string());
    let error = error.or_else(|| call.failed.then(|| "_OTHER".into()));
    let status = if error.is_some() { Status::error("") } else { Status::Unset };
    attributes.extend(error.map(|error| KeyValue::new("error.type", error)));
    let span = builder.span(ids, call.name, (call.started_at, call.ended_at), attributes);
    SpanData { span_kind: SpanKind::Client, status, ..span }
}
