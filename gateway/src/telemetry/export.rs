//! Sending stored spans to the collector. They are deleted only once it has taken them or refused them for
//! good, so one may come twice.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use futures::{StreamExt, stream};
use opentelemetry::metrics::Counter;
use porpoise_engine::{Engine, Error, SpanBatchId, SpanCursor};
use porpoise_schema::record::SpanRecord;

use super::collector::{Answer, Collector};
use super::{metrics::Metrics, settings::number, spans};
use crate::{backoff::ErrorBackoff, clock::Clock};

const DEFAULT_DELAY_MS: u64 = 1000;
const DEFAULT_BATCH: usize = 512;
const BATCHES_AT_ONCE: usize = 4;
/// How long after it was due another gateway's span is taken to have been left behind.
const ORPHANED_AFTER: Duration = Duration::from_secs(5);
/// The pause after a failure doubles up to this, unless the collector asks for a longer one.
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
const LONGEST_THROTTLE: Duration = Duration::from_secs(600);
const MAX_REASON_BYTES: usize = 1 << 10;
/// How many passes go by between two lines about spans that are refused.
const PASSES_PER_WARNING: u32 = 60;

pub(crate) struct Exporter {
    collector: Collector,
    engine: Engine,
    clock: Clock,
    sent: Counter<u64>,
    dropped: Counter<u64>,
    delay: Duration,
    batch: usize,
}

/// What one pass leaves for the next.
#[derive(Default)]
struct Progress {
    /// Where each shard's pass failed. The next goes on from there, so that spans which always fail hold up no others.
    resume_at: BTreeMap<u32, SpanCursor>,
    /// How long the collector has asked to be left alone.
    throttle: Duration,
    passes_until_warning: u32,
}

impl Progress {
    fn warn(&mut self, dropped: u64, why: &str) {
        if self.passes_until_warning == 0 && (dropped > 0 || !why.is_empty()) {
            self.passes_until_warning = PASSES_PER_WARNING;
            let message =
                if dropped > 0 { "has refused spans, which are dropped" } else { "gives a warning" };
            tracing::warn!(dropped, reason = truncated(why), "the collector {message}");
        }
    }
}

fn truncated(why: &str) -> &str {
    &why[..why.floor_char_boundary(MAX_REASON_BYTES)]
}

impl Exporter {
    pub(super) fn new(collector: Collector, engine: Engine, clock: Clock, metrics: &Metrics) -> Self {
        let (sent, dropped) = (metrics.spans_sent.clone(), metrics.spans_dropped.clone());
        let delay = number("OTEL_BSP_SCHEDULE_DELAY").unwrap_or(DEFAULT_DELAY_MS);
        let delay = Duration::from_millis(delay.clamp(10, 60_000));
        let batch = number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").unwrap_or(DEFAULT_BATCH);
        Self { collector, engine, clock, sent, dropped, delay, batch }
    }

    /// Never ends.
    pub(super) async fn run(&self) {
        let (mut errors, mut progress, mut backoff) =
            (ErrorBackoff::new("send spans"), Progress::default(), Duration::ZERO);
        loop {
            let throttle = std::mem::take(&mut progress.throttle).min(LONGEST_THROTTLE);
            tokio::time::sleep(self.delay.max(throttle) + backoff.mul_f64(rand::random_range(0.5..1.0)))
                .await;
            progress.passes_until_warning = progress.passes_until_warning.saturating_sub(1);
            backoff = match errors.check(self.pass(&mut progress).await).await {
                Some(()) => Duration::ZERO,
                None => (backoff * 2).max(self.delay).min(LONGEST_BACKOFF),
            };
        }
    }

    pub(super) async fn flush(&self) {
        if let Err(error) = self.pass(&mut Progress::default()).await {
            tracing::warn!(%error, "cannot send the last spans");
        }
    }

    async fn pass(&self, progress: &mut Progress) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let own = self.engine.scheduler.shards().own();
        let mut earlier = std::mem::take(&mut progress.resume_at);
        let mut outcome = Ok(());
        for shard in self.engine.spans.shards().await? {
            let age = if shard == own { Duration::ZERO } else { self.delay + ORPHANED_AFTER };
            let end = self.clock.now().wall + 1 - age.as_micros() as i64;
            let mut unread = SpanCursor::new(shard, end, earlier.remove(&shard));
            while !unread.is_done() {
                let page = self.engine.spans.next_page(&mut unread).await?;
                if let Some(refusal) = self.send(page, progress).await? {
                    progress.resume_at.extend((!unread.is_done()).then_some((shard, unread)));
                    outcome = Err(refusal.into());
                    break;
                }
            }
            if !progress.throttle.is_zero() {
                break;
            }
        }
        outcome
    }

    /// Returns what the collector said, if some are to be sent again.
    async fn send(
        &self,
        page: Vec<(SpanBatchId, Vec<SpanRecord>)>,
        progress: &mut Progress,
    ) -> Result<Option<String>, Error> {
        let size = |records: &[SpanRecord]| records.iter().map(SpanRecord::span_count).sum::<usize>();
        let mut page = page.into_iter().peekable();
        let batches = std::iter::from_fn(move || {
            let (mut ids, mut spans) = (Vec::new(), Vec::new());
            while let Some((id, records)) =
                page.next_if(|(_, it)| ids.is_empty() || spans.len() + size(it) <= self.batch)
            {
                records.into_iter().for_each(|record| spans::add(&mut spans, &self.engine, record));
                ids.push(id);
            }
            (!ids.is_empty()).then_some((ids, spans))
        });
        let (refusal, mut settled) = (RefCell::new(None), Vec::new());
        let exports = batches
            .take_while(|_| refusal.borrow().is_none())
            .map(|(ids, spans)| async move { (ids, spans.len() as u64, self.collector.send(spans).await) });
        let mut exports = stream::iter(exports).buffer_unordered(BATCHES_AT_ONCE);
        while let Some((ids, count, answer)) = exports.next().await {
            match answer {
                Answer::Final { rejected, why } => {
                    let dropped = rejected.min(count);
                    self.sent.add(count - dropped, &[]);
                    self.dropped.add(dropped, &[]);
                    progress.warn(dropped, &why);
                    settled.extend(ids);
                }
                Answer::Later { after, why } => {
                    progress.throttle = progress.throttle.max(after);
                    refusal.replace(Some(truncated(&why).replace(char::is_control, " ")));
                }
            }
        }
        self.engine.spans.delete(&settled).await.map(|()| refusal.take())
    }
}
