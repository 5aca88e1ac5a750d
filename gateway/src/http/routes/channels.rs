use axum::{Json, body::Body, http::StatusCode};
use porpoise_engine::Destination;
use porpoise_schema::ChannelKind;
use porpoise_schema::api::{Alert, Channel, NewChannel, Page};

use crate::channels::Address;
use crate::http::extract::{self, Caller, Cx, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Makes a channel, or changes where it leads.
#[utoipa::path(
    put, path = "/v1/channels/{name}", operation_id = "put_channel", params(("name" = String, Path)),
    request_body = NewChannel, responses((status = 200, body = Channel)),
)]
pub(super) async fn put(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Reply<Channel> {
    let name = extract::stored_name(&project, "channel", &name)?;
    // Read in two steps, since an error about a type quotes the value.
    let new: NewChannel = serde_json::from_value(extract::json(body).await?).map_err(|_| {
        let kinds = Vec::from_iter(ChannelKind::ALL.iter().map(|kind| kind.as_str())).join(", ");
        Problem::invalid(format!(
            "the request's body has a `url`, and may have a `secret` and a `kind` among {kinds}"
        ))
    })?;
    let address = Address::check(new).map_err(Problem::invalid)?;
    let (host, to) =
        (address.host(), Destination { kind: address.kind, url: address.url, secret: address.secret });
    Ok(Json(cx.engine.channels.set(&name, &to, &host, &caller.actor, cx.clock.now()).await?))
}

/// Sends a message to a channel at once, and answers 502 with the cause if that fails.
#[utoipa::path(
    post, path = "/v1/channels/{name}/test", operation_id = "test_channel", params(("name" = String, Path)),
    responses((status = 200, description = "What it has taken", body = Alert)),
)]
pub(super) async fn test(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
) -> Reply<Alert> {
    let stored = extract::stored_name(&project, "channel", &name)?;
    let (to, alert) = cx.engine.channels.test(&stored, &caller.actor, cx.clock.now()).await?;
    Box::pin(cx.sender.send(to, &alert, cx.clock.timestamp())).await.map_err(|unsent| {
        Problem::new(
            StatusCode::BAD_GATEWAY,
            "channel",
            format!("cannot send to channel {name:?}: {}", unsent.reason),
        )
    })?;
    Ok(Json(alert))
}

/// Lists the channels by name, each with how sending to it stands.
#[utoipa::path(get, path = "/v1/channels", operation_id = "list_channels", params(Paging), responses((status = 200, body = Page<Channel>)))]
pub(super) async fn list(cx: Cx, project: InProject, Query(paging): Query<Paging>) -> Reply<Page<Channel>> {
    Ok(Json(cx.engine.channels.list(&project, paging.after()?, paging.limit()?).await?))
}

/// Gets a channel, without the secret parts of its address.
#[utoipa::path(get, path = "/v1/channels/{name}", operation_id = "get_channel", params(("name" = String, Path)), responses((status = 200, body = Channel)))]
pub(super) async fn get(cx: Cx, project: InProject, Path(name): Path<String>) -> Reply<Channel> {
    Ok(Json(cx.engine.channels.get(&extract::stored_name(&project, "channel", &name)?).await?))
}

/// Deletes a channel that no rule names, and the alerts that wait for it.
#[utoipa::path(
    delete, path = "/v1/channels/{name}", operation_id = "delete_channel", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")),
)]
pub(super) async fn delete(
    cx: Cx,
    caller: Caller,
    project: InProject,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    let name = extract::stored_name(&project, "channel", &name)?;
    cx.engine.channels.delete(&name, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}
