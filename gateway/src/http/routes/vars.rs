use axum::{Json, body::Body, http::StatusCode};
use porpoise_schema::api::{NewVar, Page, Var};

use crate::http::extract::{self, Caller, Cx, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Stores a var, or replaces it for every run that starts afterwards. Any viewer can read it.
#[utoipa::path(
    put, path = "/v1/vars/{name}", operation_id = "put_var", params(("name" = String, Path)),
    request_body = NewVar, responses((status = 200, body = Var)),
)]
pub(super) async fn put(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Reply<Var> {
    let (name, NewVar { value }) =
        (extract::stored_name(&project, "var", &name)?, extract::json(body).await?);
    Ok(Json(cx.engine.vars.set(&name, &value, &caller.actor, cx.clock.now()).await?))
}

/// Lists the vars by name.
#[utoipa::path(get, path = "/v1/vars", operation_id = "list_vars", params(Paging), responses((status = 200, body = Page<Var>)))]
pub(super) async fn list(cx: Cx, project: InProject, Query(paging): Query<Paging>) -> Reply<Page<Var>> {
    Ok(Json(cx.engine.vars.list(&project, paging.after()?, paging.limit()?).await?))
}

/// Gets a var.
#[utoipa::path(get, path = "/v1/vars/{name}", operation_id = "get_var", params(("name" = String, Path)), responses((status = 200, body = Var)))]
pub(super) async fn get(cx: Cx, project: InProject, Path(name): Path<String>) -> Reply<Var> {
    Ok(Json(cx.engine.vars.get(&extract::stored_name(&project, "var", &name)?).await?))
}

/// Deletes a var. Runs that have started keep it.
#[utoipa::path(
    delete, path = "/v1/vars/{name}", operation_id = "delete_var", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")),
)]
pub(super) async fn delete(
    cx: Cx,
    caller: Caller,
    project: InProject,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    let name = extract::stored_name(&project, "var", &name)?;
    cx.engine.vars.delete(&name, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}
