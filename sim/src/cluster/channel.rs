//! The service behind every channel. While there are faults it may be slow or down, or lose its answer.

use std::{sync::Arc, time::Duration};

use porpoise_engine::Unsent;
use porpoise_schema::api::Alert;
use tokio::time::sleep;

use crate::{scenario::FAULT_PERIOD, world::World};

pub(super) async fn receive_alert(world: Arc<World>, alert: Alert) -> Result<(), Unsent> {
    let fails = || world.now() < FAULT_PERIOD && world.rng.percent(15);
    let unsent = |reason: &str| Err(Unsent { reason: reason.into(), is_refusal: false, retry_after: None });
    sleep(world.rng.up_to(Duration::from_millis(*world.rng.pick(&[10, 10, 1000])))).await;
    if fails() {
        world.count("alerts refused");
        return unsent("it is down");
    }
    world.trace(format_args!("a channel takes {}: {}", alert.id, alert.title));
    world.check(|checker| checker.handle_alert(&alert));
    if fails() { unsent("its answer is lost") } else { Ok(()) }
}
