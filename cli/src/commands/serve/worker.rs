//! `porpoise worker`.

use porpoise_worker::Config;
use serde_json::json;

use crate::error::Result;
use crate::flags::{Access, parse};
use crate::host::{self, Signals, worker};
use crate::local;
use crate::terminal::output;

#[derive(clap::Args)]
pub struct Args {
    /// A gateway. May repeat: the worker uses whichever answers [default: as for any client]
    #[arg(long = "url", env = "PORPOISE_URL", value_name = "URL", value_delimiter = ',', value_parser = parse::url)]
    #[arg(help_heading = "Connection")]
    urls: Vec<String>,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    flags: worker::Flags,
    #[command(flatten)]
    logging: host::Logging,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    host::prepare(&args.logging)?;
    let signals = Signals::listen()?;
    let settings = args.flags.settings()?;
    let local::Target { urls, token } = local::target(&args.urls, &args.access)?;
    let config = Config { urls, token, ca_cert: args.access.ca_cert, ..settings };
    if json {
        output::line(json!({ "urls": config.urls, "groups": config.groups, "slots": config.slots }))?;
    }
    // On the main thread, every message would have to wake a second thread to reach it.
    let working = tokio::spawn(porpoise_worker::run(config, signals.first, signals.second));
    working
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
        .map_err(worker::failure)
}
