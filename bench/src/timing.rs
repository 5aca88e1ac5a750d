//! How the basic workloads are timed. The same code drives Porpoise and its peer.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::report::{Sample, quantiles};
use crate::shape::Shape;
use crate::workload::{Load, Workload};
use crate::{Result, cpu, memory};

/// Long enough for a compiler that works at run time.
const WARM_UP: Duration = Duration::from_secs(2);
/// Workloads of one run at a time go on until they have their count of runs, and for at least this long.
const AT_LEAST: Duration = Duration::from_secs(2);
const LONG_RUNS: usize = 3;
const TRIGGERS: usize = 500;
const REST: Duration = Duration::from_secs(2);

/// A scheduler under measurement.
pub trait Subject {
    type Lane: Lane;

    /// Starts its processes on an empty folder, and teaches it the workflow.
    async fn launch(&mut self, shape: &Shape) -> Result<()>;
    async fn lane(&self, number: usize) -> Result<Self::Lane>;
    fn pids(&self) -> Vec<u32>;
}

/// One connection, with one run in flight.
pub trait Lane: Send + 'static {
    /// Starts a run, and returns once it has succeeded.
    fn run(&mut self) -> impl Future<Output = Result<()>> + Send;
    /// Checks that each of its runs did all of its work. This is not timed.
    async fn audit(&mut self) -> Result<()>;
}

pub async fn measure(subject: &mut impl Subject, workload: Workload, load: Load) -> Result<Vec<Sample>> {
    let (shape, launched) = (workload.shape(), Instant::now());
    subject.launch(&shape).await?;
    let mut lane = subject.lane(0).await?;
    lane.run().await?;
    let (cold, tasks) = (launched.elapsed(), shape.tasks() as f64);

    let figures = match workload {
        Workload::Cold => vec![("s", cold.as_secs_f64())],
        Workload::Idle => {
            sleep(REST).await;
            vec![("MiB", memory::family(&subject.pids(), 1)?.iter().map(|usage| usage.resident).sum())]
        }
        Workload::Chain => vec![("ms a hop", one_at_a_time(&mut lane, LONG_RUNS).await?[0] / tasks)],
        Workload::FanOut => vec![("tasks/s", 1000.0 * tasks / one_at_a_time(&mut lane, LONG_RUNS).await?[0])],
        Workload::Trigger => {
            let [p50, p99] = one_at_a_time(&mut lane, TRIGGERS).await?;
            vec![("ms, p50", p50), ("ms, p99", p99)]
        }
        _ => {
            let (lanes, _) = keep_running(lanes(subject, load).await?, WARM_UP.min(load.duration)).await?;
            let (mut lanes, rush) = keep_running(lanes, load.duration).await?;
            try_join_all(lanes.iter_mut().map(Lane::audit)).await?;
            vec![("tasks/s", tasks * rush.runs as f64 / rush.seconds), ("% of a core, client", rush.client)]
        }
    };
    lane.audit().await?;
    Ok(Sample::all(figures))
}

/// The median and the 99th percentile of runs' times, in milliseconds, after a warm-up.
async fn one_at_a_time(lane: &mut impl Lane, count: usize) -> Result<[f64; 2]> {
    let start = Instant::now();
    while start.elapsed() < WARM_UP {
        lane.run().await?;
    }
    let (start, mut millis) = (Instant::now(), Vec::new());
    while millis.len() < count || start.elapsed() < AT_LEAST {
        let sent = Instant::now();
        lane.run().await?;
        millis.push(sent.elapsed().as_secs_f64() * 1000.0);
    }
    Ok(quantiles(&millis, [0.5, 0.99]))
}

pub async fn lanes<S: Subject>(subject: &S, load: Load) -> Result<Vec<S::Lane>> {
    try_join_all((0..load.in_flight as usize).map(|number| subject.lane(number))).await
}

pub struct Rush {
    pub runs: usize,
    /// Until the last run had ended.
    pub seconds: f64,
    /// The percentage of one core that this process used.
    pub client: f64,
}

/// Each lane starts a run as its last one ends.
pub async fn keep_running<L: Lane>(lanes: Vec<L>, duration: Duration) -> Result<(Vec<L>, Rush)> {
    let own = [std::process::id()];
    let (start, before, mut running) = (Instant::now(), cpu::seconds(&own)?, JoinSet::new());
    for mut lane in lanes {
        running.spawn(async move {
            let mut runs = 0;
            while start.elapsed() < duration {
                lane.run().await?;
                runs += 1;
            }
            Result::Ok((lane, runs))
        });
    }
    let (mut lanes, mut runs) = (Vec::new(), 0);
    while let Some(ended) = running.join_next().await {
        let (lane, more) = ended??;
        lanes.push(lane);
        runs += more;
    }
    let seconds = start.elapsed().as_secs_f64();
    Ok((lanes, Rush { runs, seconds, client: 100.0 * (cpu::seconds(&own)? - before) / seconds }))
}
