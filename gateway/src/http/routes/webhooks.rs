//! The routes that need no token, since each workflow's `webhook` says how its sender is known.

use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, body::Body};
use porpoise_engine::{Error, Hook, Receipt};
use porpoise_schema::api::{Delivery, Page, Run};
use porpoise_schema::{Actor, Digest, RunId, footprint, workflow::Sender};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;
use utoipa::IntoParams;

use crate::http::extract::{self, Cx, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};
use crate::webhooks::verify::{self, VerifyError};
use crate::webhooks::{MAX_BODY_BYTES, MAX_PER_SECOND, event};
use crate::{audit::ClientAddress, context::Context, memory, starts, telemetry::caller_trace};

/// No sender waits longer for an answer.
const BODY_WITHIN: Duration = Duration::from_secs(30);
/// A larger body takes long to hash and many times its size to parse, so such bodies go one at a time.
const SMALL_BYTES: usize = 256 << 10;
static LARGE: Semaphore = Semaphore::const_new(1);
const BODY: &str = "its body";
/// It holds a flag and a token.
const MAX_SSL_CHECK_BYTES: usize = 1 << 10;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct HookPath {
    project: String,
    workflow: String,
}

impl HookPath {
    fn stored_name(&self) -> Result<String, Problem> {
        extract::stored_name(&extract::project(&self.project)?, "workflow", &self.workflow)
    }
}

/// What came of a delivery that was not refused.
enum Outcome {
    Started(Box<Run>),
    Repeated(RunId),
    Filtered(String),
    Handshake(serde_json::Value),
    SslCheck,
}

/// One request to a webhook, as far as it has been read.
struct Arrival {
    receipt: Receipt,
    from: ClientAddress,
    /// Slack shows any other answer to a form to its user, as an error or as a message.
    wants_empty_answer: bool,
}

/// Takes a delivery, and answers once its run is durable.
#[utoipa::path(
    post, path = "/hooks/{workflow}", operation_id = "deliver", security(()), params(("workflow" = String, Path)),
    request_body(content = Vec<u8>, content_type = "*/*"),
    responses(
        (status = 202, description = "Its run, which for a repeat is the first", body = Run),
        (status = 200, description = "It is a handshake or is filtered out, and starts no run; or it is one of Slack's commands"),
    ),
)]
pub(super) async fn deliver(
    cx: Cx,
    Path(name): Path<String>,
    Extension(from): Extension<ClientAddress>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    respond(&cx, &extract::name("workflow", &name)?, from, &uri, headers, body)
        .await
        .map_err(Problem::for_anonymous)
}

/// Takes a delivery for a workflow of another project than `default`.
#[utoipa::path(
    post, path = "/hooks/{project}/{workflow}", operation_id = "deliver_in_project", security(()), params(HookPath),
    request_body(content = Vec<u8>, content_type = "*/*"),
    responses(
        (status = 202, description = "Its run, which for a repeat is the first", body = Run),
        (status = 200, description = "It starts no run"),
    ),
)]
pub(super) async fn deliver_in(
    cx: Cx,
    Path(path): Path<HookPath>,
    Extension(from): Extension<ClientAddress>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    respond(&cx, &path.stored_name()?, from, &uri, headers, body).await.map_err(Problem::for_anonymous)
}

async fn respond(
    cx: &Cx,
    name: &str,
    from: ClientAddress,
    uri: &Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let (hook, now) = (cx.engine.webhooks.get(name).await?, cx.clock.now());
    let receipt = Receipt { id: cx.random.run_id(now.wall), now, sender_id: None, event: None };
    let mut arrival = Arrival { receipt, from, wants_empty_answer: false };
    let outcome = receive(cx, &hook, &mut arrival, uri.query().unwrap_or_default(), headers, body).await;
    let recorded = match &outcome {
        Ok(Outcome::Started(_)) => None,
        // Anyone can send one, so it is not recorded.
        Ok(Outcome::SslCheck) => return Ok(().into_response()),
        Ok(Outcome::Repeated(first)) => Some(("repeated", None, Some(*first))),
        Ok(Outcome::Filtered(why)) => Some(("filtered", Some(why.clone()), None)),
        Ok(Outcome::Handshake(_)) => Some(("handshake", None, None)),
        Err(problem) if problem.status == StatusCode::UNPROCESSABLE_ENTITY => {
            Some(("failed", Some(problem.detail.clone()), None))
        }
        Err(problem) => {
            let may = problem.status != StatusCode::SERVICE_UNAVAILABLE
                && cx.webhook_limits.may_record_refusal(hook.workflow(), now.wall / 1_000_000);
            may.then(|| ("refused", Some(problem.detail.clone()), None))
        }
    };
    if recorded.is_some() || outcome.is_ok() {
        trim(cx, hook.workflow());
    }
    if let Some((result, reason, run)) = recorded {
        // The sender's answer does not depend on the record.
        let _ = cx.engine.webhooks.record(&hook, &arrival.receipt, result, reason, run).await;
    }
    Ok(match outcome? {
        Outcome::SslCheck => ().into_response(),
        _ if arrival.wants_empty_answer => ().into_response(),
        Outcome::Started(run) => (StatusCode::ACCEPTED, Json(run)).into_response(),
        Outcome::Repeated(first) => {
            (StatusCode::ACCEPTED, Json(cx.engine.runs.repeated(first).await?)).into_response()
        }
        Outcome::Filtered(reason) => Json(json!({"outcome": "filtered", "reason": reason})).into_response(),
        Outcome::Handshake(answer) => Json(answer).into_response(),
    })
}

/// One that fails leaves the work to the next.
fn trim(cx: &Context, workflow: &str) {
    if cx.webhook_limits.is_trim_due(workflow) {
        let (engine, workflow) = (cx.engine.clone(), workflow.to_owned());
        tokio::spawn(async move { engine.webhooks.trim(&workflow).await });
    }
}

async fn receive(
    cx: &Context,
    hook: &Hook,
    Arrival { receipt, from, wants_empty_answer }: &mut Arrival,
    query: &str,
    headers: HeaderMap,
    body: Body,
) -> Result<Outcome, Problem> {
    let forged = |why| Problem::new(StatusCode::UNAUTHORIZED, "unauthenticated", why);
    let unusable = |why| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "unusable_event", why);
    let (sender, second) = (hook.rules().verify, receipt.now.wall / 1_000_000);
    let secret = cx.engine.webhooks.secret(hook).await.map_err(|error| match error {
        Error::Store(_) => error.into(),
        _ => Problem::internal(error),
    })?;
    let proof = match verify::headers(sender, &secret, &headers, query, second) {
        Ok(proof) => proof,
        Err(VerifyError::SecretNotBase64) => {
            let detail = "the workflow's secret is not base64, as one for Standard Webhooks is";
            return Err(Problem::internal(detail));
        }
        Err(VerifyError::Forged(why)) => {
            let is_ssl_check = event::is_slack_form(sender, &headers, b"")
                && extract::bytes_within(body, BODY, MAX_SSL_CHECK_BYTES, BODY_WITHIN)
                    .await
                    .is_ok_and(|form| event::is_ssl_check(&form));
            return if is_ssl_check { Ok(Outcome::SslCheck) } else { Err(forged(why)) };
        }
    };
    let trace = caller_trace(&headers);
    let bytes = extract::bytes_within(body, BODY, MAX_BODY_BYTES, BODY_WITHIN).await?;
    let is_large = bytes.len() > SMALL_BYTES;
    *wants_empty_answer = event::is_slack_form(sender, &headers, &bytes);
    if *wants_empty_answer && bytes.len() <= MAX_SSL_CHECK_BYTES && event::is_ssl_check(&bytes) {
        return Ok(Outcome::SslCheck);
    }

    let owner = Digest::of(format!("webhook {}", hook.workflow()).as_bytes());
    let (message, _permit) = if is_large {
        let permit = LARGE.acquire().await.ok();
        // The permit goes with the work, which does not stop if the sender goes away.
        let open = move || proof.check(&bytes).map(|()| (event::read(sender, &headers, &bytes), permit));
        let opened = tokio::task::spawn_blocking(open).await.map_err(Problem::internal)?.map_err(forged)?;
        memory::attribute(owner);
        opened
    } else {
        proof.check(&bytes).map_err(forged)?;
        memory::attribute(owner);
        // It is in memory only briefly, and must not be refused because anonymous requests have spent the budget.
        memory::count(footprint::of_json(&bytes));
        (event::read(sender, &headers, &bytes), None)
    };
    if !cx.webhook_limits.admit(hook.workflow(), second) {
        let detail = format!("it is over the limit of {MAX_PER_SECOND} deliveries a second");
        return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "busy", detail));
    }
    let event::Message { event, id, handshake } = message.map_err(unusable)?;
    (receipt.sender_id, receipt.event) = (id, Some(event.r#type.clone()).filter(|it| !it.is_empty()));
    if let Some(answer) = handshake {
        return Ok(Outcome::Handshake(answer));
    }
    if let Some(first) = cx.engine.webhooks.first_delivery(hook, receipt).await? {
        return Ok(Outcome::Repeated(first));
    }
    let start = match cx.engine.webhooks.prepare(hook, receipt, &event).await {
        Err(Error::Invalid(why)) => return Err(unusable(why)),
        prepared => match prepared? {
            Ok(start) => start,
            Err(why) => return Ok(Outcome::Filtered(why)),
        },
    };
    let sender = Actor { address: Some(from.0), ..Actor::named("webhook") };
    let committed = starts::commit(cx, start.by(&sender), trace).await?;
    Ok(committed.map_or_else(Outcome::Repeated, |run| Outcome::Started(run.into())))
}

/// Answers the handshake of a sender of CloudEvents, for a webhook that takes a token.
#[utoipa::path(
    options, path = "/hooks/{workflow}", operation_id = "allow_sender", security(()), params(("workflow" = String, Path)),
    responses((status = 200, description = "Deliveries are welcome")),
)]
pub(super) async fn allow(cx: Cx, Path(name): Path<String>, headers: HeaderMap) -> Result<Response, Problem> {
    welcome(&cx, &extract::name("workflow", &name)?, &headers).await
}

/// Answers that handshake for a workflow of another project than `default`.
#[utoipa::path(
    options, path = "/hooks/{project}/{workflow}", operation_id = "allow_sender_in_project", security(()), params(HookPath),
    responses((status = 200, description = "Deliveries are welcome")),
)]
pub(super) async fn allow_in(
    cx: Cx,
    Path(path): Path<HookPath>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    welcome(&cx, &path.stored_name()?, &headers).await
}

async fn welcome(cx: &Context, workflow: &str, headers: &HeaderMap) -> Result<Response, Problem> {
    let hook = cx.engine.webhooks.get(workflow).await;
    let hook = hook.map_err(|error| Problem::from(error).for_anonymous())?;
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
    cx: Cx,
    project: InProject,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Delivery>> {
    let name = extract::stored_name(&project, "workflow", &name)?;
    Ok(Json(cx.engine.webhooks.deliveries(&name, paging.cursor()?, paging.limit()?).await?))
}
