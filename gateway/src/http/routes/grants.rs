//! Grants. Those on all projects have routes of their own, since those take the install's admin.

use axum::{Json, body::Body, http::StatusCode};
use porpoise_schema::api::{Grant, NewGrant, Page};
use porpoise_schema::{Project, person::Grantee};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::http::extract::{self, Caller, Cx, InProject, Paging, Query};
use crate::http::problem::{Problem, Reply};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Whose {
    /// Either this or `group`.
    user: Option<String>,
    group: Option<String>,
}

/// Gives a user or a group a role in the project, in place of the one that it had there.
#[utoipa::path(put, path = "/v1/grants", operation_id = "set_grant", request_body = NewGrant, responses((status = 200, body = Grant)))]
pub(super) async fn put(cx: Cx, caller: Caller, project: InProject, body: Body) -> Reply<Grant> {
    set(cx, caller, Some(&project), body).await
}

/// Gives a user or a group a role in all projects, later ones included.
#[utoipa::path(put, path = "/v1/grants/all", operation_id = "set_grant_on_all", request_body = NewGrant, responses((status = 200, body = Grant)))]
pub(super) async fn put_on_all(cx: Cx, caller: Caller, body: Body) -> Reply<Grant> {
    set(cx, caller, None, body).await
}

/// Lists the project's grants.
#[utoipa::path(get, path = "/v1/grants", operation_id = "list_grants", params(Paging), responses((status = 200, body = Page<Grant>)))]
pub(super) async fn list(cx: Cx, project: InProject, Query(paging): Query<Paging>) -> Reply<Page<Grant>> {
    Ok(Json(cx.engine.grants.list(Some(&project), paging.after()?, paging.limit()?).await?))
}

/// Lists every grant, by project. Those on all projects have the project `*`.
#[utoipa::path(get, path = "/v1/grants/all", operation_id = "list_all_grants", params(Paging), responses((status = 200, body = Page<Grant>)))]
pub(super) async fn list_all(cx: Cx, Query(paging): Query<Paging>) -> Reply<Page<Grant>> {
    Ok(Json(cx.engine.grants.list(None, paging.after()?, paging.limit()?).await?))
}

/// Takes back a grant in the project. What those who lose a role have under way is cut off.
#[utoipa::path(
    delete, path = "/v1/grants", operation_id = "revoke_grant", params(Whose),
    responses((status = 204, description = "It is taken back")),
)]
pub(super) async fn delete(
    cx: Cx,
    caller: Caller,
    project: InProject,
    Query(whose): Query<Whose>,
) -> Result<StatusCode, Problem> {
    revoke(cx, caller, Some(&project), whose).await
}

/// Takes back a grant on all projects. Those in single projects stay.
#[utoipa::path(
    delete, path = "/v1/grants/all", operation_id = "revoke_grant_on_all", params(Whose),
    responses((status = 204, description = "It is taken back")),
)]
pub(super) async fn delete_on_all(
    cx: Cx,
    caller: Caller,
    Query(whose): Query<Whose>,
) -> Result<StatusCode, Problem> {
    revoke(cx, caller, None, whose).await
}

async fn set(cx: Cx, caller: Caller, project: Option<&Project>, body: Body) -> Reply<Grant> {
    let NewGrant { role, user, group } = extract::json(body).await?;
    let to = Grantee::either(user.as_deref(), group.as_deref()).map_err(Problem::invalid)?;
    Ok(Json(cx.engine.grants.set(project, &to, role, &caller.actor, cx.clock.now()).await?))
}

async fn revoke(
    cx: Cx,
    caller: Caller,
    project: Option<&Project>,
    whose: Whose,
) -> Result<StatusCode, Problem> {
    let to = Grantee::either(whose.user.as_deref(), whose.group.as_deref()).map_err(Problem::invalid)?;
    cx.engine.grants.revoke(project, &to, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}
