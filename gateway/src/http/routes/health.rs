//! The health of the gateway.

use std::sync::Arc;

use axum::{Extension, Json, http::header, response::IntoResponse};
use porpoise_schema::{Project, api::StoreStats};

use crate::auth::Projects;
use crate::http::extract::{Across, Cx};
use crate::http::problem::Problem;
use crate::telemetry::{MAX_WORKERS, Shown, Telemetry};

/// Says that the process is up.
#[utoipa::path(get, path = "/healthz", operation_id = "live", security(()), responses((status = 200, body = String)))]
pub(super) async fn live() -> &'static str {
    "ok\n"
}

/// Says that the store can be read, and has not failed to be written.
#[utoipa::path(get, path = "/readyz", operation_id = "ready", security(()), responses((status = 200, body = String)))]
pub(super) async fn ready(cx: Cx) -> Result<&'static str, Problem> {
    // Anyone may ask, so the cause stays in the gateway's log.
    cx.engine.store().health().map_err(|error| match error {
        porpoise_store::Error::Full(_) => Problem::unavailable("the store's disk is full"),
        _ => Problem::unavailable("the store cannot be written"),
    })?;
    cx.engine.ping().await.map_err(|_| Problem::unavailable("the store is unavailable"))?;
    Ok("ok\n")
}

/// Gives the metrics of the caller's projects in Prometheus's text format.
#[utoipa::path(get, path = "/metrics", operation_id = "get_metrics", responses((status = 200, body = String, content_type = "text/plain")))]
pub(super) async fn metrics(
    cx: Cx,
    Extension(projects): Across,
    telemetry: Extension<Arc<Telemetry>>,
) -> Result<impl IntoResponse, Problem> {
    let shown = match projects {
        Projects::All => None,
        Projects::Only(projects) if projects.contains(&Project::default()) => {
            // While the store is away there are no gauges of workers to show.
            let serving = cx.engine.workers.list(Some(&projects), None, MAX_WORKERS, cx.clock.now()).await;
            let workers = serving.into_iter().flat_map(|page| page.items).map(|worker| worker.id).collect();
            Some(Shown { projects, workers })
        }
        Projects::Only(projects) => Some(Shown { projects, workers: Vec::new() }),
    };
    let text = telemetry.metrics.text(shown).await.map_err(Problem::internal)?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

/// Counts what this gateway has asked of the store since it started.
#[utoipa::path(get, path = "/v1/store", operation_id = "get_store_stats", responses((status = 200, body = StoreStats)))]
pub(super) async fn store(cx: Cx) -> Json<StoreStats> {
    let porpoise_store::Stats { commits, conflicts, keys_read, keys_written, bytes_committed } =
        cx.engine.store().stats();
    Json(StoreStats { commits, conflicts, keys_read, keys_written, bytes_committed })
}
