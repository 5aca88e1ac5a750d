//! The loops that fire timers and schedules. Every gateway runs them, and each fires once whichever gets to it.

use std::time::Duration;

use porpoise_engine::Error;
use porpoise_schema::keys;

use crate::{Node, node::Trouble};

const TURN: Duration = Duration::from_millis(200);

/// Each has a loop of its own, so that a crowd of schedules delays no timeout.
#[derive(Clone, Copy)]
enum Index {
    Timers,
    Schedules,
}

pub(crate) async fn run(node: &Node) {
    watch(node, Index::Timers, "fire timers").await;
}

impl Node {
    /// Never ends. Without it, this gateway starts no scheduled run.
    pub async fn keep_schedules(&self) {
        watch(self, Index::Schedules, "fire schedules").await;
    }
}

async fn watch(node: &Node, index: Index, doing: &'static str) {
    let mut trouble = Trouble::new(doing);
    loop {
        trouble.note(pass(node, index).await).await;
    }
}

async fn pass(node: &Node, index: Index) -> Result<(), Error> {
    let Node { engine, clock, .. } = node;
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
        Some((key, Duration::ZERO)) if is_left_to_us(node, &key).await? => {
            while match index {
                Index::Timers => engine.fire_timers(clock.now()).await? == Some(Duration::ZERO),
                Index::Schedules => engine.fire_schedules(clock.now()).await?,
            } {
                tokio::task::yield_now().await;
            }
        }
        Some((_, Duration::ZERO)) => {}
        _ => {
            let poll = node.poll();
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
async fn is_left_to_us(node: &Node, key: &[u8]) -> Result<bool, Error> {
    let place = node.engine.shards().place();
    if place == 0 {
        return Ok(true);
    }
    tokio::time::sleep(TURN * place).await;
    Ok(node.engine.peek(key).await?.is_some())
}
