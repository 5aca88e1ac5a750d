use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, body::Body};

use porpoise_schema::api::{Backfill, BackfillPreview, NewBackfill, Page};

use crate::http::extract::{self, Caller, Cx, Id, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Starts runs of a workflow for instants in the past, a few at a time.
#[utoipa::path(
    post, path = "/v1/workflows/{name}/backfills", operation_id = "start_backfill", params(("name" = String, Path)),
    request_body = NewBackfill,
    responses(
        (status = 201, description = "It is stored, and has begun", body = Backfill),
        (status = 200, description = "For a dry run", body = BackfillPreview),
    ),
)]
pub(super) async fn start(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Result<Response, Problem> {
    let (name, request): (_, NewBackfill) =
        (extract::stored_name(&project, "workflow", &name)?, extract::json(body).await?);
    let now = cx.clock.now();
    if request.dry_run {
        return Ok(Json(cx.engine.backfills.preview(&name, &request, now).await?).into_response());
    }
    let id = cx.random.run_id(now.wall);
    cx.engine.backfills.start(id, &name, &request, &caller.actor, now).await?;
    let location = [(header::LOCATION, format!("/v1/backfills/{id}"))];
    Ok((StatusCode::CREATED, location, Json(cx.engine.backfills.get(id).await?)).into_response())
}

/// Lists backfills, newest first.
#[utoipa::path(get, path = "/v1/backfills", operation_id = "list_backfills", params(Paging), responses((status = 200, body = Page<Backfill>)))]
pub(super) async fn list(cx: Cx, project: InProject, Query(paging): Query<Paging>) -> Reply<Page<Backfill>> {
    Ok(Json(cx.engine.backfills.list(&project, paging.cursor()?, paging.limit()?).await?))
}

/// Gets a backfill, with its progress.
#[utoipa::path(get, path = "/v1/backfills/{id}", operation_id = "get_backfill", params(("id" = String, Path)), responses((status = 200, body = Backfill)))]
pub(super) async fn get(cx: Cx, Extension(id): Id) -> Reply<Backfill> {
    Ok(Json(cx.engine.backfills.get(id).await?))
}

/// Cancels a backfill and those of its runs that are under way.
#[utoipa::path(
    post, path = "/v1/backfills/{id}/cancel", operation_id = "cancel_backfill", params(("id" = String, Path)),
    responses((status = 202, body = Backfill)),
)]
pub(super) async fn cancel(
    cx: Cx,
    caller: Caller,
    Extension(id): Id,
) -> Result<(StatusCode, Json<Backfill>), Problem> {
    cx.engine.backfills.cancel(id, &caller.actor, cx.clock.now()).await?;
    Ok((StatusCode::ACCEPTED, Json(cx.engine.backfills.get(id).await?)))
}
