//! Measures Porpoise alone, with a fresh system for every repeat of every workload.

use std::path::PathBuf;
use std::time::Duration;

use crate::binary;
use crate::error::Result;
use crate::load::Load;
use crate::report::Report;
use crate::system::{Layout, Setup, Store};
use crate::workloads::{self, SHELL_SLOTS, SLOTS, Workload};

#[derive(clap::Args)]
#[group(id = "measure")]
pub struct Args {
    /// The workloads to run [default: those from `functions` to `items`]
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
    /// How long the workloads of diamonds go on starting runs
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: u64,
    /// The runs that they keep in flight
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..=4096))]
    in_flight: u32,
    /// The slots of all workers together. With fewer than --in-flight, the queue is never empty
    #[arg(long, value_name = "N", default_value_t = SLOTS)]
    slots: u32,
    /// Their slots in `shell`, where each holds a process
    #[arg(long, value_name = "N", default_value_t = SHELL_SLOTS)]
    shell_slots: u32,
    /// How many there are in `projects`. Its queues grow with them
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(2..=10_000))]
    projects: u16,
    /// Where to keep the stores; on a tmpfs, syncs would cost nothing [default: beside this program]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Print every sample as JSON, in place of the table
    #[arg(long)]
    json: bool,
}

pub async fn execute(args: Args) -> Result<()> {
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
    let binary = binary::given_or_built(args.binary.as_deref(), args.store).await?;
    let load = Load {
        duration: Duration::from_secs(args.seconds),
        in_flight: args.in_flight,
        projects: args.projects.into(),
    };
    let workloads = if args.workloads.is_empty() { Workload::usual() } else { args.workloads };

    let mut report = Report::default();
    // Workloads take turns, so that a slow spell of the machine spoils one sample of each and no median.
    for repeat in 1..=args.repeats {
        for &workload in &workloads {
            eprintln!("{workload}, {repeat} of {}", args.repeats);
            let setup = Setup {
                binary: &binary,
                scratch: args.scratch.as_deref(),
                store: args.store,
                gateways: args.gateways,
                layout: if workload.is_split() { Layout::Split } else { layout },
                slots: if workload == Workload::Shell { args.shell_slots } else { args.slots },
            };
            let samples = workloads::measure(workload, &setup, load).await;
            report.add(&workload.to_string(), samples.map_err(|error| format!("{workload}: {error}"))?);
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
