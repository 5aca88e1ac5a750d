//! What a process that serves needs from the system: privacy, open files, logging and signals.

use std::io::IsTerminal;

use rustix::process::{DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::error::{Context, Result};

/// Enough for every worker and waiting client of one gateway. Tasks inherit it, and some programs walk
/// every possible descriptor, so it is not simply the hard limit.
const OPEN_FILES: u64 = 65_536;

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct Logging {
    /// error, warn, info or debug, which adds a line for every run and attempt that succeeds
    #[arg(long, env = "PORPOISE_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub log_level: Level,
    #[arg(long, env = "PORPOISE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    /// One object a line
    Json,
}

/// Keeps tokens out of core dumps and out of reach of tasks that run as the same user, and starts logging.
pub fn prepare(logging: &Logging) -> Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable).context("cannot make the process private")?;
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_ansi(std::io::stderr().is_terminal() && console::colors_enabled_stderr())
        // Reporting a failed write on the same closed stream would panic.
        .log_internal_errors(false)
        .with_writer(std::io::stderr);
    let lines = match logging.log_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.with_ansi(false).json().flatten_event(true).boxed(),
    };
    // Libraries' debugging lines may hold headers, and so tokens.
    let levels = Targets::new()
        .with_default(logging.log_level.min(Level::INFO))
        .with_target("porpoise", logging.log_level);
    tracing_subscriber::registry().with(lines).with(levels).init();
    Ok(())
}

pub fn raise_open_files() -> Result<()> {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = current.map(|current| current.max(OPEN_FILES).min(maximum.unwrap_or(u64::MAX)));
    setrlimit(Resource::Nofile, Rlimit { current: raised, maximum })
        .context("cannot raise the limit on open files")
}

/// Requests to stop, by SIGTERM or SIGINT.
pub struct Signals {
    /// Stop in good order.
    pub first: CancellationToken,
    /// Stop without waiting for tasks.
    pub second: CancellationToken,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;
        let mut interrupt = signal(SignalKind::interrupt()).context("cannot handle SIGINT")?;
        let signals = Self { first: CancellationToken::new(), second: CancellationToken::new() };
        let stages = [signals.first.clone(), signals.second.clone()];
        tokio::spawn(async move {
            for stage in stages {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                stage.cancel();
            }
        });
        Ok(signals)
    }
}
