use axum::{Json, body::Body, http::StatusCode};
use porpoise_schema::api::{Calendar, NewCalendar, Page};

use crate::http::extract::{self, Caller, Cx, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Stores a calendar, or replaces it. Schedules follow it at once, and runs that start afterwards.
#[utoipa::path(
    put, path = "/v1/calendars/{name}", operation_id = "put_calendar", params(("name" = String, Path)),
    request_body = NewCalendar, responses((status = 200, body = Calendar)),
)]
pub(super) async fn put(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Reply<Calendar> {
    let (name, new) = (extract::stored_name(&project, "calendar", &name)?, extract::json(body).await?);
    Ok(Json(cx.engine.calendars.set(&name, &new, &caller.actor, cx.clock.now()).await?))
}

/// Lists the calendars by name.
#[utoipa::path(get, path = "/v1/calendars", operation_id = "list_calendars", params(Paging), responses((status = 200, body = Page<Calendar>)))]
pub(super) async fn list(cx: Cx, project: InProject, Query(paging): Query<Paging>) -> Reply<Page<Calendar>> {
    Ok(Json(cx.engine.calendars.list(&project, paging.after()?, paging.limit()?, cx.clock.now()).await?))
}

/// Gets a calendar.
#[utoipa::path(
    get, path = "/v1/calendars/{name}", operation_id = "get_calendar", params(("name" = String, Path)),
    responses((status = 200, body = Calendar)),
)]
pub(super) async fn get(cx: Cx, project: InProject, Path(name): Path<String>) -> Reply<Calendar> {
    Ok(Json(
        cx.engine.calendars.get(&extract::stored_name(&project, "calendar", &name)?, cx.clock.now()).await?,
    ))
}

/// Deletes a calendar. What names it then starts no runs, and says so.
#[utoipa::path(
    delete, path = "/v1/calendars/{name}", operation_id = "delete_calendar", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")),
)]
pub(super) async fn delete(
    cx: Cx,
    caller: Caller,
    project: InProject,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    let name = extract::stored_name(&project, "calendar", &name)?;
    cx.engine.calendars.delete(&name, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}
