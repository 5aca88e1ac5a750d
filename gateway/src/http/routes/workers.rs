use axum::{Extension, Json, body::Body, http::StatusCode};
use porpoise_schema::api::{Lifetime, NewDrain, Page, Worker};

use crate::auth::Projects;
use crate::http::extract::{self, Across, Caller, Cx, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Lists the workers whose leases have not ended, and that may serve the project or any of the caller's.
#[utoipa::path(get, path = "/v1/workers", operation_id = "list_workers", params(Paging), responses((status = 200, body = Page<Worker>)))]
pub(super) async fn list(
    cx: Cx,
    Extension(projects): Across,
    Query(paging): Query<Paging>,
) -> Reply<Page<Worker>> {
    let only = match &projects {
        Projects::All => None,
        Projects::Only(projects) => Some(projects),
    };
    Ok(Json(cx.engine.workers.list(only, paging.cursor()?, paging.limit()?, cx.clock.now()).await?))
}

/// Gives no more tasks to the workers of a name, even after a restart, until they are resumed. Their attempts go on.
#[utoipa::path(
    post, path = "/v1/workers/{name}/drain", operation_id = "drain_worker", params(("name" = String, Path)),
    request_body = Option<NewDrain>, responses((status = 204, description = "Nothing more is claimed for them")),
)]
pub(super) async fn drain(
    cx: Cx,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Result<StatusCode, Problem> {
    let NewDrain { timeout } = extract::json(body).await?;
    let timeout = timeout.as_ref().map(Lifetime::duration).transpose();
    let timeout = timeout.map_err(|why| Problem::invalid(format!("timeout: {why}")))?;
    cx.engine.drains.drain(&extract::name("worker", &name)?, timeout, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Lets the workers of a name take tasks again.
#[utoipa::path(
    post, path = "/v1/workers/{name}/resume", operation_id = "resume_worker", params(("name" = String, Path)),
    responses((status = 204, description = "They are not drained")),
)]
pub(super) async fn resume(cx: Cx, caller: Caller, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    cx.engine.drains.resume(&extract::name("worker", &name)?, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}
