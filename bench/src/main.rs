//! Measures Porpoise from outside: real processes, the HTTP API, the gRPC stream and synced commits.
//!
//! Every repeat of every [`Workload`] gets a fresh [`system::System`]. `docs/performance.md` has the method.
//! The subcommand [`compare`] sets Restate beside it, and [`faults`] checks the promises while it breaks things.

mod binary;
mod client;
mod compare;
mod cpu;
mod data;
mod faults;
mod import;
mod memory;
mod porpoise;
mod pressure;
mod report;
mod restate;
mod scale;
mod shape;
mod system;
mod timing;
mod triggers;
mod watching;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use report::Report;
use system::{Layout, Plan, Store};
use workload::{Load, Workload};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Measures Porpoise through its HTTP API, on processes that it starts itself.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// The workloads to run [default: those from `chain` to `items`]
    workloads: Vec<Workload>,
    /// The `porpoise` to measure [default: a release build of this workspace]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// The store
    #[arg(long, default_value = "embedded")]
    store: Store,
    /// How many gateways share the store and its queue, each with one worker. More than 1 needs `--store fdb`
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=16))]
    gateways: u32,
    /// The processes to start. Workloads that watch memory under load are always split [default: server; FoundationDB needs split]
    #[arg(long)]
    layout: Option<Layout>,
    /// How often to measure each workload, each time on a fresh store
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeats: u32,
    /// How long `throughput` and `shell` go on starting runs
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: u64,
    /// The runs that they keep in flight
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..=4096))]
    in_flight: u32,
    /// The slots of all workers together. With fewer than --in-flight, the queue is never empty
    #[arg(long, value_name = "N", default_value_t = workload::SLOTS)]
    slots: u32,
    /// Their slots in `shell`, where each holds a process
    #[arg(long, value_name = "N", default_value_t = workload::SHELL_SLOTS)]
    shell_slots: u32,
    /// Where to keep the stores; on a tmpfs, syncs would cost nothing [default: beside this program]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Print every sample as JSON, in place of the table
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Measure Porpoise and Restate in turn, and print the ratios
    Compare(compare::Args),
    /// Kill, pause and cut off processes under load, and check that no promise is broken
    Faults(faults::Args),
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(mut args: Args) -> Result<()> {
    use tokio::runtime::Builder;
    match args.command.take() {
        // The proxies get a thread of their own, since starting FoundationDB blocks this one and needs them.
        Some(Command::Faults(args)) => Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?
            .block_on(until_signal(faults::execute(args))),
        Some(Command::Compare(args)) => {
            Builder::new_current_thread().enable_all().build()?.block_on(until_signal(compare::execute(args)))
        }
        None => Builder::new_current_thread().enable_all().build()?.block_on(until_signal(measure(args))),
    }
}

/// Dropping the work kills its processes and removes its folder.
async fn until_signal(work: impl Future<Output = Result<()>>) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        outcome = work => outcome,
        _ = interrupt.recv() => Err("interrupted".into()),
        _ = terminate.recv() => Err("terminated".into()),
    }
}

async fn measure(args: Args) -> Result<()> {
    if args.gateways > 1 && args.store == Store::Embedded {
        return Err("the embedded store has one gateway; add --store fdb".into());
    }
    if args.slots.min(args.shell_slots) < args.gateways {
        return Err("--slots and --shell-slots must each give every gateway's worker a slot".into());
    }
    let layout = args.layout.unwrap_or(if args.store == Store::Fdb { Layout::Split } else { Layout::Server });
    if layout == Layout::Server && args.store == Store::Fdb {
        return Err("`porpoise server` has only the embedded store; use --layout split".into());
    }
    let binary = match args.binary {
        Some(path) => path,
        None => binary::build(args.store).await?,
    };
    let load = Load { duration: Duration::from_secs(args.seconds), in_flight: args.in_flight };
    let workloads = if args.workloads.is_empty() { Workload::usual() } else { args.workloads };

    let mut report = Report::default();
    // Workloads take turns, so that a slow spell of the machine spoils one sample of each and no median.
    for repeat in 1..=args.repeats {
        for &workload in &workloads {
            eprintln!("{workload}, {repeat} of {}", args.repeats);
            let plan = Plan {
                binary: &binary,
                scratch: args.scratch.as_deref(),
                store: args.store,
                gateways: args.gateways,
                layout: if workload.is_split() { Layout::Split } else { layout },
                slots: if workload == Workload::Shell { args.shell_slots } else { args.slots },
            };
            let samples =
                workload.measure(&plan, load).await.map_err(|error| format!("{workload}: {error}"))?;
            report.add(&workload.to_string(), samples);
        }
    }

    if args.json {
        let settings = serde_json::json!({
            "binary": binary.display().to_string(),
            "cores": std::thread::available_parallelism()?.get(),
            "store": args.store,
            "gateways": args.gateways,
            "layout": layout,
            "seconds": args.seconds,
            "in_flight": args.in_flight,
            "slots": args.slots,
            "shell_slots": args.shell_slots,
        });
        println!("{:#}", serde_json::json!({ "settings": settings, "figures": report.figures() }));
    } else {
        print!("{report}");
    }
    Ok(())
}
