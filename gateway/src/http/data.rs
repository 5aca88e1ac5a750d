//! Backing up and restoring the store.

use std::{io, time::Duration};

use axum::{
    Json,
    body::Body,
    http::{HeaderName, StatusCode, header},
};
use futures::{StreamExt, stream};
use porpoise_engine::Backup;
use porpoise_schema::api::Restored;
use tokio::{fs::File, io::AsyncWriteExt, sync::mpsc, time::timeout};
use tokio_stream::wrappers::ReceiverStream;

use super::{Problem, extract::Node};

/// How long an upload may stand still.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(60);

/// Streams a consistent backup of the whole store, without pausing it.
#[utoipa::path(
    get, path = "/v1/backup", operation_id = "backup",
    responses((status = 200, description = "The file", body = Vec<u8>, content_type = "application/octet-stream")),
)]
pub(super) async fn backup(node: Node) -> Result<([(HeaderName, &'static str); 2], Body), Problem> {
    let backup = Backup::begin(node.engine.store(), rand::random()).await?;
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
pub(super) async fn restore(node: Node, body: Body) -> Result<Json<Restored>, Problem> {
    let (file, engine) = (spool(body).await?, node.engine.clone());
    // A task of its own, so that a client that goes away does not leave the store fenced.
    let restoring = tokio::spawn(async move { engine.restore(file, rand::random()).await });
    let restored = restoring.await.map_err(Problem::internal)??;
    tracing::info!(bytes = restored.bytes, format = restored.format, "a backup has been restored");
    Ok(Json(restored))
}

/// Into a file without a name, because the backup is read twice and may be larger than memory.
async fn spool(body: Body) -> Result<File, Problem> {
    let no_room = |error: io::Error| {
        let detail = format!("cannot keep the backup in the gateway's temporary folder: {error}");
        Problem::new(StatusCode::INSUFFICIENT_STORAGE, "disk_full", detail)
    };
    let stalled = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the backup has stopped arriving");
    let (mut file, mut pieces) =
        (File::from_std(tempfile::tempfile().map_err(no_room)?), body.into_data_stream());
    while let Some(piece) = timeout(UPLOAD_PATIENCE, pieces.next()).await.map_err(stalled)? {
        let piece = piece.map_err(|error| Problem::invalid(format!("the backup is cut off: {error}")))?;
        file.write_all(&piece).await.map_err(no_room)?;
    }
    file.flush().await.map_err(no_room)?;
    Ok(file)
}
