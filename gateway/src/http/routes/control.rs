//! What people do to a run and its tasks.

use axum::{Extension, Json, body::Body, http::StatusCode};
use porpoise_schema::RunId;
use porpoise_schema::api::{Action, Mark, Page, Retried, Retry, Run, Task, Verdict};

use super::{runs::after_waiting, tasks};
use crate::http::extract::{self, Caller, Cx, Id, Paging, Path, Query, TaskPath, Wait};
use crate::http::problem::{Problem, Reply};

/// Cancels a run. Nothing more of it starts, and it ends once its running tasks have been stopped.
#[utoipa::path(
    post, path = "/v1/runs/{id}/cancel", operation_id = "cancel_run", params(("id" = String, Path), Wait),
    responses((status = 202, body = Run)),
)]
pub(super) async fn cancel(
    cx: Cx,
    caller: Caller,
    Extension(id): Id,
    Query(wait): Query<Wait>,
) -> Result<(StatusCode, Json<Run>), Problem> {
    let wait = wait.admit().await?;
    cx.engine.control.cancel(id, &caller.actor, cx.clock.now()).await?;
    Ok((StatusCode::ACCEPTED, Json(after_waiting(&cx, &caller, id, wait).await?)))
}

/// Pauses a run and its child runs. Running attempts go on, and no task starts.
#[utoipa::path(
    post, path = "/v1/runs/{id}/pause", operation_id = "pause_run", params(("id" = String, Path)),
    responses((status = 200, body = Run)),
)]
pub(super) async fn pause(cx: Cx, caller: Caller, Extension(id): Id) -> Reply<Run> {
    set_paused(&cx, &caller, id, true).await
}

/// Lets a paused run go on.
#[utoipa::path(
    post, path = "/v1/runs/{id}/resume", operation_id = "resume_run", params(("id" = String, Path)),
    responses((status = 200, body = Run)),
)]
pub(super) async fn resume(cx: Cx, caller: Caller, Extension(id): Id) -> Reply<Run> {
    set_paused(&cx, &caller, id, false).await
}

async fn set_paused(cx: &Cx, caller: &Caller, id: RunId, paused: bool) -> Reply<Run> {
    cx.engine.control.set_paused(id, paused, &caller.actor, cx.clock.now()).await?;
    Ok(Json(cx.engine.runs.get(id).await?))
}

/// Runs tasks again: by default those that failed, and all that follows them. For those, the run may be under way.
#[utoipa::path(
    post, path = "/v1/runs/{id}/retry", operation_id = "retry_run", params(("id" = String, Path), Wait),
    request_body = Option<Retry>, responses((status = 200, body = Retried)),
)]
pub(super) async fn retry(
    cx: Cx,
    caller: Caller,
    Extension(id): Id,
    Query(wait): Query<Wait>,
    body: Body,
) -> Reply<Retried> {
    let (wait, request) = (wait.admit().await?, extract::json(body).await?);
    let again = cx.engine.retries.retry(id, &request, &caller.actor, cx.clock.now()).await;
    let again = again.map_err(|error| Problem::from(error).unless_dry(request.dry_run))?;
    Ok(Json(Retried { run: after_waiting(&cx, &caller, id, wait).await?, again }))
}

/// Marks a task as succeeded: one that waits or has failed, or one that was cancelled in a run that has ended.
#[utoipa::path(
    post, path = "/v1/runs/{id}/tasks/{name}/mark", operation_id = "mark_task", params(TaskPath),
    request_body = Option<Mark>, responses((status = 200, body = Retried)),
)]
pub(super) async fn mark(
    cx: Cx,
    caller: Caller,
    id: Id,
    Path(path): Path<TaskPath>,
    body: Body,
) -> Reply<Retried> {
    let request: Mark = extract::json(body).await?;
    extract::check_comment(&request.comment)?;
    let (id, task) = path.find(&cx, id).await?;
    let again = cx.engine.retries.mark(id, task, &request, &caller.actor, cx.clock.now()).await;
    let again = again.map_err(|error| Problem::from(error).unless_dry(request.dry_run))?;
    Ok(Json(Retried { run: cx.engine.runs.get(id).await?, again }))
}

/// Approves a task that waits for that. It succeeds once as many different people have as it requires.
#[utoipa::path(
    post, path = "/v1/runs/{id}/tasks/{name}/approve", operation_id = "approve_task", params(TaskPath),
    request_body = Option<Verdict>, responses((status = 200, body = Task)),
)]
pub(super) async fn approve(
    cx: Cx,
    caller: Caller,
    id: Id,
    Path(path): Path<TaskPath>,
    body: Body,
) -> Reply<Task> {
    decide(&cx, &caller, id, &path, true, body).await
}

/// Fails a task that waits for approval. It is not retried.
#[utoipa::path(
    post, path = "/v1/runs/{id}/tasks/{name}/reject", operation_id = "reject_task", params(TaskPath),
    request_body = Option<Verdict>, responses((status = 200, body = Task)),
)]
pub(super) async fn reject(
    cx: Cx,
    caller: Caller,
    id: Id,
    Path(path): Path<TaskPath>,
    body: Body,
) -> Reply<Task> {
    decide(&cx, &caller, id, &path, false, body).await
}

async fn decide(
    cx: &Cx,
    caller: &Caller,
    id: Id,
    path: &TaskPath,
    approved: bool,
    body: Body,
) -> Reply<Task> {
    let verdict: Verdict = extract::json(body).await?;
    extract::check_comment(&verdict.comment)?;
    let (run, task) = path.find(cx, id).await?;
    cx.engine.control.answer_approval(run, task, approved, &caller.actor, &verdict, cx.clock.now()).await?;
    Ok(Json(tasks::read(cx, run, task).await?))
}

/// Lists what people have done to a run, oldest first.
#[utoipa::path(
    get, path = "/v1/runs/{id}/actions", operation_id = "list_actions", params(("id" = String, Path), Paging),
    responses((status = 200, body = Page<Action>)),
)]
pub(super) async fn actions(cx: Cx, Extension(id): Id, Query(paging): Query<Paging>) -> Reply<Page<Action>> {
    Ok(Json(cx.engine.runs.actions(id, paging.cursor()?.unwrap_or(0), paging.limit()?).await?))
}
