//! What a gateway counts, for `/metrics` and for OTLP.

use std::{sync::Arc, time::Duration};

use opentelemetry::metrics::{Counter, Histogram, MeterProvider};
use opentelemetry_otlp::MetricExporter;
use opentelemetry_prometheus_text_exporter::PrometheusExporter;
use opentelemetry_sdk::metrics::{
    Instrument, SdkMeterProvider, Stream, Temporality, data::ResourceMetrics, exporter::PushMetricExporter,
};
use opentelemetry_sdk::{Resource, error::OTelSdkResult};
use porpoise_engine::{Engine, Event, Notification};
use porpoise_store::Stats;
use tokio::runtime::Handle;

use super::counts::{Counts, Instruments, seconds};
use super::gauges;
use super::series::{MAX_SERIES, Series, Shown, labelled};
use crate::clock::Clock;

/// In seconds: for work, and for commits.
const LONG: [f64; 12] = [0.01, 0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0, 86_400.0];
const SHORT: [f64; 11] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];

pub(crate) struct Metrics {
    provider: SdkMeterProvider,
    prometheus: PrometheusExporter,
    counts: Arc<Counts>,
    schedule_delay: Histogram<f64>,
    pub(super) spans_sent: Counter<u64>,
    pub(crate) spans_dropped: Counter<u64>,
}

/// Gives the instruments that have series for each project room for more than the SDK's 2,000.
fn widened(instrument: &Instrument) -> Option<Stream> {
    let is_of_install =
        ["porpoise.store.", "porpoise.spans.", "porpoise.worker"].map(|it| instrument.name().starts_with(it));
    Stream::builder()
        .with_cardinality_limit(MAX_SERIES)
        .build()
        .ok()
        .filter(|_| !is_of_install.contains(&true))
}

impl Metrics {
    pub fn new(engine: &Engine, resource: Resource, otlp: Option<MetricExporter>, clock: &Clock) -> Self {
        let prometheus = PrometheusExporter::builder().without_scope_info().build();
        let mut provider = SdkMeterProvider::builder()
            .with_resource(resource)
            .with_reader(prometheus.clone())
            .with_view(widened);
        if let Some(otlp) = otlp {
            provider = provider.with_periodic_exporter(OnRuntime(otlp, Handle::current()));
        }
        let provider = provider.build();
        let meter = provider.meter("porpoise");
        let counter = |name, about| meter.u64_counter(name).with_description(about).build();
        let histogram = |name, about, bounds: &[f64]| {
            let histogram = meter.f64_histogram(name).with_unit("s").with_description(about);
            histogram.with_boundaries(bounds.into()).build()
        };
        let duration = |name, about| histogram(name, about, &LONG);
        let of_store = |name, about, read: fn(Stats) -> u64| {
            let store = engine.store().clone();
            let counter = meter.u64_observable_counter(name).with_description(about);
            counter.with_callback(move |it| it.observe(read(store.stats()), &[])).build();
        };
        of_store("porpoise.store.commits", "Commits of this gateway", |stats| stats.commits);
        of_store("porpoise.store.conflicts", "Commits that conflicted and were tried again", |stats| {
            stats.conflicts
        });
        let commits =
            histogram("porpoise.store.commit.duration", "From sending a commit until it is durable", &SHORT);
        engine.store().time_commits(move |time| commits.record(time.as_secs_f64(), &[]));
        gauges::register(&meter, engine, clock);

        let runs = counter("porpoise.runs", "Runs that have ended");
        let run_duration = duration("cicd.pipeline.run.duration", "From a run's first start to its end");
        let late = counter("porpoise.runs.late", "Runs that have passed their deadline");
        let tasks = counter("porpoise.tasks", "Tasks and items that have ended");
        let attempts = duration("porpoise.attempt.duration", "From an attempt's start to its end");
        let waits = duration("porpoise.queue.wait", "How long attempts that have ended waited for a worker");
        let counts = Counts::new(Instruments {
            runs: Series::new("cicd.pipeline.name", Some("cicd.pipeline.result"), move |labels| {
                (runs.bind(labels), run_duration.bind(labels))
            }),
            late_runs: Series::new("cicd.pipeline.name", None, move |labels| late.bind(labels)),
            tasks: Series::new("type", Some("result"), move |labels| tasks.bind(labels)),
            attempt_duration: Series::new("type", Some("result"), move |labels| attempts.bind(labels)),
            queue_wait: Series::new("group", None, move |labels| waits.bind(labels)),
        });
        let metrics = Self {
            counts,
            schedule_delay: duration("porpoise.schedule.delay", "From a schedule's instant to its run"),
            spans_sent: counter("porpoise.spans.sent", "Spans that the collector has taken"),
            spans_dropped: counter(
                "porpoise.spans.dropped",
                "Spans that the collector refused, or did not take in time",
            ),
            provider,
            prometheus,
        };
        // An alert on a rise needs a value from before it.
        metrics.spans_dropped.add(0, &[]);
        metrics
    }

    pub(super) fn record(&self, notifications: &[Notification]) {
        self.counts.note(notifications);
        for Notification { run, plan, event, .. } in notifications {
            if matches!(event, Event::RunStarted) && run.trigger == "schedule" {
                self.schedule_delay.record(seconds(run.time, run.created_at), &labelled(&plan.project, []));
            }
        }
    }

    /// In Prometheus's text format: all series, or those that are `shown`.
    pub(crate) async fn text(&self, shown: Option<Shown>) -> std::io::Result<String> {
        self.counts.catch_up();
        let (prometheus, mut text) = (self.prometheus.clone(), Vec::new());
        let export = move || {
            prometheus.export(&mut text)?;
            let text = String::from_utf8(text).map_err(std::io::Error::other)?;
            Ok(shown.map(|shown| shown.filter(&text)).unwrap_or(text))
        };
        tokio::task::spawn_blocking(export).await?
    }

    /// Sends the last figures.
    pub(crate) async fn stop(&self) {
        self.counts.catch_up();
        let provider = self.provider.clone();
        let _ = tokio::task::spawn_blocking(move || provider.shutdown()).await;
    }
}

/// The SDK exports from a thread of its own, and the exporter's client needs the runtime.
struct OnRuntime(MetricExporter, Handle);

impl PushMetricExporter for OnRuntime {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        let result = self.1.block_on(self.0.export(metrics));
        result.inspect_err(|error| tracing::warn!(%error, "cannot send metrics"))
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self) -> Temporality {
        self.0.temporality()
    }
}
