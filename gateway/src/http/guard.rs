//! Checks a request's token before its handler runs.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::{response::Response, routing::MethodRouter};

use super::problem::Problem;
use crate::auth::{Access, REVOKED, bearer};
use crate::{context::Context, memory};

/// Lets only callers with `access` reach `route`, which finds the [`Caller`](crate::auth::Caller) among
/// the request's extensions.
pub(crate) fn guarded<S: Clone + Send + Sync + 'static>(
    cx: &Arc<Context>,
    access: Access,
    route: MethodRouter<S>,
) -> MethodRouter<S> {
    let layer = middleware::from_fn_with_state((cx.clone(), access), guard);
    if access == Access::AnyToken { route.layer(layer) } else { route.route_layer(layer) }
}

async fn guard(
    State((cx, access)): State<(Arc<Context>, Access)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let refuse = |detail| Problem::new(StatusCode::UNAUTHORIZED, "unauthenticated", detail);
    let secret = bearer(request.headers().get(header::AUTHORIZATION));
    let secret = secret.ok_or_else(|| refuse("send a token as `Authorization: Bearer TOKEN`"))?;
    let caller = cx.auth.authenticate(secret).await.map_err(|error| Problem::from(error).for_anonymous())?;
    let caller = caller.ok_or_else(|| refuse("this gateway does not know the token"))?;
    if !caller.may(access) {
        let detail = format!("token {:?} has the role {}, which may not do this", caller.name, caller.role);
        return Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", detail));
    }
    memory::attribute(caller.secret);
    let (revoked, only_reads) = (cx.revoked(&caller), request.method() == Method::GET);
    request.extensions_mut().insert(caller);
    let response = next.run(request.map(|body| revoked.ends(body)));
    // Any other request may have had its effect, and its answer must say so.
    let response = if only_reads { revoked.clone().before(response).await } else { Some(response.await) };
    Ok(response.ok_or_else(|| refuse(REVOKED))?.map(|body| revoked.ends_stream(body)))
}
