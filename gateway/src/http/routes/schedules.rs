use axum::Json;
use porpoise_schema::api::{MAX_PAGE, Page, Schedule};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::http::extract::{self, Caller, Cx, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

const SHOWN: usize = 5;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Preview {
    /// How many of the next instants to give, up to 1000; 5 by default.
    count: Option<usize>,
}

/// Lists the schedules, by their workflows' names, each with its next instant.
#[utoipa::path(get, path = "/v1/schedules", operation_id = "list_schedules", params(Paging), responses((status = 200, body = Page<Schedule>)))]
pub(super) async fn list(cx: Cx, project: InProject, Query(paging): Query<Paging>) -> Reply<Page<Schedule>> {
    Ok(Json(cx.engine.schedules.list(&project, paging.after()?, paging.limit()?).await?))
}

/// Gets a workflow's schedule, with its next instants and those that it skipped.
#[utoipa::path(
    get, path = "/v1/workflows/{name}/schedule", operation_id = "get_schedule", params(("name" = String, Path), Preview),
    responses((status = 200, body = Schedule)),
)]
pub(super) async fn get(
    cx: Cx,
    project: InProject,
    Path(name): Path<String>,
    Query(preview): Query<Preview>,
) -> Reply<Schedule> {
    let count = Some(preview.count.unwrap_or(SHOWN)).filter(|&count| count <= MAX_PAGE);
    let count = count.ok_or_else(|| Problem::invalid(format!("count is at most {MAX_PAGE}")))?;
    Ok(Json(cx.engine.schedules.get(&extract::stored_name(&project, "workflow", &name)?, count).await?))
}

/// Turns a schedule on. It does not catch up on the time that it was off.
#[utoipa::path(
    post, path = "/v1/workflows/{name}/schedule/on", operation_id = "enable_schedule", params(("name" = String, Path)),
    responses((status = 200, body = Schedule)),
)]
pub(super) async fn on(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
) -> Reply<Schedule> {
    switch(&cx, &caller, &project, &name, true).await
}

/// Turns a schedule off. Its runs go on.
#[utoipa::path(
    post, path = "/v1/workflows/{name}/schedule/off", operation_id = "disable_schedule", params(("name" = String, Path)),
    responses((status = 200, body = Schedule)),
)]
pub(super) async fn off(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
) -> Reply<Schedule> {
    switch(&cx, &caller, &project, &name, false).await
}

async fn switch(cx: &Cx, caller: &Caller, project: &InProject, name: &str, enabled: bool) -> Reply<Schedule> {
    let name = extract::stored_name(project, "workflow", name)?;
    cx.engine.schedules.switch(&name, enabled, &caller.actor, cx.clock.now()).await?;
    Ok(Json(cx.engine.schedules.get(&name, SHOWN).await?))
}
