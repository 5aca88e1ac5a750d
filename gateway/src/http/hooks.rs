//! The one route that needs no token, since each workflow's `webhook` says how its sender is known.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    body::{Body, HttpBody},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use porpoise_engine::{Error, Hook, Receipt};
use porpoise_schema::{
    RunId,
    api::{Delivery, Page, Run},
    units::format_size,
    workflow::Sender,
};
use serde_json::json;
use tokio::{sync::Semaphore, time::timeout};

use super::{
    Problem,
    extract::{self, Node, Paging, Path, Query},
};
use crate::hooks::{
    event,
    limits::{Held, MAX_A_SECOND, MAX_BODY_BYTES},
    verify,
};

/// No sender waits longer for an answer.
const BODY_WITHIN: Duration = Duration::from_secs(30);
/// A larger body takes long to hash and many times its size to parse, so such bodies take turns.
const SMALL_BYTES: usize = 256 << 10;
static LARGE: Semaphore = Semaphore::const_new(1);

/// What came of a delivery that was verified.
enum Outcome {
    Started(Box<Run>),
    Repeated(RunId),
    Filtered(String),
    Handshake(serde_json::Value),
}

/// Takes a delivery, and answers once its run is durable.
#[utoipa::path(
    post, path = "/hooks/{workflow}", operation_id = "deliver", security(()), params(("workflow" = String, Path)),
    request_body(content = Vec<u8>, content_type = "*/*"),
    responses(
        (status = 202, description = "Its run, which for a repeat is the first", body = Run),
        (status = 200, description = "It is a handshake or is filtered out, and starts no run"),
    ),
)]
pub(super) async fn deliver(
    node: Node,
    Path(name): Path<String>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let (hook, now) = (node.engine.hook(&extract::name("workflow", &name)?).await?, node.clock.now());
    let mut receipt = Receipt { id: node.new_run_id(now.wall), now, sender_id: None, event: None };
    let outcome = receive(&node, &hook, &mut receipt, uri.query().unwrap_or_default(), headers, body).await;
    let noted = match &outcome {
        Ok(Outcome::Started(_)) => None,
        Ok(Outcome::Repeated(first)) => Some(("repeated", None, Some(*first))),
        Ok(Outcome::Filtered(why)) => Some(("filtered", Some(why.clone()), None)),
        Ok(Outcome::Handshake(_)) => Some(("handshake", None, None)),
        Err(problem) if problem.status == StatusCode::UNPROCESSABLE_ENTITY => {
            Some(("failed", Some(problem.detail.clone()), None))
        }
        Err(problem) => {
            let may = problem.status != StatusCode::SERVICE_UNAVAILABLE
                && node.hooks.may_record_refusal(hook.workflow(), now.wall / 1_000_000);
            may.then(|| ("refused", Some(problem.detail.clone()), None))
        }
    };
    if noted.is_some() || outcome.is_ok() {
        trim(&node, hook.workflow());
    }
    if let Some((word, reason, run)) = noted {
        // The sender's answer does not depend on the record.
        let _ = node.engine.note_delivery(&hook, &receipt, word, reason, run).await;
    }
    Ok(match outcome? {
        Outcome::Started(run) => (StatusCode::ACCEPTED, Json(run)).into_response(),
        Outcome::Repeated(first) => {
            (StatusCode::ACCEPTED, Json(node.engine.repeated_run(first).await?)).into_response()
        }
        Outcome::Filtered(reason) => Json(json!({"outcome": "filtered", "reason": reason})).into_response(),
        Outcome::Handshake(answer) => Json(answer).into_response(),
    })
}

/// One that fails leaves the work to the next.
fn trim(node: &Arc<crate::Node>, workflow: &str) {
    if node.hooks.is_trim_due(workflow) {
        let (engine, workflow) = (node.engine.clone(), workflow.to_owned());
        tokio::spawn(async move { engine.trim_deliveries(&workflow).await });
    }
}

async fn receive(
    node: &crate::Node,
    hook: &Hook,
    receipt: &mut Receipt,
    query: &str,
    headers: HeaderMap,
    body: Body,
) -> Result<Outcome, Problem> {
    let forged = |why| Problem::new(StatusCode::UNAUTHORIZED, "unauthenticated", why);
    let unusable = |why| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "unusable_event", why);
    let (sender, second) = (hook.rules().verify, receipt.now.wall / 1_000_000);
    let secret = node.engine.hook_secret(hook).await.map_err(|error| match error {
        Error::Store(_) => error.into(),
        _ => Problem::internal(error),
    })?;
    let proof = verify::headers(sender, &secret, &headers, query, second).map_err(forged)?;
    let (mut held, caller) = (node.hooks.hold(hook.workflow()), crate::telemetry::caller_trace(&headers));
    let slow = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "timeout", "its body took too long to arrive");
    let bytes = timeout(BODY_WITHIN, collect(body, &mut held)).await.map_err(slow)??;

    let is_large = bytes.len() > SMALL_BYTES;
    let _turn = if is_large { LARGE.acquire().await.ok() } else { None };
    let open = move || proof.check(&bytes).map(|()| event::read(sender, &headers, &bytes));
    let opened =
        if is_large { tokio::task::spawn_blocking(open).await.map_err(Problem::internal)? } else { open() };
    let message = opened.map_err(forged)?;
    if !node.hooks.admit(hook.workflow(), second) {
        return Err(busy(format!("it is over the limit of {MAX_A_SECOND} deliveries a second")));
    }
    let event::Message { event, id, handshake } = message.map_err(unusable)?;
    (receipt.sender_id, receipt.event) = (id, Some(event.r#type.clone()).filter(|it| !it.is_empty()));
    if let Some(answer) = handshake {
        return Ok(Outcome::Handshake(answer));
    }
    if let Some(first) = node.engine.first_delivery(hook, receipt).await? {
        return Ok(Outcome::Repeated(first));
    }
    let start = match node.engine.prepare_delivery(hook, receipt, &event).await {
        Err(Error::Invalid(why)) => return Err(unusable(why)),
        prepared => match prepared? {
            Ok(start) => start,
            Err(why) => return Ok(Outcome::Filtered(why)),
        },
    };
    Ok(node
        .commit_start(start, caller)
        .await?
        .map_or_else(Outcome::Repeated, |run| Outcome::Started(run.into())))
}

fn busy(why: impl ToString) -> Problem {
    Problem::new(StatusCode::TOO_MANY_REQUESTS, "busy", why)
}

/// Room is taken as the bytes arrive, so that announcing a body reserves nothing.
async fn collect(body: Body, held: &mut Held<'_>) -> Result<Vec<u8>, Problem> {
    let too_large = || {
        let detail = format!("its body is over the limit of {}", format_size(MAX_BODY_BYTES as u64));
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
    };
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let (mut bytes, mut pieces) = (Vec::new(), body.into_data_stream());
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|error| Problem::invalid(format!("its body was cut off: {error}")))?;
        if bytes.len() + piece.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        if !held.grow(piece.len()) {
            return Err(busy("too many large bodies are arriving at once"));
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}

/// Answers the handshake of a sender of CloudEvents, for a webhook that takes a token.
#[utoipa::path(
    options, path = "/hooks/{workflow}", operation_id = "allow_sender", security(()), params(("workflow" = String, Path)),
    responses((status = 200, description = "Deliveries are welcome")),
)]
pub(super) async fn allow(
    node: Node,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let hook = node.engine.hook(&extract::name("workflow", &name)?).await?;
    let origin = headers.get("webhook-request-origin").filter(|_| hook.rules().verify == Sender::Token);
    let origin = origin
        .ok_or_else(|| Problem::invalid("this is for `verify: token`, and needs WebHook-Request-Origin"))?;
    Ok(([("webhook-allowed-origin", origin.clone())], [("webhook-allowed-rate", "*"), ("allow", "POST")])
        .into_response())
}

/// Lists a workflow's recent deliveries, newest first, with what came of each.
#[utoipa::path(
    get, path = "/v1/workflows/{name}/deliveries", operation_id = "list_deliveries", params(("name" = String, Path), Paging),
    responses((status = 200, body = Page<Delivery>)),
)]
pub(super) async fn list(
    node: Node,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Delivery>>, Problem> {
    Ok(Json(
        node.engine.deliveries(&extract::name("workflow", &name)?, paging.cursor()?, paging.limit()?).await?,
    ))
}
