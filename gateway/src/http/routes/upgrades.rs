//! Watching and finishing an upgrade.

use axum::Json;
use porpoise_schema::api::Upgrade;

use crate::http::extract::{Caller, Cx};
use crate::http::problem::Problem;

/// Gives the store's format, the gateways that serve it, and how far an upgrade has got.
#[utoipa::path(get, path = "/v1/upgrade", operation_id = "get_upgrade", responses((status = 200, body = Upgrade)))]
pub(super) async fn get(cx: Cx) -> Result<Json<Upgrade>, Problem> {
    Ok(Json(cx.engine.upgrades.status().await?))
}

/// Has the migration to the next format begin without waiting for older gateways, which then exit. It cannot be undone.
#[utoipa::path(
    post, path = "/v1/upgrade/finish", operation_id = "finish_upgrade",
    responses((status = 200, body = Upgrade)),
)]
pub(super) async fn finish(cx: Cx, caller: Caller) -> Result<Json<Upgrade>, Problem> {
    Ok(Json(cx.engine.upgrades.finish(&caller.actor, cx.clock.now()).await?))
}
