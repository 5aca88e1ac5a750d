//! What a large import costs a function once its process is warm.

use futures::future::try_join_all;

use super::basic::warm_drivers;
use crate::error::Result;
use crate::load::{Driver, Load, Scheduler, keep_running};
use crate::python;
use crate::report::Sample;
use crate::schedulers::Porpoise;
use crate::shape::{DIAMOND, Shape};
use crate::system::{Setup, System};

/// The two sides take short turns, since the machine's speed drifts by more than they should differ.
const TURNS: u32 = 5;

/// The rate with pandas, the rate without it, and their ratio.
pub async fn measure(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    let (python, mut plain) = (python::with_packages().await?, System::new(setup)?);
    let mut sides = [
        Side::start(Porpoise::new(system, setup).with_python(&python), &["pandas"], load).await?,
        Side::start(Porpoise::new(&mut plain, setup).with_python(&python), &[], load).await?,
    ];
    for _ in 0..TURNS {
        for side in &mut sides {
            let (drivers, totals) = keep_running(side.drivers.split_off(0), load.duration / TURNS).await?;
            side.drivers = drivers;
            side.runs += totals.runs;
            side.seconds += totals.seconds;
        }
    }
    try_join_all(sides.iter_mut().flat_map(|side| &mut side.drivers).map(Driver::check_runs)).await?;
    let [with, without] = sides.map(|side| (side.runs * side.tasks) as f64 / side.seconds);
    plain.stop().await?;
    Ok(Sample::all([("tasks/s, with", with), ("tasks/s, without", without), ("ratio", with / without)]))
}

struct Side<D> {
    drivers: Vec<D>,
    /// Of one run.
    tasks: usize,
    runs: usize,
    seconds: f64,
}

impl<D: Driver> Side<D> {
    async fn start(mut scheduler: impl Scheduler<Driver = D>, imports: &[&str], load: Load) -> Result<Self> {
        let shape = Shape::functions(&DIAMOND, imports);
        scheduler.launch(&shape).await?;
        // The imports take up the first warm-up.
        try_join_all(warm_drivers(&scheduler, load).await?.iter_mut().map(Driver::check_runs)).await?;
        Ok(Self {
            drivers: warm_drivers(&scheduler, load).await?,
            tasks: shape.tasks(),
            runs: 0,
            seconds: 0.0,
        })
    }
}
