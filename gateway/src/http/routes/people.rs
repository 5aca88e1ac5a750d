//! People and their sign-ins, as the install's admin sees them.

use axum::{Json, http::StatusCode};
use porpoise_schema::api::{Page, Person, SignIn};
use porpoise_schema::person;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::http::extract::{Caller, Cx, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    /// Only this person's.
    user: Option<String>,
    /// From 1 to 1000; 100 by default.
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

/// Lists everyone who has signed in, by name.
#[utoipa::path(get, path = "/v1/people", operation_id = "list_people", params(Paging), responses((status = 200, body = Page<Person>)))]
pub(super) async fn list(cx: Cx, Query(paging): Query<Paging>) -> Reply<Page<Person>> {
    Ok(Json(cx.engine.people.list(paging.after()?, paging.limit()?).await?))
}

/// Ends a person's sign-ins and frees their name. The next account that signs in with it gets its grants.
#[utoipa::path(
    delete, path = "/v1/people/{name}", operation_id = "forget_person", params(("name" = String, Path)),
    responses((status = 204, description = "The name is free")),
)]
pub(super) async fn forget(cx: Cx, caller: Caller, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    cx.engine.people.forget(&checked(&name)?, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Revokes all of a person's sign-ins.
#[utoipa::path(
    delete, path = "/v1/people/{name}/sign-ins", operation_id = "revoke_sign_ins", params(("name" = String, Path)),
    responses((status = 204, description = "They are revoked")),
)]
pub(super) async fn sign_out(
    cx: Cx,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    cx.engine.people.sign_out(&checked(&name)?, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Lists the sign-ins, by person.
#[utoipa::path(get, path = "/v1/sign-ins", operation_id = "list_sign_ins", params(Filter), responses((status = 200, body = Page<SignIn>)))]
pub(super) async fn sign_ins(cx: Cx, Query(filter): Query<Filter>) -> Reply<Page<SignIn>> {
    let user = filter.user.as_deref().map(checked).transpose()?;
    let paging = Paging { limit: filter.limit, cursor: filter.cursor };
    Ok(Json(cx.engine.sign_ins.list(user.as_deref(), paging.after()?, paging.limit()?).await?))
}

/// Revokes a sign-in. What it has under way is cut off.
#[utoipa::path(
    delete, path = "/v1/sign-ins/{id}", operation_id = "revoke_sign_in", params(("id" = String, Path)),
    responses((status = 204, description = "It is revoked")),
)]
pub(super) async fn revoke(cx: Cx, caller: Caller, Path(id): Path<String>) -> Result<StatusCode, Problem> {
    cx.engine.sign_ins.revoke(&id, &caller.actor, cx.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn checked(name: &str) -> Result<String, Problem> {
    person::check_name(name).map_err(|error| Problem::invalid(format!("the user's name: {error}")))
}
