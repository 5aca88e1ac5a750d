//! What the web pages read besides runs and tasks.

use axum::{Extension, Json};
use porpoise_schema::api::{Approval, Graph, Overview, Page, Queue};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::http::extract::{self, Cx, Id, InProject, Paging, Path, Query};
use crate::http::problem::Reply;

/// Each costs a dozen reads.
const MAX_OVERVIEWS: usize = 50;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    /// Only workflows whose names hold this, in any letter case.
    search: Option<String>,
    /// A page has at most 50.
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

/// Lists workflows by name, each with its next instant and its recent runs.
#[utoipa::path(get, path = "/v1/overview", operation_id = "list_overviews", params(Search), responses((status = 200, body = Page<Overview>)))]
pub(super) async fn list(cx: Cx, project: InProject, Query(query): Query<Search>) -> Reply<Page<Overview>> {
    let (search, paging) =
        (query.search.unwrap_or_default(), Paging { limit: query.limit, cursor: query.cursor });
    Ok(Json(
        cx.engine
            .overviews
            .list(&project, search.trim(), paging.cursor()?, paging.limit()?.min(MAX_OVERVIEWS))
            .await?,
    ))
}

/// Gets a workflow with its next instant and its recent runs.
#[utoipa::path(
    get, path = "/v1/workflows/{name}/overview", operation_id = "get_overview", params(("name" = String, Path)),
    responses((status = 200, body = Overview)),
)]
pub(super) async fn get(cx: Cx, project: InProject, Path(name): Path<String>) -> Reply<Overview> {
    Ok(Json(cx.engine.overviews.get(&extract::stored_name(&project, "workflow", &name)?).await?))
}

/// Gets the names of a run's tasks, and what each needs.
#[utoipa::path(get, path = "/v1/runs/{id}/graph", operation_id = "get_graph", params(("id" = String, Path)), responses((status = 200, body = Graph)))]
pub(super) async fn graph(cx: Cx, Extension(id): Id) -> Reply<Graph> {
    Ok(Json(cx.engine.runs.graph(id).await?))
}

/// Lists the groups for which the project's tasks are queued, by name.
#[utoipa::path(get, path = "/v1/queues", operation_id = "list_queues", params(Paging), responses((status = 200, body = Page<Queue>)))]
pub(super) async fn queues(
    cx: Cx,
    Extension(project): InProject,
    Query(paging): Query<Paging>,
) -> Reply<Page<Queue>> {
    Ok(Json(cx.engine.waiting.queues(&project, paging.after()?, paging.limit()?).await?))
}

/// Lists the tasks that wait for approval, those of the oldest runs first.
#[utoipa::path(get, path = "/v1/approvals", operation_id = "list_approvals", params(Paging), responses((status = 200, body = Page<Approval>)))]
pub(super) async fn approvals(
    cx: Cx,
    project: InProject,
    Query(paging): Query<Paging>,
) -> Reply<Page<Approval>> {
    Ok(Json(cx.engine.waiting.approvals(&project, paging.cursor()?, paging.limit()?).await?))
}
