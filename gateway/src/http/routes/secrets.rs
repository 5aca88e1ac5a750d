use axum::{Json, body::Body, http::StatusCode};
use porpoise_schema::api::{MAX_SECRET_BYTES, NewSecret, Page, Rekeyed, Secret};
use porpoise_schema::units::format_size;

use crate::http::extract::{self, Caller, Cx, InProject, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Stores a secret, or replaces it for every attempt that starts afterwards.
#[utoipa::path(
    put, path = "/v1/secrets/{name}", operation_id = "put_secret", params(("name" = String, Path)),
    request_body = NewSecret, responses((status = 200, body = Secret)),
)]
pub(super) async fn put(
    cx: Cx,
    project: InProject,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Reply<Secret> {
    let name = extract::stored_name(&project, "secret", &name)?;
    // Read in two steps, since an error about a type quotes the value.
    let NewSecret { value } = serde_json::from_value(extract::json(body).await?)
        .map_err(|_| Problem::invalid(r#"the request's body is {"value": TEXT}"#))?;
    if value.is_empty() || value.len() > MAX_SECRET_BYTES {
        let limit = format_size(MAX_SECRET_BYTES as u64);
        return Err(Problem::invalid(format!("a secret has from 1 byte to {limit}")));
    }
    Ok(Json(cx.engine.secrets.set(&name, &value, &caller.actor, cx.clock.now()).await?))
}

/// Lists the secrets by name, without their values.
#[utoipa::path(get, path = "/v1/secrets", operation_id = "list_secrets", params(Paging), responses((status = 200, body = Page<Secret>)))]
pub(super) async fn list(cx: Cx, project: InProject, Query(paging): Query<Paging>) -> Reply<Page<Secret>> {
    Ok(Json(cx.engine.secrets.list(&project, paging.after()?, paging.limit()?).await?))
}

/// Deletes a secret.
#[utoipa::path(
    delete, path = "/v1/secrets/{name}", operation_id = "delete_secret", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")),
)]
pub(super) async fn delete(
    cx: Cx,
    caller: Caller,
    project: InProject,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    cx.engine
        .secrets
        .delete(&extract::stored_name(&project, "secret", &name)?, &caller.actor, cx.clock.now())
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Encrypts every secret with this gateway's first key.
#[utoipa::path(post, path = "/v1/rekey", operation_id = "rekey", responses((status = 200, body = Rekeyed)))]
pub(super) async fn rekey(cx: Cx, caller: Caller) -> Reply<Rekeyed> {
    Ok(Json(cx.engine.secrets.rekey(&caller.actor, cx.clock.now()).await?))
}
