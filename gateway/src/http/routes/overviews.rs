//! What the web pages read besides runs and tasks.

use axum::{Extension, Json};
use porpoise_engine::Error;
use porpoise_schema::api::{Approval, Graph, Outline, Overview, Page, Queue, WaitingTask};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::http::extract::{self, Cx, Id, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Each costs a dozen reads.
const MAX_OVERVIEWS: usize = 50;
const MAX_WAITING: usize = 100;
const MAX_QUEUES: usize = 20;
const MAX_OUTLINES: usize = 50;
const OUTLINED_OF_EACH: usize = 200;
const OUTLINED_OF_ONE: usize = 20_000;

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

/// Says how a run's first 20,000 tasks and items have gone, without outputs and reasons.
#[utoipa::path(get, path = "/v1/runs/{id}/outline", operation_id = "get_outline", params(("id" = String, Path)), responses((status = 200, body = Outline)))]
pub(super) async fn outline(cx: Cx, Extension(id): Id) -> Reply<Outline> {
    Ok(Json(cx.engine.tasks.outline(id, true, OUTLINED_OF_ONE).await?))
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

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Holdup {
    /// Only the queue of this worker group. By default, the first 20 that are not empty.
    group: Option<String>,
    /// This pool's holders and those that wait for it, in place of any queue.
    pool: Option<String>,
    /// How many runs of each, up to 100.
    limit: Option<usize>,
}

/// Lists the first runs in the queues or in a pool, each with one task and the reason that it waits.
#[utoipa::path(get, path = "/v1/waiting", operation_id = "list_waiting", params(Holdup), responses((status = 200, body = Page<WaitingTask>)))]
pub(super) async fn waiting(
    cx: Cx,
    project: InProject,
    Query(query): Query<Holdup>,
) -> Reply<Page<WaitingTask>> {
    let limit = Paging { limit: query.limit, cursor: None }.limit()?.min(MAX_WAITING);
    let (waiting, now) = (&cx.engine.waiting, cx.clock.now());
    let items = match (query.group, query.pool) {
        (Some(_), Some(_)) => return Err(Problem::invalid("give `group` or `pool`, and not both")),
        (None, Some(pool)) => waiting.in_pool(&project, &extract::name("pool", &pool)?, limit, now).await?,
        (Some(group), None) => {
            waiting.in_queues(&project, &[extract::name("group", &group)?], limit, now).await?
        }
        (None, None) => {
            let queues = waiting.queues(&project, None, MAX_QUEUES).await?.items;
            waiting
                .in_queues(&project, &Vec::from_iter(queues.into_iter().map(|it| it.group)), limit, now)
                .await?
        }
    };
    Ok(Json(Page { items, next: None }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Outlined {
    /// At most 50 whole ids, with commas between them.
    runs: Option<String>,
}

/// Says how the first 200 tasks of each of some runs have gone, without their items. A run that the project does not have is left out.
#[utoipa::path(get, path = "/v1/outlines", operation_id = "list_outlines", params(Outlined), responses((status = 200, body = Page<Outline>)))]
pub(super) async fn outlines(
    cx: Cx,
    project: InProject,
    Query(query): Query<Outlined>,
) -> Reply<Page<Outline>> {
    let ids = Vec::from_iter(query.runs.iter().flat_map(|it| it.split(',')));
    if ids.len() > MAX_OUTLINES {
        return Err(Problem::invalid(format!("runs: at most {MAX_OUTLINES}")));
    }
    let mut items = Vec::new();
    for run in ids {
        let id = run.parse().map_err(|_| Problem::invalid(format!("runs: {run:?} is no whole id")))?;
        let read = async {
            if cx.engine.runs.project(id).await? != *project {
                return Ok(None);
            }
            cx.engine.tasks.outline(id, false, OUTLINED_OF_EACH).await.map(Some)
        };
        match read.await {
            Ok(outline) => items.extend(outline),
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Json(Page { items, next: None }))
}
