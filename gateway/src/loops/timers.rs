//! The loops that fire timers and schedules. Every gateway runs them, and each fires once whichever gets to it.
//! Each index has a loop of its own, so that a crowd of schedules delays no timeout.

use std::time::Duration;

use porpoise_engine::{Error, Signal, Timer, TimerIndex};

use crate::{backoff::ErrorBackoff, context::Context};

/// How long a gateway leaves a due timer to each of those before it.
const STAGGER: Duration = Duration::from_millis(200);

pub(crate) async fn fire_timers(cx: &Context, index: TimerIndex) {
    let mut backoff = ErrorBackoff::new(match index {
        TimerIndex::Jobs => "fire timers",
        TimerIndex::Schedules => "fire schedules",
    });
    loop {
        backoff.check(pass(cx, index).await).await;
    }
}

async fn pass(cx: &Context, index: TimerIndex) -> Result<(), Error> {
    let Context { engine, clock, .. } = cx;
    // Read first, so that a timer set during the pass ends the wait.
    let seen = engine.signals.read(Signal::Timer(index)).await?;
    let first = engine.signals.first_timer(index, clock.now()).await?;
    let Some(due) = first.as_ref().filter(|timer| timer.due_in.is_zero()) else {
        let poll = cx.random.poll_interval();
        engine.signals.changed(&seen, first.map_or(poll, |next| next.due_in.min(poll))).await;
        return Ok(());
    };
    if is_left_to_us(cx, due).await? {
        while match index {
            TimerIndex::Jobs => engine.scheduler.fire_timers(clock.now()).await? == Some(Duration::ZERO),
            TimerIndex::Schedules => engine.schedules.fire(clock.now()).await?,
        } {
            tokio::task::yield_now().await;
        }
    }
    Ok(())
}

/// Gateways that all fired a timer at once would abort each other, so each gives those before it a
/// moment first.
async fn is_left_to_us(cx: &Context, timer: &Timer) -> Result<bool, Error> {
    let rank = cx.engine.scheduler.shards().position();
    if rank == 0 {
        return Ok(true);
    }
    tokio::time::sleep(STAGGER * rank).await;
    cx.engine.signals.is_set(timer).await
}
