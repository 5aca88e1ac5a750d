use axum::http::{HeaderMap, StatusCode};
use axum::{Json, body::Body};
use porpoise_schema::api::{Asset, AssetUpdate, NewAssetUpdate, Page, Trigger};

use super::runs::idempotency_key;
use crate::http::extract::{self, Caller, Cx, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Records an update of an asset, and starts the runs that it triggers.
#[utoipa::path(
    post, path = "/v1/assets/{name}/events", operation_id = "touch_asset",
    params(
        ("name" = String, Path),
        ("Idempotency-Key" = Option<String>, Header, description = "A repeat with the same key gets the same update"),
    ),
    request_body = Option<NewAssetUpdate>, responses((status = 201, body = AssetUpdate)),
)]
pub(super) async fn touch(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<AssetUpdate>), Problem> {
    let (name, new) = (extract::stored_name(&project, "asset", &name)?, extract::json(body).await?);
    let request =
        idempotency_key(&headers)?.map_or_else(|| format!("{:032x}", rand::random::<u128>()), Into::into);
    let update = cx.engine.assets.touch(&name, &request, &new, &caller.actor, cx.clock.now()).await?;
    Ok((StatusCode::CREATED, Json(update)))
}

/// Lists the assets by name, each with its last update and the workflows that make and use it.
#[utoipa::path(get, path = "/v1/assets", operation_id = "list_assets", params(Paging), responses((status = 200, body = Page<Asset>)))]
pub(super) async fn list(cx: Cx, project: InProject, Query(paging): Query<Paging>) -> Reply<Page<Asset>> {
    Ok(Json(cx.engine.assets.list(&project, paging.after()?, paging.limit()?).await?))
}

/// Gets an asset.
#[utoipa::path(get, path = "/v1/assets/{name}", operation_id = "get_asset", params(("name" = String, Path)), responses((status = 200, body = Asset)))]
pub(super) async fn get(cx: Cx, project: InProject, Path(name): Path<String>) -> Reply<Asset> {
    Ok(Json(cx.engine.assets.get(&extract::stored_name(&project, "asset", &name)?).await?))
}

/// Lists an asset's updates, newest first.
#[utoipa::path(
    get, path = "/v1/assets/{name}/events", operation_id = "list_asset_updates", params(("name" = String, Path), Paging),
    responses((status = 200, body = Page<AssetUpdate>)),
)]
pub(super) async fn updates(
    cx: Cx,
    project: InProject,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Reply<Page<AssetUpdate>> {
    let name = extract::stored_name(&project, "asset", &name)?;
    Ok(Json(cx.engine.assets.updates(&name, paging.cursor()?, paging.limit()?).await?))
}

/// Deletes an asset that no workflow names, with its updates.
#[utoipa::path(
    delete, path = "/v1/assets/{name}", operation_id = "delete_asset", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")),
)]
pub(super) async fn delete(
    cx: Cx,
    caller: Caller,
    project: InProject,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    let name = extract::stored_name(&project, "asset", &name)?;
    cx.engine.assets.delete(&name, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Says which updates a workflow with `triggered_by` has, and why its next run has not started.
#[utoipa::path(
    get, path = "/v1/workflows/{name}/trigger", operation_id = "get_trigger", params(("name" = String, Path)),
    responses((status = 200, body = Trigger)),
)]
pub(super) async fn trigger(cx: Cx, project: InProject, Path(name): Path<String>) -> Reply<Trigger> {
    Ok(Json(cx.engine.assets.trigger(&extract::stored_name(&project, "workflow", &name)?).await?))
}
