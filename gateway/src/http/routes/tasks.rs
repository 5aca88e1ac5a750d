use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, body::Body, http::header};
use porpoise_engine::Error;
use porpoise_schema::api::{Attempt, File, Page, Task};
use porpoise_schema::{AttemptId, RunId, TaskState};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::http::extract::{Cx, Id, Paging, Path, Query, TaskPath};
use crate::http::problem::{Problem, Reply};
use crate::memory::{self, Reservation};
use crate::{context::Context, error};

/// The memory that it takes to read a part of a log.
const READ_BYTES: usize = 1 << 20;

const MAX_WINDOW_BYTES: u64 = 1 << 20;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct LogQuery {
    /// Keeps the answer open until the task ends, through its later attempts unless one is named.
    follow: Option<bool>,
    /// The latest by default.
    attempt: Option<u32>,
    /// At most this many bytes, up to 1 MiB. The headers `Porpoise-Log-Offset` and `Porpoise-Log-Size` say where they are.
    length: Option<u64>,
    /// Where those start. By default they are the last.
    offset: Option<u64>,
}

/// Lists a run's tasks, in the file's order, each followed by its items. A page with large outputs may be shorter than `limit`.
#[utoipa::path(
    get, path = "/v1/runs/{id}/tasks", operation_id = "list_tasks", params(("id" = String, Path), Paging),
    responses((status = 200, body = Page<Task>)),
)]
pub(super) async fn list(cx: Cx, Extension(id): Id, Query(paging): Query<Paging>) -> Reply<Page<Task>> {
    Ok(Json(cx.engine.tasks.list(id, paging.cursor()?.unwrap_or(0), paging.limit()?, cx.clock.now()).await?))
}

pub(super) async fn read(cx: &Context, run: RunId, task: u32) -> Result<Task, Problem> {
    let mut page = cx.engine.tasks.list(run, task, 1, cx.clock.now()).await?;
    page.items.pop().ok_or_else(|| Problem::internal("the run has fewer tasks than its workflow"))
}

/// Gets a task.
#[utoipa::path(
    get, path = "/v1/runs/{id}/tasks/{name}", operation_id = "get_task",
    params(TaskPath), responses((status = 200, body = Task)),
)]
pub(super) async fn get(cx: Cx, id: Id, Path(path): Path<TaskPath>) -> Reply<Task> {
    let (run, task) = path.find(&cx, id).await?;
    Ok(Json(read(&cx, run, task).await?))
}

/// Lists a task's attempts that have ended, oldest first.
#[utoipa::path(
    get, path = "/v1/runs/{id}/tasks/{name}/attempts", operation_id = "list_attempts",
    params(TaskPath, Paging), responses((status = 200, body = Page<Attempt>)),
)]
pub(super) async fn attempts(
    cx: Cx,
    id: Id,
    Path(path): Path<TaskPath>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Attempt>> {
    let (run, task) = path.find(&cx, id).await?;
    let first = AttemptId { run, task, number: paging.cursor()?.unwrap_or(1) };
    Ok(Json(cx.engine.tasks.attempts(first, paging.limit()?).await?))
}

/// Lists a task's artifacts by path, all on one page. `GET /v1/blobs/{sha256}` downloads one.
#[utoipa::path(
    get, path = "/v1/runs/{id}/tasks/{name}/artifacts", operation_id = "list_artifacts",
    params(TaskPath), responses((status = 200, body = Page<File>)),
)]
pub(super) async fn artifacts(cx: Cx, id: Id, Path(path): Path<TaskPath>) -> Reply<Page<File>> {
    let (run, task) = path.find(&cx, id).await?;
    Ok(Json(Page { items: cx.engine.tasks.artifacts(run, task).await?, next: None }))
}

/// Streams what an attempt printed.
#[utoipa::path(
    get, path = "/v1/runs/{id}/tasks/{name}/logs", operation_id = "get_logs", params(TaskPath, LogQuery),
    responses((status = 200, body = String, content_type = "text/plain")),
)]
pub(super) async fn logs(
    cx: Cx,
    id: Id,
    Path(path): Path<TaskPath>,
    Query(query): Query<LogQuery>,
) -> Result<Response, Problem> {
    let (run, task) = path.find(&cx, id).await?;
    let (latest, name) = (read(&cx, run, task).await?.attempt, &path.name);
    let number = match query.attempt {
        None => latest.max(1),
        Some(number) if (1..=latest).contains(&number) => number,
        Some(number) => return Err(Problem::not_found(format!("task {name:?} has no attempt {number}"))),
    };
    let follow = query.follow.unwrap_or(false);
    let headers =
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    if query.length.or(query.offset).is_some() {
        let length =
            query.length.filter(|&length| length <= MAX_WINDOW_BYTES && !follow).ok_or_else(|| {
                Problem::invalid(format!(
                    "a part of a log needs a `length` of up to {MAX_WINDOW_BYTES}, and no `follow`"
                ))
            })?;
        let _reserved = memory::reserve(READ_BYTES + length as usize).await?;
        let window = cx.engine.logs.window(AttemptId { run, task, number }, query.offset, length).await?;
        let place = [("porpoise-log-offset", window.offset), ("porpoise-log-size", window.size)];
        return Ok((headers, place, window.data).into_response());
    } else if follow {
        memory::admit_wait().await?;
    }
    let reader = LogReader {
        first_reservation: Some(memory::reserve(READ_BYTES).await?),
        cx: cx.0,
        attempt: AttemptId { run, task, number },
        offset: 0,
        follow,
        stay: query.attempt.is_some(),
    };
    let body = Body::from_stream(futures::stream::try_unfold(reader, LogReader::next));
    Ok((headers, body).into_response())
}

struct LogReader {
    /// Taken before the response begins, while that can still be a refusal.
    first_reservation: Option<Reservation>,
    cx: Arc<Context>,
    attempt: AttemptId,
    offset: u64,
    follow: bool,
    /// Does not go on to a later attempt.
    stay: bool,
}

impl LogReader {
    /// An error breaks the connection, so that a cut log cannot pass for a whole one.
    async fn next(mut self) -> Result<Option<(Vec<u8>, Self)>, Error> {
        loop {
            let reserved = match self.first_reservation.take() {
                Some(reserved) => reserved,
                None => memory::reserve_midway(READ_BYTES).await?,
            };
            let read = self.cx.engine.logs.read(self.attempt, self.offset).await?;
            drop(reserved);
            self.offset = read.offset;
            if !read.data.is_empty() {
                return Ok(Some((read.data, self)));
            }
            let (state, latest) =
                (read.task.state(), read.task.attempt.as_ref().map_or(0, |attempt| attempt.number));
            let is_superseded = latest > self.attempt.number;
            if !self.follow || self.stay && (is_superseded || state != TaskState::Running) {
                return Ok(None);
            }
            if is_superseded {
                (self.attempt.number, self.offset) = (self.attempt.number + 1, 0);
            } else if state.has_ended() {
                return Ok(None);
            } else {
                let changed = self.cx.engine.logs.changed(&read, self.cx.random.poll_interval());
                self.cx.stopping.run_until_cancelled(changed).await.ok_or_else(error::stopping)?;
            }
        }
    }
}
