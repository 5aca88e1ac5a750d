//! What it costs a gateway to be further from FoundationDB.

use std::time::Duration;

use super::common::{self, DIAMOND_TASKS};
use crate::error::Result;
use crate::load::{Load, keep_running, take_turns};
use crate::report::Sample;
use crate::shape::{DIAMOND, Shape};
use crate::system::{Setup, Store, System};

const DELAY: Duration = Duration::from_millis(1);
const WARM_UP: Duration = Duration::from_secs(2);

/// Both sides go through the same kind of proxy, so that only the delay differs.
pub async fn measure(setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    if setup.store != Store::Fdb {
        return Err("it needs --store fdb".into());
    }
    let (mut systems, mut sides) = (Vec::new(), Vec::new());
    for delay in [Duration::ZERO, DELAY] {
        let system = systems.push_mut(System::at_a_distance(setup, Some(delay))?);
        system.start(setup).await?;
        system.connect(0).await?.apply(Shape::noops(&DIAMOND).file()).await?;
        sides.push(keep_running(common::clients(system, load).await?, WARM_UP).await?.0);
    }
    let rates = take_turns(&mut sides, load.duration).await?;
    // A run that is alone shows that the delay is there.
    sides.iter_mut().for_each(|clients| clients.truncate(1));
    let alone = take_turns(&mut sides, WARM_UP).await?;
    for system in &mut systems {
        system.stop().await?;
    }
    let [near, far] = [0, 1].map(|side| rates[side] * DIAMOND_TASKS as f64);
    Ok(Sample::all([
        ("tasks/s, near", near),
        ("tasks/s, far", far),
        ("ratio", far / near),
        ("ms a run alone, near", 1000.0 / alone[0]),
        ("ms a run alone, far", 1000.0 / alone[1]),
    ]))
}
