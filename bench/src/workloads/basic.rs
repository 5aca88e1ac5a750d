//! The workloads that any scheduler can run.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::list::Workload;
use crate::error::Result;
use crate::load::{Driver, Load, Scheduler, check_all, connections, keep_running};
use crate::report::{Sample, quantiles};
use crate::shape::Shape;
use crate::usage;

/// Long enough for a compiler that works at run time.
const WARM_UP: Duration = Duration::from_secs(2);
/// Workloads of one run at a time go on until they have their count of runs, and for at least this long.
const AT_LEAST: Duration = Duration::from_secs(2);
const LONG_RUNS: usize = 3;
const TRIGGERS: usize = 500;
const REST: Duration = Duration::from_secs(2);

pub async fn measure_basic(
    scheduler: &mut impl Scheduler,
    workload: Workload,
    load: Load,
) -> Result<Vec<Sample>> {
    let (shape, launched) = (workload.shape(), Instant::now());
    scheduler.launch(&shape).await?;
    let mut driver = scheduler.driver(0).await?;
    driver.run().await?;
    let (cold, tasks) = (launched.elapsed(), shape.tasks() as f64);

    let figures = match workload {
        Workload::Cold => vec![("s", cold.as_secs_f64())],
        Workload::Idle => {
            sleep(REST).await;
            vec![("MiB", usage::memory(&scheduler.pids(), 1)?.iter().map(|usage| usage.resident).sum())]
        }
        Workload::Chain | Workload::FunctionChain => {
            vec![("ms a hop", one_at_a_time(&mut driver, LONG_RUNS).await?[0] / tasks)]
        }
        Workload::FanOut => {
            vec![("tasks/s", 1000.0 * tasks / one_at_a_time(&mut driver, LONG_RUNS).await?[0])]
        }
        Workload::Trigger => {
            let [p50, p99] = one_at_a_time(&mut driver, TRIGGERS).await?;
            vec![("ms, p50", p50), ("ms, p99", p99)]
        }
        _ => rate(scheduler, &shape, load).await?,
    };
    driver.check_runs().await?;
    Ok(Sample::all(figures))
}

/// How many tasks end in a second while runs of the shape that was launched are kept in flight.
pub async fn rate(scheduler: &impl Scheduler, shape: &Shape, load: Load) -> Result<Vec<(&'static str, f64)>> {
    let (mut drivers, totals) = keep_running(warm_drivers(scheduler, load).await?, load.duration).await?;
    check_all(&mut drivers).await?;
    let tasks = (shape.tasks() * totals.runs) as f64;
    Ok(vec![("tasks/s", tasks / totals.seconds), ("% of a core, client", totals.client)])
}

/// One for each run in flight, after a warm-up.
pub async fn warm_drivers<S: Scheduler>(scheduler: &S, load: Load) -> Result<Vec<S::Driver>> {
    let drivers = connections(load, async |number| scheduler.driver(number).await).await?;
    Ok(keep_running(drivers, WARM_UP.min(load.duration)).await?.0)
}

/// The median and the 99th percentile of runs' times, in milliseconds, after a warm-up.
async fn one_at_a_time(driver: &mut impl Driver, count: usize) -> Result<[f64; 2]> {
    let start = Instant::now();
    while start.elapsed() < WARM_UP {
        driver.run().await?;
    }
    let (start, mut millis) = (Instant::now(), Vec::new());
    while millis.len() < count || start.elapsed() < AT_LEAST {
        let sent = Instant::now();
        driver.run().await?;
        millis.push(sent.elapsed().as_secs_f64() * 1000.0);
    }
    Ok(quantiles(&millis, [0.5, 0.99]))
}
