//! The HTTP API: its routes, and who may call each.

pub(crate) mod admission;
mod approvals;
mod backfills;
mod blobs;
mod control;
mod data;
mod extract;
mod health;
mod hooks;
mod overviews;
mod pools;
mod problem;
mod runs;
mod schedules;
mod secrets;
mod tasks;
mod tokens;
mod workflows;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::{Method, StatusCode, Uri, header},
    middleware::{self, Next},
    response::Response,
    routing::{MethodRouter, get},
};
use porpoise_schema::api;
use utoipa::{
    OpenApi,
    openapi::{
        ContentBuilder, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::{
    router::{OpenApiRouter, UtoipaMethodRouter},
    routes,
};

use self::problem::Problem;
use crate::{
    Node,
    auth::{Access, bearer},
    revocation::REVOKED,
    room,
    telemetry::Telemetry,
};

/// What making an answer may take: a page of a list, and one that shows a whole workflow.
const PAGE_BYTES: usize = 8 << 20;
const WORKFLOW_BYTES: usize = 32 << 20;

#[derive(OpenApi)]
#[openapi(info(title = "Porpoise", description = "Applies workflows, and starts and follows their runs."), security(("token" = [])), components(schemas(api::Problem)))]
struct Document;

pub(crate) fn router(node: Arc<Node>, telemetry: Arc<Telemetry>) -> Router {
    let (schemas, paths, metrics) = routes!(health::metrics);
    let with_rules = [
        (Access::Read, large(PAGE_BYTES, routes!(workflows::list))),
        (Access::Read, large(WORKFLOW_BYTES, routes!(workflows::get))),
        (Access::Operate, routes!(workflows::put)),
        (Access::Operate, routes!(workflows::delete)),
        (Access::Read, routes!(hooks::list)),
        (Access::Read, routes!(schedules::list)),
        (Access::Read, routes!(schedules::get)),
        (Access::Operate, routes!(schedules::on)),
        (Access::Operate, routes!(schedules::off)),
        (Access::Operate, routes!(blobs::put)),
        (Access::Operate, routes!(blobs::head)),
        (Access::Read, routes!(blobs::get)),
        (Access::Operate, routes!(runs::start)),
        (Access::Read, large(PAGE_BYTES, routes!(runs::list))),
        (Access::Read, routes!(runs::get)),
        (Access::Operate, routes!(control::cancel)),
        (Access::Operate, routes!(control::pause)),
        (Access::Operate, routes!(control::resume)),
        (Access::Operate, routes!(control::retry)),
        (Access::Operate, routes!(control::mark)),
        (Access::Read, large(PAGE_BYTES, routes!(control::actions))),
        (Access::Operate, routes!(backfills::start)),
        (Access::Read, large(PAGE_BYTES, routes!(backfills::list))),
        (Access::Read, routes!(backfills::get)),
        (Access::Operate, routes!(backfills::cancel)),
        (Access::Read, routes!(pools::list)),
        (Access::Read, routes!(pools::get)),
        (Access::Operate, routes!(pools::put)),
        (Access::Operate, routes!(pools::delete)),
        (Access::Read, large(PAGE_BYTES, routes!(tasks::list))),
        (Access::Read, routes!(tasks::get)),
        (Access::Read, large(PAGE_BYTES, routes!(tasks::attempts))),
        (Access::Read, routes!(tasks::logs)),
        (Access::Read, large(PAGE_BYTES, routes!(tasks::artifacts))),
        (Access::Operate, routes!(approvals::approve)),
        (Access::Operate, routes!(approvals::reject)),
        (Access::Read, routes!(secrets::list)),
        (Access::Operate, routes!(secrets::put)),
        (Access::Operate, routes!(secrets::delete)),
        (Access::Administer, routes!(secrets::rekey)),
        (Access::Read, routes!(overviews::me)),
        (Access::Read, large(PAGE_BYTES, routes!(overviews::list))),
        (Access::Read, routes!(overviews::get)),
        (Access::Read, large(WORKFLOW_BYTES, routes!(overviews::graph))),
        (Access::Read, routes!(overviews::queues)),
        (Access::Read, large(PAGE_BYTES, routes!(overviews::approvals))),
        (Access::Read, (schemas, paths, metrics.layer(axum::Extension(telemetry)))),
        (Access::Read, large(PAGE_BYTES, routes!(health::workers))),
        (Access::Read, routes!(health::store)),
        (Access::Administer, routes!(tokens::create)),
        (Access::Administer, routes!(tokens::list)),
        (Access::Administer, routes!(tokens::revoke)),
        (Access::Administer, routes!(data::backup)),
        (Access::Administer, routes!(data::restore)),
    ];
    let mut api = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(health::live))
        .routes(routes!(health::ready))
        .routes(routes!(hooks::deliver, hooks::allow));
    for (access, (schemas, paths, route)) in with_rules {
        api = api.routes((schemas, paths, guarded(&node, access, route)));
    }
    let (router, document) = api.split_for_parts();
    let document = axum::body::Bytes::from(finish(document));
    router
        .route("/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], document)))
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_route)
        .with_state(node)
}

/// Has a route find room before it makes its answer, which from then on counts as what it is.
fn large(
    bytes: usize,
    (schemas, paths, route): UtoipaMethodRouter<Arc<Node>>,
) -> UtoipaMethodRouter<Arc<Node>> {
    let reserve = move |request: Request, next: Next| async move {
        let _room = room::reserve(bytes).await?;
        Ok::<_, Problem>(next.run(request).await)
    };
    (schemas, paths, route.route_layer(middleware::from_fn(reserve)))
}

/// For a port that faces the internet.
pub(crate) fn hooks_router(node: Arc<Node>) -> Router {
    let router: Router<_> = OpenApiRouter::new().routes(routes!(hooks::deliver, hooks::allow)).into();
    let elsewhere = async || Problem::not_found("this port serves only /hooks/{workflow}");
    router.method_not_allowed_fallback(wrong_method).fallback(elsewhere).with_state(node)
}

/// Adds what all routes have in common.
fn finish(mut document: utoipa::openapi::OpenApi) -> String {
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", token);
    let content = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let problem =
        ResponseBuilder::new().description("An error").content(problem::MEDIA_TYPE, content).build();
    for item in document.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.put, &mut item.post, &mut item.delete, &mut item.head]
            .into_iter()
            .flatten()
        {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    document.to_json().expect("the document is plain data")
}

/// Lets only callers with `access` reach `route`, which finds the [`Caller`](crate::Caller) among
/// the request's extensions.
pub(crate) fn guarded<S: Clone + Send + Sync + 'static>(
    node: &Arc<Node>,
    access: Access,
    route: MethodRouter<S>,
) -> MethodRouter<S> {
    let layer = middleware::from_fn_with_state((node.clone(), access), guard);
    if access == Access::AnyToken { route.layer(layer) } else { route.route_layer(layer) }
}

async fn guard(
    State((node, access)): State<(Arc<Node>, Access)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let refuse = |detail| Problem::new(StatusCode::UNAUTHORIZED, "unauthenticated", detail);
    let secret = bearer(request.headers().get(header::AUTHORIZATION));
    let secret = secret.ok_or_else(|| refuse("send a token as `Authorization: Bearer TOKEN`"))?;
    let caller = node.authenticate(secret).await.map_err(|error| Problem::from(error).for_stranger())?;
    let caller = caller.ok_or_else(|| refuse("this gateway does not know the token"))?;
    if !caller.may(access) {
        let detail = format!("token {:?} has the role {}, which may not do this", caller.name, caller.role);
        return Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", detail));
    }
    room::attribute(caller.secret);
    let (revoked, only_reads) = (node.revoked(&caller), request.method() == Method::GET);
    request.extensions_mut().insert(caller);
    let response = next.run(request.map(|body| revoked.ends(body)));
    // Any other request may have had its effect, and its answer must say so.
    let response = if only_reads { revoked.clone().before(response).await } else { Some(response.await) };
    Ok(response.ok_or_else(|| refuse(REVOKED))?.map(|body| revoked.ends_stream(body)))
}

async fn wrong_method(method: Method, uri: Uri) -> Problem {
    Problem::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "method_not_allowed",
        format!("{} does not take {method}", uri.path()),
    )
}

async fn no_route(uri: Uri) -> Problem {
    Problem::not_found(format!("there is no route {}; /openapi.json lists them", uri.path()))
}
