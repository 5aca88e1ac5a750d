//! `porpoise server`.

use porpoise_gateway::{Gateway, LocalWorker};
use porpoise_worker::Config;
use tokio_util::sync::CancellationToken;

use super::{gateway, worker};
use crate::daemon::{self, Signals};
use crate::error::{Context, Result};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    gateway: gateway::Args,
    #[command(flatten)]
    worker: worker::Flags,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    daemon::prepare(&args.gateway.logging)?;
    let signals = Signals::listen()?;
    let settings = args.worker.settings()?;
    let (gateway, _announcement) = gateway::open(args.gateway, json).await?;
    serve(gateway, settings, signals.first, signals.second).await
}

/// Runs a gateway and its own worker. The gateway outlives the worker, to record what the drain reports.
pub async fn serve(
    mut gateway: Gateway,
    settings: Config,
    drain: CancellationToken,
    abort: CancellationToken,
) -> Result<()> {
    let LocalWorker { url, token } = gateway.host_worker().await.context("cannot set up the worker")?;
    let config = Config { urls: vec![url], token, ..settings };
    let (drain, abort, stop) = (drain.child_token(), abort.child_token(), CancellationToken::new());
    // Whichever ends first, by failure or a panic too, ends the other.
    let (worker_ended, gateway_ended) =
        (stop.clone().drop_guard(), [&drain, &abort].map(|t| t.clone().drop_guard()));
    let serving = tokio::spawn(async move {
        let _guard = gateway_ended;
        gateway.serve(stop).await
    });
    let working = tokio::spawn(async move {
        let _guard = worker_ended;
        porpoise_worker::run(config, drain, abort).await
    });
    let (served, worked) = tokio::join!(serving, working);
    served.context("the gateway crashed")?.context("the gateway failed")?;
    worked.context("the worker crashed")?.map_err(worker::failure)
}
