//! The loop that fires timers. Every gateway runs one, and a timer fires once whichever gets to it.

use porpoise_engine::Error;
use porpoise_schema::keys;

use crate::{Node, node::Trouble};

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
    match node.engine.fire_timers(node.clock.now()).await? {
        Some(next) if next.is_zero() => tokio::task::yield_now().await,
        next => {
            let poll = node.poll();
            node.engine
                .store()
                .watch(&signal, seen.as_deref(), next.map_or(poll, |next| next.min(poll)))
                .await;
        }
    }
    Ok(())
}
