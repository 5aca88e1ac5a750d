//! Receives the events of each commit, and decides which traces are sampled.

use std::sync::Arc;

use axum::http::HeaderMap;
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, TraceContextExt, TraceFlags, TraceId};
use opentelemetry::{Context, propagation::TextMapPropagator};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Config, SamplingDecision, ShouldSample};
use porpoise_engine::{Engine, Event, Notification, Observer};
use porpoise_schema::Project;
use porpoise_schema::record::{SpanResult, Trace};

use super::{export::Exporter, export_thread::ExportThread, metrics::Metrics, settings::Otlp, spans};
use crate::clock::Clock;

/// W3C Trace Context has every system pass on this much.
const MAX_STATE_BYTES: usize = 512;

pub(crate) struct Telemetry {
    pub metrics: Metrics,
    /// These two are there if traces are on.
    exporter: Option<Arc<Exporter>>,
    sampler: Option<Box<dyn ShouldSample>>,
}

impl Telemetry {
    pub(crate) fn new(engine: &Engine, clock: &Clock, otlp: Otlp) -> Arc<Self> {
        let Otlp { resource, spans, metrics } = otlp;
        let metrics = Metrics::new(engine, resource, metrics, clock);
        let exporter =
            spans.map(|spans| Exporter::new(spans, engine.clone(), clock.clone(), &metrics)).map(Arc::new);
        Arc::new(Self { sampler: exporter.as_ref().map(|_| Config::default().sampler), exporter, metrics })
    }

    /// `None` if traces are off.
    pub(crate) fn start_export(&self) -> std::io::Result<Option<ExportThread>> {
        self.exporter.clone().map(ExportThread::start).transpose()
    }
}

impl Observer for Telemetry {
    fn is_tracing(&self) -> bool {
        self.exporter.is_some()
    }

    fn samples(&self, trace: &[u8], caller: Option<bool>) -> bool {
        let trace = spans::trace_id(trace);
        let parent = caller.map(|sampled| {
            let flags = TraceFlags::default().with_sampled(sampled);
            let span = SpanContext::new(trace, SpanId::from(1), flags, true, Default::default());
            Context::new().with_remote_span_context(span)
        });
        let Some(sampler) = &self.sampler else { return false };
        let result = sampler.should_sample(parent.as_ref(), trace, "RUN", &SpanKind::Server, &[], &[]);
        result.decision == SamplingDecision::RecordAndSample
    }

    fn observe(&self, notifications: &[Notification]) {
        self.metrics.record(notifications);
        notifications.iter().for_each(log);
    }
}

/// What went wrong is logged as information, and the rest only for debugging.
fn log(notification: &Notification) {
    let Notification { id, run, plan, event } = notification;
    let (result, reason) = notification.result().unwrap_or((SpanResult::Success, ""));
    let (message, task, attempt) = match event {
        Event::RunStarted => ("a run has started", None, None),
        Event::RunLate => ("a run is late", None, None),
        Event::RunEnded => ("a run has ended", None, None),
        Event::AttemptEnded { task, attempt, .. } => {
            ("an attempt has ended", Some(*task), Some(attempt.number))
        }
        Event::TaskEnded { .. } => return,
    };
    macro_rules! line {
        ($level:ident) => {
            tracing::$level!(
                run = %id,
                project = Some(plan.project.as_str()).filter(|_| !plan.project.is_default()),
                workflow = Project::plain(&run.workflow),
                task = task.map(|task| plan.name(task)).as_deref(),
                attempt,
                result = notification.result().map(|_| result.as_str()),
                reason = Some(reason).filter(|reason| !reason.is_empty()),
                trace_id = run.trace.as_ref().map(Trace::hex),
                "{message}"
            )
        };
    }
    if result == SpanResult::Success && !matches!(event, Event::RunLate) { line!(debug) } else { line!(info) }
}

/// The trace that a request names. One that is malformed is ignored, as the standard says.
pub(crate) fn caller_trace(headers: &HeaderMap) -> Option<Trace> {
    let read = |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
    let state = read("tracestate").filter(|(_, state)| state.len() <= MAX_STATE_BYTES);
    let carrier =
        std::collections::HashMap::<_, _>::from_iter([read("traceparent")?].into_iter().chain(state));
    let context = TraceContextPropagator::new().extract(&carrier);
    let span = context.span();
    let caller = Some(span.span_context()).filter(|caller| caller.trace_id() != TraceId::INVALID)?;
    Some(Trace {
        id: caller.trace_id().to_bytes().into(),
        parent: u64::from_be_bytes(caller.span_id().to_bytes()),
        sampled: caller.is_sampled(),
        state: caller.trace_state().header(),
        ..Trace::default()
    })
}
