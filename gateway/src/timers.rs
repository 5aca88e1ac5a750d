//! The loop that fires timers. Every gateway runs one, and a timer fires once whichever gets to it.

use std::time::Duration;

use porpoise_engine::Error;
use porpoise_schema::keys;

use crate::{Node, node::Trouble};

const TURN: Duration = Duration::from_millis(200);

pub(crate) async fn run(node: &Node) {
    let mut trouble = Trouble::new("fire timers");
    loop {
        trouble.note(pass(node).await).await;
    }
}

async fn pass(node: &Node) -> Result<(), Error> {
    let signal = keys::timer_signal();
    // Read first, so that a timer set during the pass ends the wait.
    let seen = node.engine.peek(&signal).await?;
    let first = node.engine.first_timer(node.clock.now()).await?;
    match first {
        Some((key, Duration::ZERO)) if is_left_to_us(node, &key).await? => {
            while node.engine.fire_timers(node.clock.now()).await? == Some(Duration::ZERO) {
                tokio::task::yield_now().await;
            }
        }
        Some((_, Duration::ZERO)) => {}
        _ => {
            let poll = node.poll();
            node.engine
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
