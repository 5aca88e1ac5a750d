//! What a large import costs a function once its process is warm.

use super::{basic::warm_drivers, common::DIAMOND_TASKS};
use crate::error::Result;
use crate::load::{Load, Scheduler, check_all, take_turns};
use crate::python;
use crate::report::Sample;
use crate::schedulers::Porpoise;
use crate::shape::{DIAMOND, Shape};
use crate::system::{Setup, System};

/// The rate with pandas, the rate without it, and their ratio.
pub async fn measure(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    let (python, mut plain) = (python::with_packages().await?, System::new(setup)?);
    let mut sides = [
        start(Porpoise::new(system, setup).with_python(&python), &["pandas"], load).await?,
        start(Porpoise::new(&mut plain, setup).with_python(&python), &[], load).await?,
    ];
    let rates = take_turns(&mut sides, load.duration).await?;
    check_all(sides.iter_mut().flatten()).await?;
    let [with, without] = [0, 1].map(|side| rates[side] * DIAMOND_TASKS as f64);
    plain.stop().await?;
    Ok(Sample::all([("tasks/s, with", with), ("tasks/s, without", without), ("ratio", with / without)]))
}

async fn start<S: Scheduler>(mut scheduler: S, imports: &[&str], load: Load) -> Result<Vec<S::Driver>> {
    scheduler.launch(&Shape::functions(&DIAMOND, imports)).await?;
    // The imports take up the first warm-up.
    check_all(&mut warm_drivers(&scheduler, load).await?).await?;
    warm_drivers(&scheduler, load).await
}
