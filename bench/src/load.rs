//! Puts load on a scheduler. The same code drives Porpoise and its peer.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use tokio::task::JoinSet;

use crate::error::Result;
use crate::shape::Shape;
use crate::usage;

/// How many runs are kept in flight, and for how long.
#[derive(Clone, Copy)]
pub struct Load {
    pub duration: Duration,
    pub in_flight: u32,
    /// How many the workload `projects` makes.
    pub projects: usize,
}

/// A scheduler under measurement.
pub trait Scheduler {
    type Driver: Driver;

    /// Starts its processes on an empty folder, and registers the workflow.
    async fn launch(&mut self, shape: &Shape) -> Result<()>;
    async fn driver(&self, number: usize) -> Result<Self::Driver>;
    fn pids(&self) -> Vec<u32>;
}

/// One connection, with one run in flight.
pub trait Driver: Send + 'static {
    /// Starts a run, and returns once it has succeeded.
    fn run(&mut self) -> impl Future<Output = Result<()>> + Send;
    /// Checks that each of its runs did all of its work. This is not timed. A driver that checks each run as it
    /// ends has nothing left to do.
    async fn check_runs(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Opens one connection for each run in flight.
pub async fn connections<T>(load: Load, connect: impl AsyncFn(usize) -> Result<T>) -> Result<Vec<T>> {
    try_join_all((0..load.in_flight as usize).map(|number| connect(number))).await
}

pub struct Totals {
    pub runs: usize,
    /// Until the last run had ended.
    pub seconds: f64,
    /// The percentage of one core that this process used.
    pub client: f64,
}

/// Each driver starts a run as its last one ends.
pub async fn keep_running<L: Driver>(drivers: Vec<L>, duration: Duration) -> Result<(Vec<L>, Totals)> {
    let own = [std::process::id()];
    let (start, before, mut running) = (Instant::now(), usage::cpu_seconds(&own)?, JoinSet::new());
    for mut driver in drivers {
        running.spawn(async move {
            let mut runs = 0;
            while start.elapsed() < duration {
                driver.run().await?;
                runs += 1;
            }
            Result::Ok((driver, runs))
        });
    }
    let (mut drivers, mut runs) = (Vec::new(), 0);
    while let Some(ended) = running.join_next().await {
        let (driver, more) = ended??;
        drivers.push(driver);
        runs += more;
    }
    let seconds = start.elapsed().as_secs_f64();
    Ok((drivers, Totals { runs, seconds, client: 100.0 * (usage::cpu_seconds(&own)? - before) / seconds }))
}

/// Gives each side `duration` in short turns, since the machine's speed drifts. Returns the runs a second of each.
pub async fn take_turns<L: Driver>(sides: &mut [Vec<L>], duration: Duration) -> Result<Vec<f64>> {
    const TURNS: u32 = 5;
    let mut sums = vec![(0, 0.0); sides.len()];
    for _ in 0..TURNS {
        for (drivers, (runs, seconds)) in sides.iter_mut().zip(&mut sums) {
            let totals;
            (*drivers, totals) = keep_running(drivers.split_off(0), duration / TURNS).await?;
            (*runs, *seconds) = (*runs + totals.runs, *seconds + totals.seconds);
        }
    }
    Ok(sums.into_iter().map(|(runs, seconds)| runs as f64 / seconds).collect())
}

/// Has each check its runs, a few at a time. Each list under way reserves memory in a gateway, which closes idle
/// connections once that runs short.
pub async fn check_all<'a, L: Driver>(drivers: impl IntoIterator<Item = &'a mut L>) -> Result<()> {
    stream::iter(drivers).map(Ok).try_for_each_concurrent(16, Driver::check_runs).await
}
