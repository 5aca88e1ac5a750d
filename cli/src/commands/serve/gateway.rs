//! `porpoise gateway`.

use crate::error::{Context, Result};
pub use crate::host::gateway::Flags as Args;
use crate::host::{self, Signals, gateway};

pub async fn execute(args: Args, json: bool) -> Result<()> {
    host::prepare(&args.logging)?;
    let signals = Signals::listen()?;
    let (gateway, _announcement) = gateway::open(args, json).await?;
    gateway.serve(signals.first).await.context("the gateway failed")
}
