//! `porpoise server`.

use crate::error::Result;
use crate::host::{self, Signals, gateway, worker};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    gateway: gateway::Flags,
    #[command(flatten)]
    worker: worker::Flags,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    host::prepare(&args.gateway.logging)?;
    let signals = Signals::listen()?;
    let settings = args.worker.settings()?;
    let (gateway, _announcement) = gateway::open(args.gateway, json).await?;
    host::serve(gateway, settings, signals.first, signals.second).await
}
