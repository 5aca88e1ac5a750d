use axum::{body::Body, http::StatusCode};
use porpoise_schema::{Digest, api::MAX_BLOB_BYTES};

use super::{
    Problem,
    extract::{self, Node, Path},
};

/// Uploads a file, or a manifest of files, under the SHA-256 of its bytes.
#[utoipa::path(
    put, path = "/v1/blobs/{sha256}", operation_id = "put_blob", params(("sha256" = String, Path)),
    request_body(content = Vec<u8>, content_type = "application/octet-stream"),
    responses((status = 204, description = "It is stored")),
)]
pub(super) async fn put(node: Node, Path(sha256): Path<String>, body: Body) -> Result<StatusCode, Problem> {
    let named: Digest = sha256.parse().map_err(Problem::invalid)?;
    let bytes = extract::bytes(body, "the file", MAX_BLOB_BYTES as usize).await?;
    let actual = Digest::of(&bytes);
    if actual != named {
        return Err(Problem::invalid(format!("the body's SHA-256 is {actual}, not {named}")));
    }
    node.engine.put_blob(&bytes, node.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Tells whether a file has been uploaded.
#[utoipa::path(
    head, path = "/v1/blobs/{sha256}", operation_id = "has_blob", params(("sha256" = String, Path)),
    responses((status = 200, description = "It is stored")),
)]
pub(super) async fn head(node: Node, Path(sha256): Path<String>) -> Result<(), Problem> {
    let size = node.engine.hold_blob(sha256.parse().map_err(Problem::invalid)?, node.clock.now()).await?;
    size.map(drop).ok_or_else(|| Problem::not_found(format!("there is no blob {sha256}")))
}
