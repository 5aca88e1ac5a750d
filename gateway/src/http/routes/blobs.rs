use axum::body::{Body, HttpBody};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use porpoise_schema::Digest;

use crate::http::extract::{Across, Caller, Cx, InProject, Path};
use crate::http::problem::Problem;

use crate::upload::{self, READ_BYTES};
use crate::{auth::Projects, memory};

/// Uploads a file, or a manifest of files, under the SHA-256 of its bytes.
#[utoipa::path(
    put, path = "/v1/blobs/{sha256}", operation_id = "put_blob", params(("sha256" = String, Path)),
    request_body(content = Vec<u8>, content_type = "application/octet-stream"),
    responses((status = 204, description = "It is stored")),
)]
pub(super) async fn put(
    cx: Cx,
    caller: Caller,
    project: InProject,
    Path(sha256): Path<String>,
    body: Body,
) -> Result<StatusCode, Problem> {
    let (digest, announced) = (sha256.parse().map_err(Problem::invalid)?, body.size_hint().lower());
    upload::store(&cx, digest, announced, body.into_data_stream()).await?;
    cx.engine.blob_access.add_owner(&project, digest, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Tells whether the project has uploaded a file.
#[utoipa::path(
    head, path = "/v1/blobs/{sha256}", operation_id = "has_blob", params(("sha256" = String, Path)),
    responses((status = 200, description = "It is stored")),
)]
pub(super) async fn head(cx: Cx, project: InProject, Path(sha256): Path<String>) -> Result<(), Problem> {
    let digest = sha256.parse().map_err(Problem::invalid)?;
    cx.engine.blob_access.owned_size([&*project], digest).await?.ok_or_else(|| no_blob(digest))?;
    cx.engine.blobs.hold(digest, cx.clock.now()).await?.map(drop).ok_or_else(|| no_blob(digest))
}

/// Downloads an artifact, or one of a workflow's files.
#[utoipa::path(
    get, path = "/v1/blobs/{sha256}", operation_id = "get_blob", params(("sha256" = String, Path)),
    responses((status = 200, description = "The file", body = Vec<u8>, content_type = "application/octet-stream")),
)]
pub(super) async fn get(cx: Cx, projects: Across, Path(sha256): Path<String>) -> Result<Response, Problem> {
    let digest = sha256.parse().map_err(Problem::invalid)?;
    let size = match &*projects {
        Projects::All => cx.engine.blobs.size(digest).await?,
        Projects::Only(own) => {
            cx.engine.blob_access.owned_size(own, digest).await?.ok_or_else(|| no_blob(digest))?
        }
    };
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
        (header::CONTENT_LENGTH, size.to_string()),
    ];
    let parts = memory::paced(cx.engine.blobs.stream(digest).await?, READ_BYTES).await?;
    Ok((headers, Body::from_stream(parts)).into_response())
}

fn no_blob(digest: Digest) -> Problem {
    Problem::not_found(format!("there is no blob {digest}"))
}
