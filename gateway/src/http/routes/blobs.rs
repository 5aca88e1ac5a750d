use axum::body::{Body, HttpBody};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::http::extract::{Cx, Path};
use crate::http::problem::Problem;
use crate::memory;
use crate::upload::{self, READ_BYTES};

/// Uploads a file, or a manifest of files, under the SHA-256 of its bytes.
#[utoipa::path(
    put, path = "/v1/blobs/{sha256}", operation_id = "put_blob", params(("sha256" = String, Path)),
    request_body(content = Vec<u8>, content_type = "application/octet-stream"),
    responses((status = 204, description = "It is stored")),
)]
pub(super) async fn put(cx: Cx, Path(sha256): Path<String>, body: Body) -> Result<StatusCode, Problem> {
    let announced = body.size_hint().lower();
    upload::store(&cx, sha256.parse().map_err(Problem::invalid)?, announced, body.into_data_stream()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Tells whether a file has been uploaded.
#[utoipa::path(
    head, path = "/v1/blobs/{sha256}", operation_id = "has_blob", params(("sha256" = String, Path)),
    responses((status = 200, description = "It is stored")),
)]
pub(super) async fn head(cx: Cx, Path(sha256): Path<String>) -> Result<(), Problem> {
    let size = cx.engine.blobs.hold(sha256.parse().map_err(Problem::invalid)?, cx.clock.now()).await?;
    size.map(drop).ok_or_else(|| Problem::not_found(format!("there is no blob {sha256}")))
}

/// Downloads an artifact, or one of a workflow's files.
#[utoipa::path(
    get, path = "/v1/blobs/{sha256}", operation_id = "get_blob", params(("sha256" = String, Path)),
    responses((status = 200, description = "The file", body = Vec<u8>, content_type = "application/octet-stream")),
)]
pub(super) async fn get(cx: Cx, Path(sha256): Path<String>) -> Result<Response, Problem> {
    let digest = sha256.parse().map_err(Problem::invalid)?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
        (header::CONTENT_LENGTH, cx.engine.blobs.size(digest).await?.to_string()),
    ];
    let parts = memory::paced(cx.engine.blobs.stream(digest).await?, READ_BYTES).await?;
    Ok((headers, Body::from_stream(parts)).into_response())
}
