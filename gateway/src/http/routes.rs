//! The API's routes, and who may call each. A route is a handler in one of these modules and a line in [`router`].

mod alerts;
mod apply;
mod assets;
mod audit;
mod backfills;
mod backup;
mod blobs;
mod calendars;
mod channels;
mod control;
mod grants;
mod health;
mod login;
mod overviews;
mod people;
mod pools;
mod projects;
mod runs;
mod schedules;
mod search;
mod secrets;
mod state;
mod tasks;
mod tokens;
mod upgrades;
mod vars;
mod webhooks;
mod workers;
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
use crate::auth::Access::{Administer, Operate, Read, Run};
use crate::auth::Rule::{Across, InProject, Install, OfBackfill, OfProject, OfRun, Own, Totals};
use crate::oidc::{CALLBACK_PATH, Provider};
use crate::{context::Context, memory, telemetry::Telemetry};

type Route = UtoipaMethodRouter<Arc<Context>>;

/// What building a response may take: a page of a list, and one that shows a whole workflow.
const PAGE_BYTES: usize = 8 << 20;
const WORKFLOW_BYTES: usize = 32 << 20;

pub(crate) fn router(
    cx: &Arc<Context>,
    telemetry: Arc<Telemetry>,
    provider: Option<Arc<Provider>>,
) -> Router {
    let (schemas, paths, metrics) = routes!(health::metrics);
    let with_rules = [
        (InProject(Read), large(PAGE_BYTES, routes!(workflows::list))),
        (InProject(Read), large(WORKFLOW_BYTES, routes!(workflows::get))),
        (InProject(Operate), routes!(workflows::put)),
        (InProject(Operate), routes!(workflows::delete)),
        (InProject(Operate), routes!(workflows::check)),
        (InProject(Operate), routes!(apply::apply)),
        (InProject(Read), large(PAGE_BYTES, routes!(workflows::versions))),
        (InProject(Operate), routes!(workflows::rollback)),
        (InProject(Read), large(PAGE_BYTES, routes!(vars::list))),
        (InProject(Read), routes!(vars::get)),
        (InProject(Operate), routes!(vars::put)),
        (InProject(Operate), routes!(vars::delete)),
        (InProject(Read), routes!(state::get)),
        (InProject(Operate), routes!(state::patch)),
        (InProject(Read), large(PAGE_BYTES, routes!(calendars::list))),
        (InProject(Read), routes!(calendars::get)),
        (InProject(Operate), routes!(calendars::put)),
        (InProject(Operate), routes!(calendars::delete)),
        (InProject(Read), large(PAGE_BYTES, routes!(assets::list))),
        (InProject(Read), routes!(assets::get)),
        (InProject(Operate), routes!(assets::delete)),
        (InProject(Read), large(PAGE_BYTES, routes!(assets::updates))),
        (InProject(Run), routes!(assets::touch)),
        (InProject(Read), routes!(assets::trigger)),
        (InProject(Read), routes!(channels::list)),
        (InProject(Read), routes!(channels::get)),
        (InProject(Administer), routes!(channels::put)),
        (InProject(Administer), routes!(channels::delete)),
        (InProject(Operate), routes!(channels::test)),
        (InProject(Read), routes!(alerts::list)),
        (InProject(Read), routes!(alerts::get)),
        (InProject(Operate), routes!(alerts::put)),
        (InProject(Operate), routes!(alerts::delete)),
        (InProject(Read), routes!(webhooks::list)),
        (InProject(Read), routes!(schedules::list)),
        (InProject(Read), routes!(schedules::get)),
        (InProject(Operate), routes!(schedules::on)),
        (InProject(Operate), routes!(schedules::off)),
        (InProject(Operate), routes!(blobs::put)),
        (InProject(Operate), routes!(blobs::head)),
        (Across(Read), routes!(blobs::get)),
        (InProject(Run), routes!(runs::start)),
        (InProject(Read), large(PAGE_BYTES, routes!(search::runs))),
        (OfRun(Read), large(PAGE_BYTES, routes!(search::logs))),
        (OfRun(Read), routes!(runs::get)),
        (OfRun(Run), routes!(control::cancel)),
        (OfRun(Run), routes!(control::pause)),
        (OfRun(Run), routes!(control::resume)),
        (OfRun(Run), routes!(control::retry)),
        (OfRun(Run), routes!(control::mark)),
        (OfRun(Read), large(PAGE_BYTES, routes!(control::actions))),
        (InProject(Run), routes!(backfills::start)),
        (InProject(Read), large(PAGE_BYTES, routes!(backfills::list))),
        (OfBackfill(Read), routes!(backfills::get)),
        (OfBackfill(Run), routes!(backfills::cancel)),
        (InProject(Read), routes!(pools::list)),
        (InProject(Read), routes!(pools::get)),
        (InProject(Operate), routes!(pools::put)),
        (InProject(Operate), routes!(pools::delete)),
        (OfRun(Read), large(PAGE_BYTES, routes!(tasks::list))),
        (OfRun(Read), routes!(tasks::get)),
        (OfRun(Read), large(PAGE_BYTES, routes!(tasks::attempts))),
        (OfRun(Read), routes!(tasks::logs)),
        (OfRun(Read), large(PAGE_BYTES, routes!(tasks::artifacts))),
        (OfRun(Run), routes!(control::approve)),
        (OfRun(Run), routes!(control::reject)),
        (InProject(Read), routes!(secrets::list)),
        (InProject(Operate), routes!(secrets::put)),
        (InProject(Operate), routes!(secrets::delete)),
        (Install, routes!(secrets::rekey)),
        (Own, routes!(login::me)),
        (Own, routes!(login::logout)),
        (InProject(Read), large(PAGE_BYTES, routes!(overviews::list))),
        (InProject(Read), routes!(overviews::get)),
        (OfRun(Read), large(WORKFLOW_BYTES, routes!(overviews::graph))),
        (OfRun(Read), large(WORKFLOW_BYTES, routes!(overviews::outline))),
        (InProject(Read), routes!(overviews::queues)),
        (InProject(Read), large(PAGE_BYTES, routes!(overviews::waiting))),
        (InProject(Read), large(PAGE_BYTES, routes!(overviews::outlines))),
        (InProject(Read), large(PAGE_BYTES, routes!(overviews::approvals))),
        (Across(Read), (schemas, paths, metrics.layer(axum::Extension(telemetry)))),
        (Across(Read), large(PAGE_BYTES, routes!(workers::list))),
        (Install, routes!(workers::drain)),
        (Install, routes!(workers::resume)),
        (Totals, routes!(health::store)),
        (Across(Read), routes!(projects::list)),
        (OfProject(Read), routes!(projects::get)),
        (Install, routes!(projects::put)),
        (Install, routes!(projects::delete)),
        (Across(Administer), routes!(tokens::create)),
        (Across(Administer), routes!(tokens::list)),
        (Across(Administer), routes!(tokens::revoke)),
        (InProject(Administer), large(PAGE_BYTES, routes!(grants::list))),
        (InProject(Administer), routes!(grants::put)),
        (InProject(Administer), routes!(grants::delete)),
        (Install, large(PAGE_BYTES, routes!(grants::list_all))),
        (Install, routes!(grants::put_on_all)),
        (Install, routes!(grants::delete_on_all)),
        (Install, large(PAGE_BYTES, routes!(people::list))),
        (Install, routes!(people::forget)),
        (Install, routes!(people::sign_out)),
        (Install, large(PAGE_BYTES, routes!(people::sign_ins))),
        (Install, routes!(people::revoke)),
        (Across(Administer), large(PAGE_BYTES, routes!(audit::list))),
        (Install, routes!(backup::backup)),
        (Install, routes!(backup::restore)),
        (Install, routes!(upgrades::get)),
        (Install, routes!(upgrades::finish)),
    ];
    let mut api = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(health::live))
        .routes(routes!(health::ready))
        .merge(signing_in(provider))
        .merge(hooks());
    for (rule, (schemas, mut paths, route)) in with_rules {
        openapi::add_project(&mut paths);
        api = api.routes((schemas, paths, guarded(cx, rule, route)));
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

fn signing_in(provider: Option<Arc<Provider>>) -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(login::options, login::begin))
        .routes(routes!(login::finish))
        .route(CALLBACK_PATH, get(login::callback))
        .route_layer(axum::Extension(provider))
}

fn hooks() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(webhooks::deliver, webhooks::allow))
        .routes(routes!(webhooks::deliver_in, webhooks::allow_in))
}

/// For a port that faces the internet.
pub(crate) fn webhooks_router(cx: &Arc<Context>) -> Router {
    let router: Router<_> = hooks().into();
    let elsewhere = async || {
        Problem::not_found("this port serves only /hooks/{workflow} and /hooks/{project}/{workflow}")
    };
    router.method_not_allowed_fallback(wrong_method).fallback(elsewhere).with_state(cx.clone())
}

async fn wrong_method(method: Method, uri: Uri) -> Problem {
    let detail = format!("{} does not take {method}", uri.path());
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
}

async fn no_route(uri: Uri) -> Problem {
    Problem::not_found(format!("there is no route {}; /openapi.json lists them", uri.path()))
}
