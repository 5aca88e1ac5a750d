//! Porpoise and Restate in turn, on the same workloads, in a network namespace that has only loopback.

mod chart;
mod ratios;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use self::ratios::{CEILING, Comparisons, ON_FDB, PORPOISE, WITH_PANDAS, WITHOUT_PANDAS};
use crate::binary;
use crate::error::Result;
use crate::load::Load;
use crate::python;
use crate::report::{Report, Sample};
use crate::schedulers::restate::{self, Restate};
use crate::system::{Layout, Setup, Store};
use crate::workloads::{self, SHELL_SLOTS, SLOTS, Workload};

const IN_FLIGHT: u32 = 64;
const CEILING_DURATION: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// The workloads to run [default: those from `functions` to `cold`, and `pandas`]
    workloads: Vec<Workload>,
    /// The `porpoise` to measure [default: a release build of this workspace]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Also measure `functions`, `throughput` and `chain` on FoundationDB
    #[arg(long)]
    fdb: bool,
    /// The `porpoise` for that [default: a release build with `fdb`]
    #[arg(long, value_name = "FILE")]
    fdb_binary: Option<PathBuf>,
    /// How often to measure each workload on each system
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeats: u32,
    /// How long the workloads of diamonds go on starting runs
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: u64,
    /// Where to keep the stores [default: beside this program]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Also draw the results as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// This process is in the namespace already
    #[arg(long, hide = true, requires = "binary")]
    isolated: bool,
}

pub async fn execute(args: Args) -> Result<()> {
    let compared = ratios::workloads();
    if let Some(other) = args.workloads.iter().find(|workload| !compared.contains(workload)) {
        return Err(format!("`{other}` has nothing to be compared with").into());
    }
    let python = python::with_packages().await?;
    let Some(binary) = args.binary.as_deref().filter(|_| args.isolated) else { return isolate(args).await };
    let workloads = if args.workloads.is_empty() { compared } else { args.workloads.clone() };
    let load = Load { duration: Duration::from_secs(args.seconds), in_flight: IN_FLIGHT, projects: 0 };
    let mut contest = Contest { args: &args, binary, python: &python, load, report: Report::default() };
    for repeat in 1..=args.repeats {
        let mut on_restate = Vec::new();
        for &workload in &workloads {
            eprintln!("{workload}, {repeat} of {}", args.repeats);
            contest.measure_porpoise(workload).await.map_err(|error| format!("{workload}: {error}"))?;
            if let Some(workload) = workload.on_restate().filter(|it| !on_restate.contains(it)) {
                contest.measure_restate(workload).await?;
                on_restate.push(workload);
            }
        }
    }
    let report = contest.report;
    let comparisons = Comparisons::of(&report.figures());
    print!("{report}\n{comparisons}");
    Ok(args.chart.map_or(Ok(()), |file| std::fs::write(file, chart::draw(&comparisons)))?)
}

/// The settings of a comparison, and its samples so far.
struct Contest<'a> {
    args: &'a Args,
    binary: &'a Path,
    python: &'a Path,
    load: Load,
    report: Report,
}

impl Contest<'_> {
    /// With whatever else but Restate the workload is set against.
    async fn measure_porpoise(&mut self, workload: Workload) -> Result<()> {
        let setup = Setup {
            binary: self.binary,
            scratch: self.args.scratch.as_deref(),
            store: Store::Embedded,
            gateways: 1,
            layout: Layout::Server,
            slots: if workload == Workload::Shell { SHELL_SLOTS } else { SLOTS },
        };
        let mut add = |system: &str, samples| self.report.add(&format!("{workload}, {system}"), samples);
        let samples = workloads::measure(workload, &setup, self.load).await?;
        if workload == Workload::Pandas {
            for (system, sample) in [WITH_PANDAS, WITHOUT_PANDAS].into_iter().zip(samples) {
                add(system, Sample::all([("tasks/s", sample.value)]));
            }
            return Ok(());
        }
        add(PORPOISE, samples);
        match (workload, self.args.fdb_binary.as_deref()) {
            (Workload::Shell, _) => add(CEILING, Sample::all([("tasks/s", shells_a_second()?)])),
            (Workload::Throughput | Workload::Functions | Workload::Chain, Some(binary)) => {
                let setup = Setup { binary, store: Store::Fdb, layout: Layout::Split, ..setup };
                add(ON_FDB, workloads::measure(workload, &setup, self.load).await?);
            }
            _ => {}
        }
        Ok(())
    }

    async fn measure_restate(&mut self, workload: Workload) -> Result<()> {
        for variant in restate::VARIANTS {
            let mut peer = Restate::new(variant, self.python, self.args.scratch.as_deref())?;
            let samples = workloads::measure_basic(&mut peer, workload, self.load).await;
            peer.stop().await?;
            let name = format!("{workload}, {variant}");
            self.report.add(&name, samples.map_err(|error| format!("{name}: {error}\n{}", peer.log()))?);
        }
        Ok(())
    }
}

/// Does the rest of what needs the network, and then becomes the same command without one: Restate's check for updates
/// cannot be turned off.
async fn isolate(args: Args) -> Result<()> {
    restate::install().await?;
    let mut command = Command::new("unshare");
    command.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    command.args(["--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]);
    command.arg(std::env::current_exe()?).args(std::env::args_os().skip(1)).arg("--isolated");
    if args.fdb && args.fdb_binary.is_none() {
        // The next build takes its place.
        let built = binary::build(Store::Fdb).await?;
        let kept = built.with_file_name("porpoise-fdb");
        std::fs::copy(built, &kept)?;
        command.arg("--fdb-binary").arg(kept);
    }
    if args.binary.is_none() {
        command.arg("--binary").arg(binary::build(Store::Embedded).await?);
    }
    Err(format!("cannot run unshare: {}", command.exec()).into())
}

/// How fast all cores together start `sh -c true`, with nothing else to do.
fn shells_a_second() -> Result<f64> {
    let (start, threads) = (Instant::now(), 2 * std::thread::available_parallelism()?.get());
    let thread = || {
        let mut count = 0.0;
        while start.elapsed() < CEILING_DURATION {
            // Cargo sets a search path for libraries, which would slow every start.
            let status = Command::new("/bin/sh").args(["-c", "true"]).env_clear().status()?;
            count += f64::from(status.success());
        }
        Result::Ok(count)
    };
    let count = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(thread)).collect();
        threads.into_iter().map(|thread| thread.join().expect("a thread does not panic")).sum::<Result<f64>>()
    });
    Ok(count? / start.elapsed().as_secs_f64())
}
