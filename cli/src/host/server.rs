//! Runs a gateway and its own worker.

use porpoise_gateway::{Gateway, LocalWorker};
use porpoise_worker::Config;
use tokio_util::sync::CancellationToken;

use super::worker;
use crate::error::{Context, Result};

/// The gateway outlives the worker, to record what the drain reports.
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
