//! The API's routes, and who may call each. A route is a handler in one of these modules and a line in [`router`].

mod backfills;
mod backup;
mod blobs;
mod control;
mod health;
mod overviews;
mod pools;
mod runs;
mod schedules;
mod secrets;
mod tasks;
mod tokens;
mod upgrades;
mod webhooks;
mod workflows;

use std::sync::Arc;

use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::{Router, extract::Request, routing::get};
use utoipa::OpenApi;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};
use utoipa_axum::routes;

use super::openapi::{self, Document};
use super::{guard::guarded, pages, problem::Problem};
use crate::{auth::Access, context::Context, memory, telemetry::Telemetry};

type Route = UtoipaMethodRouter<Arc<Context>>;

/// What building a response may take: a page of a list, and one that shows a whole workflow.
const PAGE_BYTES: usize = 8 << 20;
const WORKFLOW_BYTES: usize = 32 << 20;

pub(crate) fn router(cx: &Arc<Context>, telemetry: Arc<Telemetry>) -> Router {
    let (schemas, paths, metrics) = routes!(health::metrics);
    let with_rules = [
        (Access::Read, large(PAGE_BYTES, routes!(workflows::list))),
        (Access::Read, large(WORKFLOW_BYTES, routes!(workflows::get))),
        (Access::Operate, routes!(workflows::put)),
        (Access::Operate, routes!(workflows::delete)),
        (Access::Read, routes!(webhooks::list)),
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
        (Access::Operate, routes!(control::approve)),
        (Access::Operate, routes!(control::reject)),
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
        (Access::Administer, routes!(backup::backup)),
        (Access::Administer, routes!(backup::restore)),
        (Access::Administer, routes!(upgrades::get)),
        (Access::Administer, routes!(upgrades::finish)),
    ];
    let mut api = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(health::live))
        .routes(routes!(health::ready))
        .routes(routes!(webhooks::deliver, webhooks::allow));
    for (access, (schemas, paths, route)) in with_rules {
        api = api.routes((schemas, paths, guarded(cx, access, route)));
    }
    let (router, document) = api.split_for_parts();
    let document = axum::body::Bytes::from(openapi::finish(document));
    router
        .route("/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], document)))
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_route)
        .with_state(cx.clone())
        .merge(pages::router())
}

/// Has a route reserve memory while it builds its response, which from then on counts at its real size.
fn large(bytes: usize, (schemas, paths, route): Route) -> Route {
    let reserve = move |request: Request, next: Next| async move {
        let _reserved = memory::reserve(bytes).await?;
        Ok::<_, Problem>(next.run(request).await)
    };
    (schemas, paths, route.route_layer(middleware::from_fn(reserve)))
}

/// For a port that faces the internet.
pub(crate) fn webhooks_router(cx: &Arc<Context>) -> Router {
    let router: Router<_> = OpenApiRouter::new().routes(routes!(webhooks::deliver, webhooks::allow)).into();
    let elsewhere = async || Problem::not_found("this port serves only /hooks/{workflow}");
    router.method_not_allowed_fallback(wrong_method).fallback(elsewhere).with_state(cx.clone())
}

async fn wrong_method(method: Method, uri: Uri) -> Problem {
    let detail = format!("{} does not take {method}", uri.path());
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
}

async fn no_route(uri: Uri) -> Problem {
    Problem::not_found(format!("there is no route {}; /openapi.json lists them", uri.path()))
}
