//! Backing up and restoring the store.

use std::io;

use axum::http::{HeaderName, header};
use axum::{Json, body::Body};
use futures::{StreamExt, stream};
use porpoise_schema::api::Restored;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::http::extract::{Caller, Cx};
use crate::http::problem::{Problem, Reply};
use crate::upload::spool;

/// Streams a consistent backup of the whole store, without pausing it.
#[utoipa::path(
    get, path = "/v1/backup", operation_id = "backup",
    responses((status = 200, description = "The file", body = Vec<u8>, content_type = "application/octet-stream")),
)]
pub(super) async fn backup(
    cx: Cx,
    caller: Caller,
) -> Result<([(HeaderName, &'static str); 2], Body), Problem> {
    let backup = cx.engine.backups.begin(rand::random(), &caller.actor, cx.clock.now()).await?;
    let (file, pieces) = mpsc::channel(2);
    // A task of its own, so that it ends its journal even if the client has gone.
    let writing = tokio::spawn(async move {
        backup.write(&file).await.inspect_err(|error| tracing::warn!(%error, "a backup has failed"))
    });
    // An error in the body breaks the connection.
    let failure = stream::once(writing).filter_map(|ended| async {
        ended.map_err(io::Error::other).and_then(|written| written.map_err(io::Error::other)).err().map(Err)
    });
    let body = Body::from_stream(ReceiverStream::new(pieces).map(Ok).chain(failure));
    Ok(([(header::CONTENT_TYPE, "application/octet-stream"), (header::CACHE_CONTROL, "no-store")], body))
}

/// Fills a store that holds no workflows or runs from a backup.
#[utoipa::path(
    post, path = "/v1/restore", operation_id = "restore",
    request_body(content = Vec<u8>, content_type = "application/octet-stream"),
    responses((status = 200, body = Restored)),
)]
pub(super) async fn restore(cx: Cx, caller: Caller, body: Body) -> Reply<Restored> {
    // It is read twice.
    let file = spool(body.into_data_stream(), |_| Ok(())).await?;
    // A task of its own, so that a client that goes away does not leave the store fenced.
    let restoring = tokio::spawn(async move {
        cx.engine.backups.restore(file, rand::random(), &caller.actor, cx.clock.now()).await
    });
    let restored = restoring.await.map_err(Problem::internal)??;
    tracing::info!(bytes = restored.bytes, format = restored.format, "a backup has been restored");
    Ok(Json(restored))
}
