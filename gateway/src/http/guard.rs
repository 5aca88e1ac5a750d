//! Finds a request's caller and what it acts on, and has the policy decide before the handler runs.

use std::sync::Arc;

use axum::RequestExt;
use axum::extract::{RawPathParams, Request, State};
use axum::http::{Method, header};
use axum::middleware::{self, Next};
use axum::{response::Response, routing::MethodRouter};
use porpoise_engine::Error;
use porpoise_schema::{Project, RunId};

use super::problem::{Problem, WhyForbidden};
use super::{extract, refusals::Attempt};
use crate::auth::{Access, Caller, Projects, Refusal, Rule, bearer};
use crate::{audit::ClientAddress, context::Context, memory};

/// How many of a caller's projects are searched for the end of a run's id, if it names none.
const SEARCHED_PROJECTS: usize = 8;

/// What a handler may act on. It finds that, and the [`Caller`], among the request's extensions.
enum Allowed {
    Nothing,
    Project(Project),
    Id(RunId),
    Projects(Projects),
}

enum Denial {
    Refused(Refusal),
    /// Another project has the thing, and the caller gets what it would if nobody had.
    Hidden(Problem),
    Failed(Problem),
}

impl From<Refusal> for Denial {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl<E: Into<Problem>> From<E> for Denial {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Lets a request reach `route` only as `rule` allows.
pub(crate) fn guarded<S: Clone + Send + Sync + 'static>(
    cx: &Arc<Context>,
    rule: Rule,
    route: MethodRouter<S>,
) -> MethodRouter<S> {
    let layer = middleware::from_fn_with_state((cx.clone(), rule), guard);
    if rule == Rule::AnyToken { route.layer(layer) } else { route.route_layer(layer) }
}

async fn guard(
    State((cx, rule)): State<(Arc<Context>, Rule)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let secret = bearer(request.headers().get(header::AUTHORIZATION));
    let secret =
        secret.ok_or_else(|| Problem::unauthenticated("send a token as `Authorization: Bearer TOKEN`"))?;
    let caller = cx.auth.authenticate(secret, cx.clock.now()).await;
    let mut caller =
        caller.map_err(|error| Problem::from(error).for_anonymous())?.map_err(Problem::unauthenticated)?;
    caller.actor.address = request.extensions().get().map(|&ClientAddress(address)| address);
    let mut attempt = Attempt::of(&request, rule, &caller);
    let allowed = match decide(&cx, &caller, rule, &mut request).await {
        Ok(allowed) => allowed,
        Err(denial) => return Err(deny(&cx, &caller, denial, attempt).await),
    };
    if let (Some(attempt), &Allowed::Id(id)) = (&mut attempt, &allowed) {
        attempt.id = Some(id);
    }
    memory::attribute(caller.secret);
    let (revoked, only_reads) = (cx.revoked(&caller), request.method() == Method::GET);
    let extensions = request.extensions_mut();
    extensions.insert(caller);
    match allowed {
        Allowed::Nothing => {}
        Allowed::Project(project) => _ = extensions.insert(project),
        Allowed::Id(id) => _ = extensions.insert(id),
        Allowed::Projects(projects) => _ = extensions.insert(projects),
    }
    let response = next.run(request.map(|body| revoked.ends(body)));
    // Any other request may have had its effect, and its answer must say so.
    let response = if only_reads { revoked.clone().before(response).await } else { Ok(response.await) };
    let mut response = response?;
    if let Some((attempt, WhyForbidden(why))) = attempt.zip(response.extensions_mut().remove()) {
        attempt.record_refusal(&cx, &why).await;
    }
    Ok(response.map(|body| revoked.ends_stream(body)))
}

async fn deny(cx: &Context, caller: &Caller, denial: Denial, attempt: Option<Attempt>) -> Problem {
    let problem = match denial {
        Denial::Refused(refusal) => Problem::forbidden(caller.explain(&refusal)),
        Denial::Hidden(problem) => problem.hiding(),
        Denial::Failed(problem) => return problem,
    };
    if let Some((attempt, why)) = attempt.zip(problem.refusal.as_ref()) {
        attempt.record_refusal(cx, why).await;
    }
    problem
}

async fn decide(cx: &Context, caller: &Caller, rule: Rule, request: &mut Request) -> Result<Allowed, Denial> {
    let (roles, named) = (&caller.roles, extract::named_project(request.uri())?);
    let allowed = match rule {
        Rule::AnyToken => return Ok(Allowed::Nothing),
        Rule::Own if caller.actor.is_person && named.is_none() => return Ok(Allowed::Nothing),
        Rule::Own => roles.reach(Access::Read, named.as_ref()).map(|_| Allowed::Nothing)?,
        Rule::Install if roles.is_install_admin() => return Ok(Allowed::Nothing),
        Rule::Install => return Err(Refusal::NotInstallAdmin.into()),
        Rule::Totals => {
            return Ok(roles.check(Access::Read, &Project::default()).map(|()| Allowed::Nothing)?);
        }
        Rule::OfProject(access) => {
            let project = extract::project(&first_in_path(request).await?)?;
            return Ok(roles.check(access, &project).map(|()| Allowed::Project(project))?);
        }
        Rule::InProject(access) => {
            let project = named.clone().unwrap_or_default();
            roles.check(access, &project).map(|()| Allowed::Project(project))?
        }
        Rule::Across(access) => Allowed::Projects(roles.reach(access, named.as_ref())?),
        Rule::OfRun(access) => {
            let (reach, given) = (roles.reach(access, named.as_ref())?, first_in_path(request).await?);
            let id = cx.engine.runs.find(&searched(caller, named.as_ref()), &given).await?;
            if reach != Projects::All {
                let owner = cx.engine.runs.project(id).await?;
                hide(roles.check_found(access, named.as_ref(), &owner), Error::no_run(id))?;
            }
            return Ok(Allowed::Id(id));
        }
        Rule::OfBackfill(access) => {
            roles.reach(access, named.as_ref())?;
            let given = first_in_path(request).await?;
            let id =
                given.parse().map_err(|_| Problem::not_found(format!("there is no backfill {given:?}")))?;
            let owner = cx.engine.backfills.project(id).await?;
            hide(roles.check_found(access, named.as_ref(), &owner), Error::no_backfill(id))?;
            return Ok(Allowed::Id(id));
        }
    };
    // A misspelt project must not pass for an empty one. One that a role names cannot have been deleted.
    if let Some(project) =
        named.filter(|it| !it.is_default() && roles.projects(Access::Read) == Projects::All)
    {
        cx.engine.projects.require(&project).await?;
    }
    Ok(allowed)
}

fn hide(decision: Result<(), Refusal>, absent: Error) -> Result<(), Denial> {
    decision.map_err(
        |refusal| if refusal == Refusal::Hidden { Denial::Hidden(absent.into()) } else { refusal.into() },
    )
}

fn searched(caller: &Caller, named: Option<&Project>) -> Vec<Project> {
    match caller.roles.reach(Access::Read, named) {
        Ok(Projects::All) => vec![Project::default()],
        Ok(Projects::Only(projects)) => projects.into_iter().take(SEARCHED_PROJECTS).collect(),
        Err(_) => Vec::new(),
    }
}

async fn first_in_path(request: &mut Request) -> Result<String, Problem> {
    let params = request.extract_parts::<RawPathParams>().await;
    let params = params.map_err(|rejection| Problem::invalid(rejection.body_text()))?;
    let first = params
        .iter()
        .next()
        .ok_or_else(|| Problem::internal("the route's rule needs a path with a parameter"))?;
    Ok(first.1.into())
}
