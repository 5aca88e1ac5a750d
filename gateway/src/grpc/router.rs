//! The services' routes, and who may call each.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Uri, header::AUTHORIZATION};
use axum::middleware::{self, Next};
use axum::routing::{any_service, post_service};
use axum::{Router, body::Body, response::Response};
use porpoise_proto::{self as proto, dispatch_service_server::DispatchServiceServer};
use tonic::{Status, server::NamedService};

use super::{dispatch::Service, messages};
use crate::auth::{Access, Caller, Rule, bearer};
use crate::{context::Context, http::guarded, memory};

/// A message to the health or the reflection service holds no more than a name.
const MAX_QUESTION_BYTES: usize = 4 << 10;

pub(crate) fn router(cx: &Arc<Context>) -> Router {
    fn path<S: NamedService>(_: &S) -> String {
        format!("/{}/{{*method}}", S::NAME)
    }
    let dispatch = DispatchServiceServer::new(Service(cx.clone()))
        .max_decoding_message_size(proto::MAX_MESSAGE_TO_GATEWAY);
    let health = tonic_health::server::health_reporter().1.max_decoding_message_size(MAX_QUESTION_BYTES);
    let reflection = tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(proto::DESCRIPTORS);
    let reflection = reflection
        .build_v1()
        .expect("the contract's descriptors are valid")
        .max_decoding_message_size(MAX_QUESTION_BYTES);
    Router::new()
        .route(&path(&reflection), guarded(cx, Rule::AnyToken, post_service(reflection)))
        .route(
            &path(&dispatch),
            any_service(dispatch).layer(middleware::from_fn_with_state(cx.clone(), guard)),
        )
        .route_service(&path(&health), health)
}

pub(crate) fn is_attach(uri: &Uri) -> bool {
    uri.path() == "/porpoise.v1.DispatchService/Attach"
}

/// Lets only workers and administrators through, before any of their messages is read.
async fn guard(State(cx): State<Arc<Context>>, mut request: Request, next: Next) -> Response {
    let caller = match admit(&cx, bearer(request.headers().get(AUTHORIZATION))).await {
        Ok(caller) => caller,
        Err(status) => return status.into_http::<Body>(),
    };
    memory::attribute(caller.secret);
    // A worker's stream ends by itself, with a status that says why.
    let revoked = (!is_attach(request.uri())).then(|| cx.revoked(&caller));
    request.extensions_mut().insert(caller);
    let request = request.map(messages::counted);
    let Some(revoked) = revoked else { return next.run(request).await };
    next.run(request.map(|body| revoked.ends(body))).await.map(|body| revoked.ends_stream(body))
}

async fn admit(cx: &Context, secret: Option<&str>) -> Result<Caller, Status> {
    let secret = secret.ok_or_else(|| Status::unauthenticated("a token is needed"))?;
    match cx.auth.authenticate(secret, cx.clock.now()).await {
        // The cause may name the store's files or addresses.
        Err(_) => Err(Status::unavailable("the gateway cannot check the token now")),
        Ok(Err(rejection)) => Err(Status::unauthenticated(rejection.to_string())),
        Ok(Ok(caller)) => match (caller.roles.reach(Access::Work, None), caller.roles.highest()) {
            (Ok(_), _) => Ok(caller),
            (_, Some(role)) => {
                Err(Status::permission_denied(format!("a token with the role {role} cannot run tasks")))
            }
            (Err(refusal), None) => Err(Status::permission_denied(caller.explain(&refusal))),
        },
    }
}
