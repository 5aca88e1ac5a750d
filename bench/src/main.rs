//! Measures Porpoise from outside: real processes, the HTTP API, the gRPC stream and synced commits.
//!
//! `docs/performance.md` has the method. From the bottom up:
//! 1. `error`, `report`, `usage`, `delay`: results, samples, what a process uses, and a slower network
//! 2. `client`, `shape`: the HTTP client, and the workflows that it applies
//! 3. `system`, `binary`, `python`: the processes under measurement, their build and their interpreter
//! 4. `load`, `schedulers`: keeping runs in flight, on Porpoise or on Restate
//! 5. `workloads`: what is measured
//! 6. `measure`, `compare`, `faults`: the commands: Porpoise alone, beside Restate, and under faults

mod binary;
mod client;
mod compare;
mod delay;
mod error;
mod faults;
mod load;
mod measure;
mod python;
mod report;
mod schedulers;
mod shape;
mod system;
mod usage;
mod workloads;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use crate::error::Result;

/// Measures Porpoise through its HTTP API, on processes that it starts itself.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    measure: measure::Args,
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

fn run(args: Args) -> Result<()> {
    let mut runtime = match args.command {
        // The proxies get a thread of their own, since starting FoundationDB blocks this one and needs them.
        Some(Command::Faults(_)) => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    let runtime = runtime.worker_threads(1).enable_all().build()?;
    match args.command {
        Some(Command::Faults(args)) => runtime.block_on(until_signal(faults::execute(args))),
        Some(Command::Compare(args)) => runtime.block_on(until_signal(compare::execute(args))),
        None => runtime.block_on(until_signal(measure::execute(args.measure))),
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
