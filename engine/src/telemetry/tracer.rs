//! Runs' traces, and the spans that a commit stores.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use porpoise_schema::record::{CHUNK_BYTES, Link, Run, SpanBatch, SpanRecord, SpanResult, Trace, span_id};
use porpoise_schema::{AttemptId, Project, RunId, keys};
use porpoise_store::Transaction;
use prost::Message;

use super::observer::{Event, Notification, Observer};
use crate::{plan::RUN, rules::reason::shorten, time::Now};

const SPANS_A_KEY: usize = 64;

/// The span of a run's present generation, if that is recorded.
pub(crate) fn link_to(id: RunId, run: &Run) -> Option<Link> {
    let trace = run.trace.as_ref().filter(|trace| trace.is_recorded())?;
    Some(Link { trace: trace.id.clone(), span: span_id(id, run.generation, RUN, 0) })
}

/// The trace of a run that `attempt` starts.
pub(crate) fn child_trace(run: &Run, attempt: AttemptId) -> Option<Trace> {
    let trace = run.trace.as_ref()?;
    Some(Trace { parent: trace.span_for(attempt), retried_at: None, earlier: None, ..trace.clone() })
}

fn span_of(notification: &Notification, now: Now) -> Option<SpanRecord> {
    let Notification { id, run, plan, event } = notification;
    let trace = run.trace.as_ref().filter(|trace| trace.is_recorded())?;
    let (result, reason) = notification.result()?;
    let of_task = |task: u32| SpanRecord {
        parent: span_id(*id, run.generation, RUN, 0),
        name: plan.name(task).into_owned(),
        kind: plan.task(task).body.type_name().into(),
        ..SpanRecord::default()
    };
    let own = match event {
        Event::RunStarted | Event::RunLate => return None,
        Event::RunEnded => SpanRecord {
            span: span_id(*id, run.generation, RUN, 0),
            parent: trace.parent,
            name: Project::plain(&run.workflow).into(),
            kind: run.trigger.clone(),
            is_run: true,
            number: run.generation,
            started_at: trace.retried_at.unwrap_or(run.created_at),
            links: trace.earlier.iter().cloned().collect(),
            ..SpanRecord::default()
        },
        Event::AttemptEnded { task, queued_at, attempt, work, links } => SpanRecord {
            span: trace.span_for(AttemptId { run: *id, task: *task, number: attempt.number }),
            number: attempt.number,
            started_at: attempt.started_at,
            links: links.clone(),
            queued_at: *queued_at,
            group: plan.task(*task).group.clone(),
            worker: attempt.worker.clone(),
            work: work.clone(),
            exit_code: attempt.end.as_ref()?.exit_code,
            ..of_task(*task)
        },
        Event::TaskEnded { task, unattempted, .. } => {
            let started_at = unattempted.as_ref()?.1.unwrap_or(now.wall);
            SpanRecord { span: span_id(*id, run.generation, *task, 0), started_at, ..of_task(*task) }
        }
    };
    Some(SpanRecord {
        trace: trace.id.clone(),
        trace_state: trace.state.clone(),
        run: id.0.into(),
        project: plan.project.to_stored(),
        ended_at: now.wall.max(own.started_at),
        fate: result.into(),
        reason: if result == SpanResult::Success { String::new() } else { shorten(reason.into()) },
        ..own
    })
}

pub(crate) struct Tracer {
    pub observer: Option<Arc<dyn Observer>>,
    /// Tells apart the keys of spans that are stored at one time.
    serial: AtomicU64,
}

impl Tracer {
    pub fn new(observer: Option<Arc<dyn Observer>>) -> Self {
        Self { observer, serial: AtomicU64::default() }
    }

    /// The observer, if it wants spans.
    fn sampler(&self) -> Option<&dyn Observer> {
        self.observer.as_deref().filter(|observer| observer.is_tracing())
    }

    /// A trace of the run's own, if tracing is on.
    pub fn new_trace(&self, id: RunId, generation: u32) -> Option<Trace> {
        let observer = self.sampler()?;
        let id = Trace::own_id(id, generation);
        Some(Trace { sampled: observer.samples(&id, None), id, ..Trace::default() })
    }

    /// A retry may come days later, so it has a trace of its own, which links to the one before.
    pub fn retry_trace(&self, id: RunId, earlier: &Run, now: Now) -> Option<Trace> {
        let (trace, link) = (self.new_trace(id, earlier.generation + 1)?, link_to(id, earlier));
        Some(Trace {
            sampled: trace.sampled || link.is_some(),
            retried_at: Some(now.wall),
            earlier: link,
            ..trace
        })
    }

    /// The trace of a run that continues its caller's.
    pub fn continued(&self, caller: Trace) -> Trace {
        match self.sampler() {
            Some(observer) => Trace { sampled: observer.samples(&caller.id, Some(caller.sampled)), ..caller },
            None => Trace { passed_on: true, ..caller },
        }
    }

    pub fn store_spans(&self, tx: &Transaction, shard: u32, notifications: &[Notification], now: Now) {
        let traced = if self.sampler().is_some() { notifications } else { &[] };
        let mut spans = traced.iter().filter_map(|notification| span_of(notification, now)).peekable();
        while spans.peek().is_some() {
            let (mut all, mut bytes) = (Vec::new(), 0);
            while let Some(span) = spans.next_if(|_| all.len() < SPANS_A_KEY && bytes < CHUNK_BYTES) {
                bytes += span.encoded_len();
                all.push(span);
            }
            let value = SpanBatch { all }.encode_to_vec();
            tx.add(keys::span_bytes(), value.len() as i64);
            tx.set(keys::spans(shard, now.wall, self.serial.fetch_add(1, Ordering::Relaxed)), value);
        }
    }
}
