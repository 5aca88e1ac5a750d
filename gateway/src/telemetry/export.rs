//! Sending stored spans to the collector. They are deleted only once it has taken them, so one may come twice.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, stream};
use opentelemetry::metrics::Counter;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::trace::SpanExporter as _;
use porpoise_engine::{Engine, Error};
use porpoise_schema::{
    keys::{self, Key},
    record::Ending,
};

use super::{settings::variable, spans};
use crate::{Clock, node::Trouble};

const DEFAULT_DELAY_MS: u64 = 1000;
const DEFAULT_BATCH: usize = 512;
const BATCHES_AT_ONCE: usize = 4;
/// How long after it was due another gateway's span is taken to have been left behind.
const ORPHANED_AFTER: Duration = Duration::from_secs(5);

pub(crate) struct Exporter {
    otlp: SpanExporter,
    engine: Engine,
    clock: Clock,
    sent: Counter<u64>,
    delay: Duration,
    batch: usize,
}

/// Where each shard's last pass failed. The next goes on from there, so that spans which the collector
/// refuses hold up no others.
type Resumptions = BTreeMap<u32, Key>;

impl Exporter {
    pub(super) fn new(otlp: SpanExporter, engine: Engine, clock: Clock, sent: Counter<u64>) -> Self {
        let delay =
            variable("OTEL_BSP_SCHEDULE_DELAY").and_then(|it| it.parse().ok()).unwrap_or(DEFAULT_DELAY_MS);
        let batch = variable("OTEL_BSP_MAX_EXPORT_BATCH_SIZE")
            .and_then(|it| it.parse().ok())
            .unwrap_or(DEFAULT_BATCH);
        Self { otlp, engine, clock, sent, delay: Duration::from_millis(delay.clamp(10, 60_000)), batch }
    }

    /// Never ends.
    pub(super) async fn run(&self) {
        let (mut trouble, mut resumptions) = (Trouble::new("send spans"), Resumptions::new());
        loop {
            tokio::time::sleep(self.delay).await;
            trouble.note(self.pass(&mut resumptions).await).await;
        }
    }

    pub(super) async fn flush(&self) {
        if let Err(error) = self.pass(&mut Resumptions::new()).await {
            tracing::warn!(%error, "cannot send the last spans");
        }
    }

    async fn pass(
        &self,
        resumptions: &mut Resumptions,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let (own, mut earlier) = (self.engine.shards().own(), std::mem::take(resumptions));
        let mut outcome = Ok(());
        for shard in self.engine.shards_with_spans().await? {
            let age = if shard == own { Duration::ZERO } else { self.delay + ORPHANED_AFTER };
            let mut unread = keys::endings_before(shard, self.clock.now().wall + 1 - age.as_micros() as i64);
            unread.start = earlier.remove(&shard).unwrap_or(unread.start);
            while !unread.is_empty() {
                if let Some(refusal) = self.send(self.engine.unsent(&mut unread).await?).await? {
                    resumptions.extend((!unread.is_empty()).then_some((shard, unread.start)));
                    outcome = Err(refusal.into());
                    break;
                }
            }
        }
        outcome
    }

    /// Returns what the collector said, if it did not take all.
    async fn send(&self, page: Vec<(Key, Vec<Ending>)>) -> Result<Option<String>, Error> {
        let size = |endings: &[Ending]| endings.iter().map(Ending::span_count).sum::<usize>();
        let mut page = page.into_iter().peekable();
        let batches = std::iter::from_fn(move || {
            let (mut keys, mut spans) = (Vec::new(), Vec::new());
            while let Some((key, endings)) =
                page.next_if(|(_, it)| keys.is_empty() || spans.len() + size(it) <= self.batch)
            {
                endings.into_iter().for_each(|ending| spans::add(&mut spans, &self.engine, ending));
                keys.push(key);
            }
            (!keys.is_empty()).then_some((keys, spans))
        });
        let exports =
            batches.map(|(keys, spans)| async move { (keys, spans.len(), self.otlp.export(spans).await) });
        let (mut exports, mut taken, mut refusal) =
            (stream::iter(exports).buffer_unordered(BATCHES_AT_ONCE), Vec::new(), None);
        while let Some((keys, count, result)) = exports.next().await {
            match result {
                Ok(()) => {
                    self.sent.add(count as u64, &[]);
                    taken.extend(keys);
                }
                Err(error) => refusal = Some(error.to_string()),
            }
        }
        self.engine.forget_endings(&taken).await.map(|()| refusal)
    }
}
