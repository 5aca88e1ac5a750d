use axum::{Json, body::Body};
use porpoise_schema::api::{Task, Verdict};

use super::tasks;
use crate::http::{
    extract::{self, Caller, Cx, Path},
    problem::Problem,
};

/// Lets a task that waits for approval succeed.
#[utoipa::path(
    post, path = "/v1/runs/{id}/tasks/{name}/approve", operation_id = "approve_task",
    params(("id" = String, Path), ("name" = String, Path)), request_body = Option<Verdict>,
    responses((status = 200, body = Task)),
)]
pub(super) async fn approve(
    cx: Cx,
    caller: Caller,
    Path(path): Path<(String, String)>,
    body: Body,
) -> Result<Json<Task>, Problem> {
    judge(&cx, &caller, &path, true, body).await
}

/// Fails a task that waits for approval. It is not retried.
#[utoipa::path(
    post, path = "/v1/runs/{id}/tasks/{name}/reject", operation_id = "reject_task",
    params(("id" = String, Path), ("name" = String, Path)), request_body = Option<Verdict>,
    responses((status = 200, body = Task)),
)]
pub(super) async fn reject(
    cx: Cx,
    caller: Caller,
    Path(path): Path<(String, String)>,
    body: Body,
) -> Result<Json<Task>, Problem> {
    judge(&cx, &caller, &path, false, body).await
}

async fn judge(
    cx: &Cx,
    caller: &Caller,
    path: &(String, String),
    approved: bool,
    body: Body,
) -> Result<Json<Task>, Problem> {
    let Verdict { comment } = extract::json(body).await?;
    extract::check_comment(&comment)?;
    let (run, task) = tasks::find(cx, path).await?;
    cx.engine.judge(run, task, approved, &caller.name, &comment, cx.clock.now()).await?;
    Ok(Json(tasks::read(cx, run, task).await?))
}
