use axum::{Json, body::Body, http::StatusCode};

use porpoise_proto::MAX_GROUPS;
use porpoise_schema::api::{NewProject, Page, Project};

use crate::auth::Access;
use crate::http::extract::{self, Caller, Cx, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Makes a project, or replaces all its settings.
#[utoipa::path(
    put, path = "/v1/projects/{name}", operation_id = "set_project", params(("name" = String, Path)),
    request_body = Option<NewProject>, responses((status = 200, body = Project)),
)]
pub(super) async fn put(cx: Cx, caller: Caller, Path(name): Path<String>, body: Body) -> Reply<Project> {
    let (project, mut new): (_, NewProject) = (extract::project(&name)?, extract::json(body).await?);
    if new.groups.len() > MAX_GROUPS {
        return Err(Problem::invalid(format!("a project claims at most {MAX_GROUPS} groups")));
    }
    new.groups = new.groups.iter().map(|group| extract::name("group", group)).collect::<Result<_, _>>()?;
    cx.engine.projects.set(&project, &new, &caller.actor, cx.clock.now()).await?;
    Ok(Json(cx.engine.projects.get(&project).await?))
}

/// Gets a project.
#[utoipa::path(get, path = "/v1/projects/{name}", operation_id = "get_project", params(("name" = String, Path)), responses((status = 200, body = Project)))]
pub(super) async fn get(cx: Cx, project: InProject) -> Reply<Project> {
    Ok(Json(cx.engine.projects.get(&project).await?))
}

/// Lists the caller's projects, by name, whichever `project` is named.
#[utoipa::path(get, path = "/v1/projects", operation_id = "list_projects", params(Paging), responses((status = 200, body = Page<Project>)))]
pub(super) async fn list(cx: Cx, caller: Caller, Query(paging): Query<Paging>) -> Reply<Page<Project>> {
    let own = caller.roles.projects(Access::Read);
    Ok(Json(cx.engine.projects.list(|project| own.has(project), paging.after()?, paging.limit()?).await?))
}

/// Deletes a project that has no workflow, secret, pool, token or run under way.
#[utoipa::path(
    delete, path = "/v1/projects/{name}", operation_id = "delete_project", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")),
)]
pub(super) async fn delete(cx: Cx, caller: Caller, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    cx.engine.projects.delete(&extract::project(&name)?, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}
