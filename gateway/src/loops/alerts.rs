//! The loops that send alerts and look for stuck runs. Every gateway runs them, and neither ends.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use futures::{StreamExt, stream::FuturesUnordered};
use porpoise_engine::{Destination, Error, Reading, Signal, Turn, Unsent};
use porpoise_schema::api::Alert;
use tokio::time::sleep;

use crate::{backoff::ErrorBackoff, channels, context::Context};

/// In a flood the signal moves with every commit, and is heeded only this often.
const PAUSE: Duration = Duration::from_millis(100);

/// Tries once to send one message.
pub(crate) type Deliver<'a> = dyn Fn(Destination, Alert) -> BoxFuture<'a, Result<(), Unsent>> + Sync + 'a;

/// Each channel is sent to by itself, so that one that hangs holds up no other.
pub(crate) async fn send_alerts<'a>(cx: &'a Context, send: &'a Deliver<'a>) {
    let (mut served, mut senders) = (BTreeSet::new(), FuturesUnordered::new());
    let mut looking = waiting_channels(cx, None).boxed();
    loop {
        tokio::select! {
            biased;
            Some(channel) = senders.next() => {
                served.remove(&channel);
                // An alert may have come since it found none.
                looking = waiting_channels(cx, None).boxed();
            }
            (seen, channels) = &mut looking => {
                let new = channels.into_iter().filter(|channel| served.insert(channel.clone()));
                senders.extend(new.map(|channel| empty_outbox(cx, channel, send)));
                looking = waiting_channels(cx, Some(seen)).boxed();
            }
        }
    }
}

/// Once the signal has moved `since` a reading, if one is given.
async fn waiting_channels(cx: &Context, since: Option<Reading>) -> (Reading, Vec<String>) {
    if let Some(since) = since {
        sleep(PAUSE).await;
        cx.engine.signals.changed(&since, cx.random.poll_interval()).await;
    }
    let mut backoff = ErrorBackoff::new("look for alerts to send");
    loop {
        let read = async {
            Ok::<_, Error>((cx.engine.signals.read(Signal::Alert).await?, cx.engine.outbox.channels().await?))
        };
        if let Some(found) = backoff.check(read.await).await {
            return found;
        }
    }
}

async fn empty_outbox<'a>(cx: &Context, channel: String, send: &Deliver<'a>) -> String {
    let mut backoff = ErrorBackoff::new("take alerts from the outbox");
    while backoff.check(take_turn(cx, &channel, send).await).await != Some(true) {}
    channel
}

/// Returns whether nothing waits.
async fn take_turn<'a>(cx: &Context, channel: &str, send: &Deliver<'a>) -> Result<bool, Error> {
    let Context { engine, clock, .. } = cx;
    let seen = engine.signals.read(Signal::Alert).await?;
    match engine.outbox.begin_try(channel, channels::pace, cx.random.epoch(), clock.now()).await? {
        Turn::Done => return Ok(true),
        Turn::Wait(time) => {
            sleep(time.min(PAUSE)).await;
            if time > PAUSE {
                engine.signals.changed(&seen, (time - PAUSE).min(cx.random.poll_interval())).await;
            }
        }
        Turn::Send(outgoing) => {
            let outcome = match outgoing.to.clone() {
                Ok(to) => send(to, outgoing.alert.clone()).await,
                Err(reason) => Err(Unsent { reason, is_refusal: false, retry_after: None }),
            };
            if let Err(Unsent { reason, .. }) = &outcome {
                tracing::warn!(channel, alert = outgoing.alert.title, reason, "cannot send an alert");
            }
            engine.outbox.end_try(&outgoing, &outcome, clock.now()).await?;
        }
    }
    Ok(false)
}

pub(crate) async fn find_stuck_runs(cx: &Context) {
    let mut backoff = ErrorBackoff::new("look for stuck runs");
    loop {
        sleep(cx.random.poll_interval()).await;
        backoff.check(cx.engine.stuck_runs.check(cx.clock.now()).await).await;
    }
}
