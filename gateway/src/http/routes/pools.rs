use axum::{Json, body::Body, http::StatusCode};
use porpoise_schema::api::{NewPool, Page, Pool};

use crate::http::extract::{self, Caller, Cx, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Makes or resizes a pool. Tasks that have a place keep it.
#[utoipa::path(
    put, path = "/v1/pools/{name}", operation_id = "set_pool", params(("name" = String, Path)),
    request_body = NewPool, responses((status = 200, body = Pool)),
)]
pub(super) async fn put(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Reply<Pool> {
    let (name, NewPool { limit }) =
        (extract::stored_name(&project, "pool", &name)?, extract::json(body).await?);
    cx.engine.pools.set(&name, limit, &caller.actor, cx.clock.now()).await?;
    Ok(Json(cx.engine.pools.get(&name).await?))
}

/// Gets a pool.
#[utoipa::path(get, path = "/v1/pools/{name}", operation_id = "get_pool", params(("name" = String, Path)), responses((status = 200, body = Pool)))]
pub(super) async fn get(cx: Cx, project: InProject, Path(name): Path<String>) -> Reply<Pool> {
    Ok(Json(cx.engine.pools.get(&extract::stored_name(&project, "pool", &name)?).await?))
}

/// Lists the pools by name, with those that tasks wait for and nobody has made.
#[utoipa::path(get, path = "/v1/pools", operation_id = "list_pools", params(Paging), responses((status = 200, body = Page<Pool>)))]
pub(super) async fn list(cx: Cx, project: InProject, Query(paging): Query<Paging>) -> Reply<Page<Pool>> {
    Ok(Json(cx.engine.pools.list(&project, paging.after()?, paging.limit()?).await?))
}

/// Deletes a pool that no task holds or waits for.
#[utoipa::path(
    delete, path = "/v1/pools/{name}", operation_id = "delete_pool", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")),
)]
pub(super) async fn delete(
    cx: Cx,
    caller: Caller,
    project: InProject,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    cx.engine
        .pools
        .delete(&extract::stored_name(&project, "pool", &name)?, &caller.actor, cx.clock.now())
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
