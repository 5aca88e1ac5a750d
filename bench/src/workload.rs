//! The workloads. Time runs from a client's request to its reading of the result.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;

use crate::client::Transactions;
use crate::porpoise::Porpoise;
use crate::report::Sample;
use crate::shape::Shape;
use crate::system::{Plan, Store, System};
use crate::{Result, data, import, pressure, scale, timing, triggers, watching};

pub const SLOTS: u32 = 128;
pub const SHELL_SLOTS: u32 = 16;

const CHAIN: [usize; 100] = [1; 100];
pub const DIAMOND: [usize; 3] = [1, 2, 1];
const FAN_OUT: [usize; 3] = [1, 1000, 1];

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
    /// The cost of a task in a run of 10,000, and in one of 100,000
    Wide,
    /// The same behind 100,000 and a million queued tasks, and how soon an urgent run starts there
    Queue,
    /// The same after 100,000 and a million ended runs, and a restart there
    History,
    /// The same with 20 and 200 workers
    Workers,
    /// Far more starts at once than the gateway takes
    Overload,
    /// Ten minutes of `throughput`, with retention on
    Soak,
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
        use Workload::*;
        matches!(self, Flood | Artifact | Bucket | Rows | Queue | Workers)
    }

    /// Whether any scheduler can run it.
    pub fn is_basic(self) -> bool {
        self <= Self::Cold
    }

    /// Starts a system, measures it once and stops it.
    pub async fn measure(self, plan: &Plan<'_>, load: Load) -> Result<Vec<Sample>> {
        if self == Self::Import {
            return import::measure(plan).await;
        }
        let mut system = System::new(plan)?;
        let measured = async {
            let mut samples = match self {
                Self::Items => data::items(&mut system, plan).await?,
                Self::Artifact | Self::Bucket => {
                    data::artifact(&mut system, plan, self == Self::Bucket).await?
                }
                Self::Rows => data::rows(&mut system, plan).await?,
                Self::Hooks => triggers::hooks(&mut system, plan, load).await?,
                Self::Schedules => triggers::schedules(&mut system, plan, load).await?,
                Self::Tracing => watching::tracing(&mut system, plan, load).await?,
                Self::Pages => watching::pages(&mut system, plan, load).await?,
                Self::Flood => data::flood(&mut system, plan).await?,
                Self::Wide => scale::wide(&mut system, plan).await?,
                Self::Queue => scale::queue(&mut system, plan, load).await?,
                Self::History => scale::history(&mut system, plan, load).await?,
                Self::Workers => scale::workers(&mut system, plan, load).await?,
                Self::Overload => pressure::overload(&mut system, plan, load).await?,
                Self::Soak => pressure::soak(&mut system, plan, load).await?,
                _ => timing::measure(&mut Porpoise::new(&mut system, plan), self, load).await?,
            };
            if plan.store == Store::Fdb && (self <= Self::Shell || self == Self::Wide) {
                samples.push(Sample { unit: "% aborted", value: aborted(system.transactions().await?)? });
            }
            system.stop().await.map(|()| samples)
        };
        measured.await.map_err(|error| format!("{error}{}", system.log_tail()).into())
    }

    /// The workflow of a basic workload.
    pub fn shape(self) -> Shape {
        match self {
            Self::Chain => Shape::noops(&CHAIN),
            Self::Throughput => Shape::noops(&DIAMOND),
            Self::FanOut => Shape::noops(&FAN_OUT),
            Self::Shell => Shape::scripts(&DIAMOND, "true"),
            _ => Shape::noops(&[1]),
        }
    }
}

/// The percentage of transactions that ended in a conflict.
fn aborted(Transactions { commits, conflicts }: Transactions) -> Result<f64> {
    if commits == 0 {
        return Err("the gateways counted no commit".into());
    }
    Ok(100.0 * conflicts as f64 / (commits + conflicts) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_aborted_is_of_all_tries() {
        assert_eq!(aborted(Transactions { commits: 3, conflicts: 1 }).unwrap(), 25.0);
        assert!(aborted(Transactions::default()).is_err());
    }
}
