//! The `porpoise` command: the gateway, the worker, and clients of the HTTP API.

mod args;
mod client;
mod commands;
mod daemon;
mod error;
mod files;
mod inputs;
mod local;
mod output;
mod report;
mod retention;
mod source;
mod text;
mod watch;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Cli;
use crate::error::{Context, Result};

/// What one thread of a gateway allocates another often frees, which is costly with the C library's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let first = std::env::args_os().nth(1).unwrap_or_default();
    if first == porpoise_worker::KEEPER_ARG {
        return porpoise_worker::keeper_main();
    }
    if first == porpoise_worker::SWEEPER_ARG {
        return porpoise_worker::sweeper_main();
    }
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
    )]
    rustls::crypto::ring::default_provider().install_default().expect("no TLS provider is installed yet");
    if first == porpoise_worker::RUNNER_ARG {
        return porpoise_worker::runner_main();
    }
    match execute() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error.report();
            ExitCode::from(error.exit_code())
        }
    }
}

fn execute() -> Result<()> {
    let cli = Cli::parse();
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    let result = runtime.block_on(commands::execute(cli));
    // The runtime's tasks hold the store, which must go before its client library.
    drop(runtime);
    #[cfg(feature = "fdb")]
    porpoise_store::stop_foundationdb();
    result
}
