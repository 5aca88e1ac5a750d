//! The loops that keep the store from growing. None ends.

use opentelemetry::metrics::Counter;
use porpoise_engine::{BackupWatch, Retention};
use tokio::time::sleep;

use crate::{backoff::ErrorBackoff, context::Context};

pub(crate) async fn delete_old_data(cx: &Context, retention: Retention) {
    let mut backoff = ErrorBackoff::new("delete old data");
    loop {
        backoff.check(cx.engine.retention.delete_due(&retention, cx.clock.now()).await).await;
        sleep(cx.random.poll_interval()).await;
    }
}

pub(crate) async fn end_abandoned_backups(cx: &Context) {
    let (mut backoff, mut watch) = (ErrorBackoff::new("watch for abandoned backups"), BackupWatch::default());
    loop {
        backoff.check(watch.check(cx.engine.store()).await).await;
        sleep(cx.random.poll_interval()).await;
    }
}

/// This is apart from the export, which a collector can hold up.
pub(crate) async fn drop_old_spans(cx: &Context, counter: Counter<u64>) {
    let mut backoff = ErrorBackoff::new("drop old spans");
    loop {
        if let Some(dropped @ 1..) = backoff.check(cx.engine.spans.shed(cx.clock.now()).await).await {
            counter.add(dropped as u64, &[]);
            tracing::warn!(dropped, "dropping spans that no collector has taken");
        }
        sleep(cx.random.poll_interval()).await;
    }
}
