//! The workloads by name, and what each needs.

use std::fmt;

use clap::ValueEnum;

use crate::shape::{DIAMOND, Shape};

pub const SLOTS: u32 = 128;
pub const SHELL_SLOTS: u32 = 16;

const CHAIN: [usize; 100] = [1; 100];
const FAN_OUT: [usize; 3] = [1, 1000, 1];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Workload {
    /// Many diamonds of four Python functions at once, each taking the results of its needs
    Functions,
    /// One run of 100 Python functions in a row, each taking the result of the one before
    FunctionChain,
    /// Many diamonds of four `http` tasks at once, to a local server
    Http,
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
    /// As functions, with a module that imports pandas and with one that does not; installs pandas
    Pandas,
    /// The cost of a task in a run of 10,000, and in one of 100,000
    Wide,
    /// The same behind 100,000 and a million queued tasks, and how soon an urgent run starts there
    Queue,
    /// The same after 100,000 and a million ended runs, and a restart there
    History,
    /// The same with 20 and 200 workers
    Workers,
    /// The same in one project and in 1,000, and how soon a run starts beside another project's million queued tasks
    Projects,
    /// Far more starts at once than the gateway takes
    Overload,
    /// Ten minutes of `throughput` with retention on, beside the same without it
    Soak,
    /// As throughput, with FoundationDB near and with 1 ms added each way
    Distance,
    /// The memory that it takes to pass 1 GB from one worker to another through the store
    Artifact,
    /// The same through a bucket; needs `minio`
    Bucket,
    /// The memory that it takes to write a million rows to a file; needs PostgreSQL
    Rows,
    /// Loading a million rows, beside psql's `\copy`; needs PostgreSQL
    Load,
    /// From a task's success to the start of a task that its asset triggers
    Assets,
    /// 10,000 polls that wait
    Polls,
    /// The cost of an item of a group of three tasks, among 100 and among 10,000
    Groups,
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
    /// Applying a folder of 1,000 workflows, and then the same again
    Apply,
    /// Finding runs by logical time, tag and param among a million
    Search,
    /// As throughput, with runs that are in no index, and in that of a tag or of a param
    Indexes,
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
        matches!(self, Flood | Artifact | Bucket | Rows | Load | Queue | Workers | Projects)
    }

    /// Whether its figure is a speed of tasks that do nothing.
    pub fn times_noops(self) -> bool {
        matches!(self, Self::Chain | Self::Throughput | Self::FanOut | Self::Trigger)
    }

    /// The workload whose figures on Restate it is set against. Restate's tasks are always functions.
    pub fn on_restate(self) -> Option<Self> {
        match self {
            Self::Http | Self::Throughput => Some(Self::Functions),
            Self::Chain => Some(Self::FunctionChain),
            _ => (self <= Self::Cold).then_some(self),
        }
    }

    /// The workflow of a workload that any scheduler can run.
    pub fn shape(self) -> Shape {
        match self {
            Self::Functions => Shape::functions(&DIAMOND, &[]),
            Self::FunctionChain => Shape::functions(&CHAIN, &[]),
            Self::Chain => Shape::noops(&CHAIN),
            Self::Throughput => Shape::noops(&DIAMOND),
            Self::FanOut => Shape::noops(&FAN_OUT),
            Self::Shell => Shape::scripts(&DIAMOND, "true"),
            _ => Shape::noops(&[1]),
        }
    }
}
