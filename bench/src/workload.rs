//! The workloads. Time runs from a client's request to its reading of the result.

use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::client::{Client, Transactions};
use crate::report::{Sample, quantiles};
use crate::shape::Shape;
use crate::system::{Plan, Store, System};
use crate::{Result, data, import, memory, triggers, watching};

const CHAIN: [usize; 100] = [1; 100];
pub const DIAMOND: [usize; 3] = [1, 2, 1];
const FAN_OUT: [usize; 3] = [1, 1000, 1];
const WIDE: [usize; 3] = [1, 100_000, 1];
/// Takes the file of `wide` past 10 MiB.
const WIDE_DESCRIPTION_BYTES: usize = 48;
const TRIGGERS: usize = 500;
const REST: Duration = Duration::from_secs(2);
const FLOOD_BYTES: u64 = 300_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, ValueEnum)]
pub enum Workload {
    /// One run of 100 tasks in a row
    Chain,
    /// Many diamonds of four tasks at once
    Throughput,
    /// One run of 1 task, then 1,000, then 1
    FanOut,
    /// Runs of one task, one at a time
    Trigger,
    /// As throughput, each task running `true` in `sh`
    Shell,
    /// The resident memory of all processes at rest
    Idle,
    /// From an empty folder to the first finished run
    Cold,
    /// A worker's peak memory while a task prints 300 MB
    Flood,
    /// The cost of an item of `for_each`, among 1,000 and among 10,000
    Items,
    /// One run of 1 task, then 100,000, then 1, from a file of over 10 MB
    Wide,
    /// The memory that it takes to pass 1 GB from one worker to another through the store
    Artifact,
    /// The same through a bucket; needs `minio`
    Bucket,
    /// The memory that it takes to write a million rows to a file; needs PostgreSQL
    Rows,
    /// Signed deliveries to a webhook, each of which starts a run
    Hooks,
    /// 10,000 schedules and 10,000 dependents at rest, and then all due at once
    Schedules,
    /// As throughput, without tracing and then with every span sent to a receiver
    Tracing,
    /// Opening a run of 10,000 tasks, and the list of a million runs; needs Chromium, and `npm ci` in web
    Pages,
    /// Importing 1,000 workflows of 50 tasks from DolphinScheduler
    Import,
}

/// The pressure of `throughput` and `shell`.
#[derive(Clone, Copy)]
pub struct Load {
    pub duration: Duration,
    pub in_flight: u32,
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no workload is hidden").get_name())
    }
}

impl Workload {
    /// Those that run when none is named.
    pub fn usual() -> Vec<Self> {
        Self::value_variants().iter().copied().filter(|&workload| workload <= Self::Items).collect()
    }

    pub fn is_split(self) -> bool {
        matches!(self, Self::Flood | Self::Artifact | Self::Bucket | Self::Rows)
    }

    /// Starts a system, measures it once and stops it.
    pub async fn measure(self, plan: &Plan<'_>, load: Load) -> Result<Vec<Sample>> {
        if self == Self::Import {
            return import::measure(plan).await;
        }
        let mut system = System::new(plan)?;
        let measured = async {
            let samples = match self {
                Self::Items => data::items(&mut system, plan).await?,
                Self::Artifact | Self::Bucket => {
                    data::artifact(&mut system, plan, self == Self::Bucket).await?
                }
                Self::Rows => data::rows(&mut system, plan).await?,
                Self::Hooks => triggers::hooks(&mut system, plan, load).await?,
                Self::Schedules => triggers::schedules(&mut system, plan, load).await?,
                Self::Tracing => watching::tracing(&mut system, plan, load).await?,
                Self::Pages => watching::pages(&mut system, plan, load).await?,
                _ => self.measure_on(&mut system, plan, load).await?,
            };
            system.stop().await.map(|()| samples)
        };
        measured.await.map_err(|error| format!("{error}{}", system.log_tail()).into())
    }

    async fn measure_on(self, system: &mut System, plan: &Plan<'_>, load: Load) -> Result<Vec<Sample>> {
        let shape = self.shape();
        let launched = Instant::now();
        system.start(plan).await?;
        let mut client = system.connect(0).await?;
        client.apply(shape.file()).await?;
        // Only `cold` times this run. For the others it is the warm-up, and shows that the tasks really run.
        let first = if matches!(self, Self::Flood | Self::Wide) { None } else { Some(client.run().await?) };
        let cold = launched.elapsed();
        if let Some(run) = first {
            client.audit(&run, shape.tasks()).await?;
        }

        let tasks = shape.tasks() as f64;
        let one = |unit, value| vec![Sample { unit, value }];
        let contended = plan.store == Store::Fdb && !matches!(self, Self::Idle | Self::Cold | Self::Flood);
        let before = if contended { Some(system.transactions().await?) } else { None };
        let mut to_audit = None;
        let mut samples = match self {
            Self::Chain => one("ms a hop", time_run(&mut client).await? * 1000.0 / tasks),
            Self::FanOut => one("tasks/s", tasks / time_run(&mut client).await?),
            Self::Throughput | Self::Shell => {
                let (runs, seconds) = keep_running(system, load).await?;
                one("tasks/s", tasks * runs as f64 / seconds)
            }
            Self::Trigger => trigger(&mut client).await?,
            Self::Idle => one("MiB", idle(system).await?),
            Self::Cold => one("s", cold.as_secs_f64()),
            Self::Flood => one("MiB", flood(system, &mut client).await?),
            _ => {
                let start = Instant::now();
                to_audit = Some(client.run().await?);
                one("tasks/s", tasks / start.elapsed().as_secs_f64())
            }
        };
        if let Some(before) = before {
            samples.push(Sample { unit: "% aborted", value: aborted(before, system.transactions().await?)? });
        }
        if let Some(run) = to_audit {
            client.audit(&run, shape.tasks()).await?;
        }
        Ok(samples)
    }

    fn shape(self) -> Shape {
        match self {
            Self::Chain => Shape::noops(&CHAIN),
            Self::Throughput => Shape::noops(&DIAMOND),
            Self::FanOut => Shape::noops(&FAN_OUT),
            Self::Wide => Shape::noops(&WIDE).described(WIDE_DESCRIPTION_BYTES),
            Self::Shell => Shape::scripts(&DIAMOND, "true"),
            Self::Flood => Shape::scripts(&[1], &format!("yes {} | head -c {FLOOD_BYTES}", "x".repeat(99))),
            _ => Shape::noops(&[1]),
        }
    }
}

/// The percentage of the transactions between two readings that ended in a conflict.
fn aborted(before: Transactions, after: Transactions) -> Result<f64> {
    let (commits, conflicts) = (after.commits - before.commits, after.conflicts - before.conflicts);
    if commits == 0 {
        return Err("the gateways counted no commit".into());
    }
    Ok(100.0 * conflicts as f64 / (commits + conflicts) as f64)
}

/// In seconds.
async fn time_run(client: &mut Client) -> Result<f64> {
    let start = Instant::now();
    client.run().await?;
    Ok(start.elapsed().as_secs_f64())
}

/// Each connection starts a run as its last one ends. Returns the runs, and the seconds until the last had ended.
pub async fn keep_running(system: &System, load: Load) -> Result<(usize, f64)> {
    let mut clients = Vec::new();
    for number in 0..load.in_flight as usize {
        clients.push(system.connect(number).await?);
    }
    let start = Instant::now();
    let mut lanes = JoinSet::new();
    for mut client in clients {
        lanes.spawn(async move {
            let mut runs = 0;
            while start.elapsed() < load.duration {
                client.run().await?;
                runs += 1;
            }
            Result::Ok(runs)
        });
    }
    let mut total = 0;
    while let Some(runs) = lanes.join_next().await {
        total += runs??;
    }
    Ok((total, start.elapsed().as_secs_f64()))
}

async fn trigger(client: &mut Client) -> Result<Vec<Sample>> {
    let mut millis = Vec::with_capacity(TRIGGERS);
    for _ in 0..TRIGGERS {
        millis.push(time_run(client).await? * 1000.0);
    }
    let [p50, p99] = quantiles(&millis, [0.5, 0.99]);
    Ok(vec![Sample { unit: "ms, p50", value: p50 }, Sample { unit: "ms, p99", value: p99 }])
}

async fn idle(system: &System) -> Result<f64> {
    sleep(REST).await;
    Ok(memory::family(&system.pids(), 1)?.iter().map(|usage| usage.resident).sum())
}

/// The sum of each process's own peak, which is no less than the peak of their sum.
async fn flood(system: &System, client: &mut Client) -> Result<f64> {
    let mut run = std::pin::pin!(client.run());
    let mut peaks = HashMap::new();
    loop {
        // A keeper retires when it has no work, so its peak is read while it lives.
        let ended = tokio::time::timeout(Duration::from_millis(100), &mut run).await.ok().transpose()?;
        peaks.extend(memory::family(&system.worker_pids(), 1)?.iter().map(|usage| (usage.pid, usage.peak)));
        if ended.is_some() {
            return Ok(peaks.values().sum());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_aborted_is_of_the_timed_part_alone() {
        let before = Transactions { commits: 10, conflicts: 50 };
        assert_eq!(aborted(before, Transactions { commits: 13, conflicts: 51 }).unwrap(), 25.0);
        assert!(aborted(before, before).is_err());
    }

    #[test]
    fn the_wide_file_is_over_ten_mebibytes() {
        assert!(Workload::Wide.shape().file().len() > 10 << 20);
    }
}
