use axum::{Json, body::Body};
use porpoise_schema::api::{NewState, State};

use crate::http::extract::{self, Caller, Cx, InProject, Path};
use crate::http::problem::Reply;

/// Gets what a workflow's runs have saved as its `state`.
#[utoipa::path(
    get, path = "/v1/workflows/{name}/state", operation_id = "get_state", params(("name" = String, Path)),
    responses((status = 200, body = State)),
)]
pub(super) async fn get(cx: Cx, project: InProject, Path(name): Path<String>) -> Reply<State> {
    Ok(Json(cx.engine.states.get(&extract::stored_name(&project, "workflow", &name)?).await?))
}

/// Sets some of a workflow's state. No run that has begun overwrites it.
#[utoipa::path(
    patch, path = "/v1/workflows/{name}/state", operation_id = "set_state", params(("name" = String, Path)),
    request_body = NewState, responses((status = 200, body = State)),
)]
pub(super) async fn patch(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Reply<State> {
    let (name, new) = (extract::stored_name(&project, "workflow", &name)?, extract::json(body).await?);
    Ok(Json(cx.engine.states.set(&name, &new, &caller.actor, cx.clock.now()).await?))
}
