use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::{Extension, Json, body::Body};
use porpoise_engine::Error;
use porpoise_schema::api::{Run, StartRun};
use porpoise_schema::{RunId, footprint};

use crate::http::extract::{self, Caller, Cx, Id, InProject, Path, Query, Wait};
use crate::http::problem::{Problem, Reply};
use crate::{auth, context::Context, memory, starts, telemetry::caller_trace};

const MAX_KEY_BYTES: usize = 255;
const BODY_WITHIN: Duration = Duration::from_secs(30);

/// Starts a run of a workflow's latest version, and answers once it is durable.
#[utoipa::path(
    post, path = "/v1/workflows/{name}/runs", operation_id = "start_run",
    params(
        ("name" = String, Path), Wait,
        ("traceparent" = Option<String>, Header, description = "The run's spans hang under this"),
        ("Idempotency-Key" = Option<String>, Header, description = "A repeat with the same key gets the same run"),
    ),
    request_body = Option<StartRun>,
    responses(
        (status = 201, description = "The new run", body = Run),
        (status = 200, description = "The run that this idempotency key made earlier", body = Run),
    ),
)]
pub(super) async fn start(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
    Query(wait): Query<Wait>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, [(HeaderName, String); 1], Json<Run>), Problem> {
    let (name, wait, key) =
        (extract::stored_name(&project, "workflow", &name)?, wait.admit().await?, idempotency_key(&headers)?);
    let body = extract::bytes_within(body, extract::BODY, extract::MAX_JSON_BYTES, BODY_WITHIN).await?;
    let admitted = (cx.dispatcher.admit_start(&body)?, memory::reserve(footprint::of_json(&body)).await?);
    let (mut run, end) =
        starts::start(&cx, &name, &extract::parse(body)?, key, &caller.actor, caller_trace(&headers)).await?;
    drop(admitted);
    let status = if end.is_some() { StatusCode::CREATED } else { StatusCode::OK };
    if let Some(wait) = wait
        && let Ok(_reserved) = memory::reserve(footprint::of(&run.params)).await
    {
        let id = run.id.parse().map_err(Problem::internal)?;
        let waited = match end {
            Some(end) => {
                ended_within(&cx, &caller, id, wait, end.wait(&run, cx.random.poll_interval())).await
            }
            None => Box::pin(after_waiting(&cx, &caller, id, Some(wait))).await,
        };
        // The run exists, so an error while waiting must not hide its id from the client.
        run = waited.unwrap_or(run);
    }
    Ok((status, [(header::LOCATION, format!("/v1/runs/{}", run.id))], Json(run)))
}

pub(super) fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>, Problem> {
    let Some(value) = headers.get("idempotency-key") else { return Ok(None) };
    let key = str::from_utf8(value.as_bytes()).ok().filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
    let invalid = || Problem::invalid(format!("Idempotency-Key is text of 1 to {MAX_KEY_BYTES} bytes"));
    key.map(Some).ok_or_else(invalid)
}

pub(super) async fn after_waiting(
    cx: &Context,
    caller: &auth::Caller,
    id: RunId,
    wait: Option<Duration>,
) -> Result<Run, Error> {
    match wait {
        Some(wait) => {
            ended_within(cx, caller, id, wait, cx.engine.runs.ended(id, cx.random.poll_interval())).await
        }
        None => cx.engine.runs.get(id).await,
    }
}

/// The run as it has `ended`, or else as it is after `wait` or when the caller's token is revoked.
async fn ended_within(
    cx: &Context,
    caller: &auth::Caller,
    id: RunId,
    wait: Duration,
    ended: impl Future<Output = Result<Run, Error>>,
) -> Result<Run, Error> {
    let ended = std::pin::pin!(tokio::time::timeout(wait, ended));
    match cx.stopping.run_until_cancelled(cx.revoked(caller).before(ended)).await {
        Some(Ok(Ok(run))) => run,
        _ => Box::pin(cx.engine.runs.get(id)).await,
    }
}

/// Gets a run.
#[utoipa::path(get, path = "/v1/runs/{id}", operation_id = "get_run", params(("id" = String, Path), Wait), responses((status = 200, body = Run)))]
pub(super) async fn get(cx: Cx, caller: Caller, Extension(id): Id, Query(wait): Query<Wait>) -> Reply<Run> {
    Ok(Json(after_waiting(&cx, &caller, id, wait.admit().await?).await?))
}
