use axum::{Json, body::Body, http::StatusCode};
use porpoise_schema::api::{NewPool, Page, Pool};

use super::{
    Problem,
    extract::{self, Caller, Node, Paging, Path, Query},
};

/// Makes or resizes a pool. Tasks that have a place keep it.
#[utoipa::path(
    put, path = "/v1/pools/{name}", operation_id = "set_pool", params(("name" = String, Path)),
    request_body = NewPool, responses((status = 200, body = Pool)),
)]
pub(super) async fn put(
    node: Node,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<Pool>, Problem> {
    let (name, NewPool { limit }) = (extract::name("pool", &name)?, extract::json(body).await?);
    node.engine.set_pool(&name, limit, &caller.name, node.clock.now()).await?;
    Ok(Json(node.engine.pool(&name).await?))
}

/// Gets a pool.
#[utoipa::path(get, path = "/v1/pools/{name}", operation_id = "get_pool", params(("name" = String, Path)), responses((status = 200, body = Pool)))]
pub(super) async fn get(node: Node, Path(name): Path<String>) -> Result<Json<Pool>, Problem> {
    Ok(Json(node.engine.pool(&extract::name("pool", &name)?).await?))
}

/// Lists the pools by name, with those that tasks wait for and nobody has made.
#[utoipa::path(get, path = "/v1/pools", operation_id = "list_pools", params(Paging), responses((status = 200, body = Page<Pool>)))]
pub(super) async fn list(node: Node, Query(paging): Query<Paging>) -> Result<Json<Page<Pool>>, Problem> {
    Ok(Json(node.engine.pools(paging.cursor::<String>()?.as_deref(), paging.limit()?).await?))
}

/// Deletes a pool that no task holds or waits for.
#[utoipa::path(
    delete, path = "/v1/pools/{name}", operation_id = "delete_pool", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")),
)]
pub(super) async fn delete(node: Node, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    node.engine.delete_pool(&extract::name("pool", &name)?).await?;
    Ok(StatusCode::NO_CONTENT)
}
