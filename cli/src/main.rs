//! The `porpoise` command: the gateway, the worker, and clients of the HTTP API.
//!
//! From the bottom up:
//! 1. `error`: how a command fails, and its exit code
//! 2. `terminal`: what is printed, and how
//! 3. `flags`: the arguments that several commands take
//! 4. `local`: a gateway's data folder, and finding a gateway on this machine
//! 5. `client`, `parts`: the HTTP API, and the tasks within a run's groups
//! 6. `source`, `backup_file`, `calendar_file`: workflow files, from the disk to a gateway, compressed or encrypted
//!    backups, and days off
//! 7. `watch`: following a run to its end
//! 8. `host`: running a gateway or a worker in this process
//! 9. `commands`: one file for each command, grouped by purpose
//! 10. `tree`: the argument tree, with one line for each command

mod backup_file;
mod calendar_file;
mod client;
mod commands;
mod error;
mod flags;
mod host;
mod local;
mod parts;
mod source;
mod terminal;
mod tree;
mod watch;

use std::process::ExitCode;

use clap::Parser;

use crate::error::{Context, Result};
use crate::tree::Cli;

/// What one thread of a gateway allocates another often frees, which is costly with the C library's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let first = std::env::args_os().nth(1).unwrap_or_default();
    if first == porpoise_worker::SUPERVISOR_ARG {
        return porpoise_worker::supervisor_main();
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
            terminal::report::error(&error);
            ExitCode::from(error.exit_code())
        }
    }
}

fn execute() -> Result<()> {
    let cli = Cli::parse();
    let _python = cli.python().map(host::choose_python).transpose()?;
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    let result = runtime.block_on(cli.execute());
    // The runtime's tasks hold the store, which must go before its client library.
    drop(runtime);
    #[cfg(feature = "fdb")]
    porpoise_store::stop_foundationdb();
    result
}
