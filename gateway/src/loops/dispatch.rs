//! Commits the dispatcher's batches. One is staged while those before it are made durable.

use std::collections::VecDeque;
use std::future::pending;

use futures::future::{BoxFuture, FutureExt};
use porpoise_engine::{Batch, Error, Signal, Staged};
use tokio::time::sleep_until;

use crate::dispatcher::{Batcher, Inbox, Message, Replies};
use crate::{backoff::ErrorBackoff, context::Context};

/// A batch that has been staged, and whose outcome has not been delivered.
struct InFlight<'a> {
    batch: Batch,
    replies: Replies,
    staged: Staged<'a>,
}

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
    let (mut batcher, pipeline) = (Batcher::default(), &cx.engine.scheduler.pipeline());
    let (mut in_flight, mut staging) = (VecDeque::<InFlight>::new(), None::<BoxFuture<InFlight>>);
    loop {
        while let Ok(message) = inbox.try_recv() {
            batcher.handle(message);
        }
        let pipelining = pipeline.pipelining();
        if staging.is_none() {
            let under_way = Vec::from_iter(in_flight.iter().map(|it| &it.batch));
            staging = batcher.take_batch(&under_way, pipelining).map(|(batch, replies)| {
                async move {
                        InFlight { staged: pipeline.stage(&batch, cx.clock.now()).await, batch, replies }
                    }
                    .boxed()
            });
        }
        // Otherwise each message would wake this thread for nothing.
        let has_room = staging.is_none() && Batcher::has_room(in_flight.len(), pipelining);
        let has_idle_slots = staging.is_none() && in_flight.is_empty() && batcher.has_free_slots();
        if has_idle_slots {
            cx.dispatcher.idle.notify_one();
        }
        tokio::select! {
            biased;
            has_committed = or_never(in_flight.front_mut().map(|first| first.staged.settle())) => {
                if !has_committed && let Some(staging) = staging.take() {
                    in_flight.push_back(staging.await);
                }
                let count = if has_committed { 1 } else { in_flight.len() };
                backoff.check(finish(cx, &mut batcher, in_flight.drain(..count).collect()).await).await;
                // On a store that answers at once, nothing else here would get a turn.
                tokio::task::coop::consume_budget().await;
            }
            staged = or_never(staging.as_mut()) => {
                staging = None;
                staged.staged.expected().inspect(|outcome| batcher.expect(outcome));
                in_flight.push_back(staged);
            }
            message = inbox.recv(), if has_room => match message {
                Some(message) => batcher.handle(message),
                None => return,
            },
            () = or_never(batcher.recheck_at.filter(|_| has_idle_slots).map(sleep_until)) => {
                batcher.handle(Message::CheckQueue)
            }
        }
    }
}

/// Delivers their outcomes in order. Those that have not committed are tried again, one at a time.
async fn finish(cx: &Context, batcher: &mut Batcher, mut batches: Vec<InFlight<'_>>) -> Result<(), Error> {
    let mut committed = Vec::new();
    for InFlight { staged, .. } in &mut batches {
        committed.push(staged.settle().await);
    }
    let mut result = Ok(());
    for (InFlight { batch, replies, staged }, has_committed) in batches.into_iter().zip(committed) {
        let outcome = match &result {
            Err(error) if !has_committed => Err(Error::clone(error)),
            _ => staged.finish(&batch, cx.clock.now()).await,
        };
        match outcome {
            Ok(outcome) => {
                if !has_committed {
                    batcher.forget_expectations();
                    batcher.expect(&outcome);
                }
                batcher.deliver(&batch, replies, outcome);
            }
            Err(error) => {
                batcher.fail_all(replies, &error);
                result = Err(error);
            }
        }
    }
    result
}

async fn or_never<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}
