//! Commits the dispatcher's batches.

use porpoise_engine::Signal;
use tokio::time::timeout_at;

use crate::dispatcher::{Batcher, Inbox, Message};
use crate::{backoff::ErrorBackoff, context::Context};

/// Wakes the dispatcher when a commit, here or on another gateway, leaves tasks in the queue.
pub(super) async fn watch_queue(cx: &Context) {
    let mut backoff = ErrorBackoff::new("watch the queue");
    loop {
        if let Some(seen) = backoff.check(cx.engine.signals.read(Signal::Ready).await).await {
            cx.dispatcher.send(Message::CheckQueue);
            cx.engine.signals.changed(&seen, cx.random.poll_interval()).await;
            // A gateway that is busy looks at the queue with every batch anyway.
            cx.dispatcher.idle.notified().await;
        }
    }
}

pub(super) async fn run(cx: &Context, mut inbox: Inbox) {
    let mut backoff = ErrorBackoff::new("dispatch tasks");
    let mut batcher = Batcher::default();
    loop {
        if !batcher.has_work() {
            if batcher.has_free_slots() {
                cx.dispatcher.idle.notify_one();
            }
            let message = match batcher.recheck_at.filter(|_| batcher.has_free_slots()) {
                Some(time) => timeout_at(time, inbox.recv()).await.unwrap_or(Some(Message::CheckQueue)),
                None => inbox.recv().await,
            };
            let Some(message) = message else { return };
            batcher.handle(message);
        }
        while let Ok(message) = inbox.try_recv() {
            batcher.handle(message);
        }
        if batcher.has_work() {
            let (batch, replies) = batcher.take_batch();
            let result = match cx.engine.scheduler.dispatch(&batch, cx.clock.now()).await {
                Ok(outcome) => {
                    batcher.deliver(&batch, replies, outcome);
                    Ok(())
                }
                Err(error) => {
                    batcher.fail_all(replies, &error);
                    Err(error)
                }
            };
            backoff.check(result).await;
            // On a store that answers at once, nothing else here would get a turn.
            tokio::task::coop::consume_budget().await;
        }
    }
}
