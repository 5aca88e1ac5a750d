use axum::{Json, body::Body, http::StatusCode};
use porpoise_proto::MAX_GROUPS;
use porpoise_schema::api::{NewToken, Page, Token};
use porpoise_schema::{Digest, Role, workflow::DEFAULT_GROUP};

use crate::auth::new_secret;
use crate::http::extract::{self, Cx, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Makes a token. Its secret is in this answer and is never shown again.
#[utoipa::path(post, path = "/v1/tokens", operation_id = "create_token", request_body = NewToken, responses((status = 201, body = Token)))]
pub(super) async fn create(cx: Cx, body: Body) -> Result<(StatusCode, Json<Token>), Problem> {
    let NewToken { name, role, groups } = extract::json(body).await?;
    let groups = match (role, groups.len()) {
        (Role::Worker, 0) => vec![DEFAULT_GROUP.into()],
        (Role::Worker, 1..=MAX_GROUPS) | (_, 0) => {
            groups.iter().map(|group| extract::name("group", group)).collect::<Result<_, _>>()?
        }
        (Role::Worker, _) => {
            return Err(Problem::invalid(format!("a token names at most {MAX_GROUPS} groups")));
        }
        _ => return Err(Problem::invalid("only a worker's token has groups")),
    };
    let (new, secret) = (NewToken { name: extract::name("token", &name)?, role, groups }, new_secret());
    let token = cx.engine.tokens.create(new, Digest::of(secret.as_bytes()), cx.clock.now()).await?;
    Ok((StatusCode::CREATED, Json(Token { token: Some(secret), ..token })))
}

/// Lists the stored tokens, by name.
#[utoipa::path(get, path = "/v1/tokens", operation_id = "list_tokens", params(Paging), responses((status = 200, body = Page<Token>)))]
pub(super) async fn list(cx: Cx, Query(paging): Query<Paging>) -> Reply<Page<Token>> {
    Ok(Json(cx.engine.tokens.list(paging.after()?, paging.limit()?).await?))
}

/// Revokes a token. What it has under way is cut off, a worker's stream included.
#[utoipa::path(
    delete, path = "/v1/tokens/{name}", operation_id = "revoke_token", params(("name" = String, Path)),
    responses((status = 204, description = "It is revoked")),
)]
pub(super) async fn revoke(cx: Cx, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    cx.engine.tokens.revoke(&extract::name("token", &name)?).await?;
    Ok(StatusCode::NO_CONTENT)
}
