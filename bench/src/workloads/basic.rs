//! The workloads that any scheduler can run.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use tokio::time::sleep;

use super::list::Workload;
use crate::error::Result;
use crate::load::{Driver, Load, Scheduler, connections, keep_running};
use crate::report::{Sample, quantiles};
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
        Workload::Chain => vec![("ms a hop", one_at_a_time(&mut driver, LONG_RUNS).await?[0] / tasks)],
        Workload::FanOut => {
            vec![("tasks/s", 1000.0 * tasks / one_at_a_time(&mut driver, LONG_RUNS).await?[0])]
        }
        Workload::Trigger => {
            let [p50, p99] = one_at_a_time(&mut driver, TRIGGERS).await?;
            vec![("ms, p50", p50), ("ms, p99", p99)]
        }
        _ => {
            let drivers = connections(load, async |number| scheduler.driver(number).await).await?;
            let (drivers, _) = keep_running(drivers, WARM_UP.min(load.duration)).await?;
            let (mut drivers, totals) = keep_running(drivers, load.duration).await?;
            try_join_all(drivers.iter_mut().map(Driver::check_runs)).await?;
            vec![
                ("tasks/s", tasks * totals.runs as f64 / totals.seconds),
                ("% of a core, client", totals.client),
            ]
        }
    };
    driver.check_runs().await?;
    Ok(Sample::all(figures))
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
