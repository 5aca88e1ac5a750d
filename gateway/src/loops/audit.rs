//! The loops that tend the audit log. Neither ends.

use std::time::Duration;

use tokio::time::sleep;

use crate::{backoff::ErrorBackoff, context::Context};

pub(crate) async fn delete_old_entries(cx: &Context, life: Duration) {
    let mut backoff = ErrorBackoff::new("delete old entries of the audit log");
    loop {
        backoff.check(cx.engine.retention.delete_old_entries(life, cx.clock.now()).await).await;
        sleep(cx.random.poll_interval()).await;
    }
}

pub(crate) async fn count_refusals(cx: &Context) {
    let mut backoff = ErrorBackoff::new("count refusals in the audit log");
    loop {
        for count in cx.refusal_limits.poll_counts(cx.clock.now()) {
            while backoff.check(cx.engine.audit.record_refusal(&count).await).await.is_none() {}
        }
        sleep(Duration::from_secs(2)).await;
    }
}
