//! The loops that keep the store from growing. None ends.

use std::time::Duration;

use opentelemetry::metrics::Counter;
use porpoise_engine::{BackupWatch, Retention};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{backoff::ErrorBackoff, context::Context};

/// While this many runs fall due in this time, they are deleted as they do, and not in a burst every few seconds.
const BUSY_RUNS: usize = 16;
const BUSY_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) async fn delete_old_data(cx: &Context, retention: Retention) {
    let mut backoff = ErrorBackoff::new("delete old data");
    loop {
        backoff.check(cx.engine.retention.delete_due(&retention, cx.clock.now()).await).await;
        let next = Instant::now() + cx.random.poll_interval();
        // One gateway is enough for this, and two would abort each other.
        let mut is_busy = !retention.keeps_all() && cx.engine.scheduler.shards().position() == 0;
        while is_busy && Instant::now() < next {
            sleep(BUSY_INTERVAL).await;
            let deleted =
                backoff.check(cx.engine.retention.delete_old_runs(&retention, cx.clock.now()).await).await;
            is_busy = deleted.is_some_and(|deleted| deleted >= BUSY_RUNS);
        }
        sleep_until(next).await;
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
