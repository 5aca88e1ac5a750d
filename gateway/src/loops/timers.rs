//! The loops that fire timers and schedules. Every gateway runs them, and each fires once whichever gets to it.

use std::time::Duration;

use porpoise_engine::Error;
use porpoise_schema::keys;

use crate::{backoff::ErrorBackoff, context::Context};

const TURN: Duration = Duration::from_millis(200);

/// Each has a loop of its own, so that a crowd of schedules delays no timeout.
#[derive(Clone, Copy)]
enum Index {
    Timers,
    Schedules,
}

pub(super) async fn fire_timers(cx: &Context) {
    run(cx, Index::Timers, "fire timers").await;
}

pub(crate) async fn fire_schedules(cx: &Context) {
    run(cx, Index::Schedules, "fire schedules").await;
}

async fn run(cx: &Context, index: Index, action: &'static str) {
    let mut backoff = ErrorBackoff::new(action);
    loop {
        backoff.check(pass(cx, index).await).await;
    }
}

async fn pass(cx: &Context, index: Index) -> Result<(), Error> {
    let Context { engine, clock, .. } = cx;
    let signal = match index {
        Index::Timers => keys::timer_signal(),
        Index::Schedules => keys::alarm_signal(),
    };
    // Read first, so that a timer set during the pass ends the wait.
    let seen = engine.peek(&signal).await?;
    let first = match index {
        Index::Timers => engine.first_timer(clock.now()).await?,
        Index::Schedules => engine.first_alarm(clock.now()).await?,
    };
    match first {
        Some((key, Duration::ZERO)) if is_left_to_us(cx, &key).await? => {
            while match index {
                Index::Timers => engine.fire_timers(clock.now()).await? == Some(Duration::ZERO),
                Index::Schedules => engine.fire_schedules(clock.now()).await?,
            } {
                tokio::task::yield_now().await;
            }
        }
        Some((_, Duration::ZERO)) => {}
        _ => {
            let poll = cx.random.poll_interval();
            engine
                .store()
                .watch(&signal, seen.as_deref(), first.map_or(poll, |(_, next)| next.min(poll)))
                .await;
        }
    }
    Ok(())
}

/// Gateways that all fired a timer at once would abort each other, so each gives those before it a
/// moment first.
async fn is_left_to_us(cx: &Context, key: &[u8]) -> Result<bool, Error> {
    let place = cx.engine.shards().place();
    if place == 0 {
        return Ok(true);
    }
    tokio::time::sleep(TURN * place).await;
    Ok(cx.engine.peek(key).await?.is_some())
}
