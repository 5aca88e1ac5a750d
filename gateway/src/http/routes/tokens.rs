use axum::http::{StatusCode, Uri};
use axum::{Json, body::Body};
use porpoise_proto::MAX_GROUPS;
use porpoise_schema::api::{Lifetime, MAX_TOKEN_PROJECTS, Page, Token, TokenRequest};
use porpoise_schema::{ALL_PROJECTS, Digest, Project, Role, workflow::DEFAULT_GROUP};

use crate::auth::{Projects, new_secret};
use crate::http::extract::{self, Across, Caller, Cx, Paging, Path, Query};
use crate::http::problem::{Problem, Reply};

/// Makes a token. Its secret is in this answer and is never shown again.
#[utoipa::path(post, path = "/v1/tokens", operation_id = "create_token", request_body = TokenRequest, responses((status = 201, body = Token)))]
pub(super) async fn create(
    cx: Cx,
    caller: Caller,
    uri: Uri,
    body: Body,
) -> Result<(StatusCode, Json<Token>), Problem> {
    let (TokenRequest { name, role, groups, projects, expires_in }, now) =
        (extract::json(body).await?, cx.clock.now());
    let projects = checked_projects(&caller, extract::named_project(&uri)?, &projects)?;
    let reach = Projects::of_token(role, &projects);
    caller.roles.check_delegation(&reach).map_err(|refusal| Problem::forbidden(caller.explain(&refusal)))?;
    let lifetime = expires_in.as_ref().map(Lifetime::duration).transpose();
    let lifetime = lifetime.map_err(|error| Problem::invalid(format!("expires_in: {error}")))?;
    caller.check_heir(lifetime.map(|lifetime| now.after(lifetime).wall)).map_err(Problem::forbidden)?;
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
    let name = extract::name("token", &name)?;
    if cx.auth.is_reserved(&name) && !caller.roles.is_install_admin() {
        return Err(Problem::forbidden(format!("the name {name:?} is reserved")));
    }
    // With a person's address, a token would keep them from signing in, and approve in their place.
    if name.contains('@') && !caller.roles.is_install_admin() {
        return Err(Problem::forbidden("only an admin of all projects can give a token a name with `@`"));
    }
    let (new, secret) = (TokenRequest { name, role, groups, projects, expires_in }, new_secret());
    let token = cx.engine.tokens.create(new, Digest::of(secret.as_bytes()), &caller.actor, now).await?;
    Ok((StatusCode::CREATED, Json(Token { token: Some(secret), ..token })))
}

/// If the body lists none, the token is for the project that the request names. Only the install's admin makes one
/// without any, since a worker's then serves whichever projects claim its groups.
fn checked_projects(
    caller: &Caller,
    named: Option<Project>,
    listed: &[String],
) -> Result<Vec<String>, Problem> {
    if listed.len() > MAX_TOKEN_PROJECTS {
        return Err(Problem::invalid(format!(
            "a token names at most {MAX_TOKEN_PROJECTS} projects, or \"*\" for all"
        )));
    }
    if listed.is_empty() {
        let implied = named.or_else(|| (!caller.roles.is_install_admin()).then(Project::default));
        return Ok(implied.into_iter().map(String::from).collect());
    }
    if listed.iter().any(|name| name == ALL_PROJECTS) {
        return Ok(Projects::All.names());
    }
    Ok(Projects::Only(listed.iter().map(|name| extract::project(name)).collect::<Result<_, _>>()?).names())
}

fn is_within(projects: &Projects, token: &Token) -> bool {
    projects.covers(&Projects::of_token(token.role, &token.projects))
}

/// Lists by name the stored tokens that hold in no other projects than the caller administers, or than it names.
#[utoipa::path(get, path = "/v1/tokens", operation_id = "list_tokens", params(Paging), responses((status = 200, body = Page<Token>)))]
pub(super) async fn list(cx: Cx, projects: Across, Query(paging): Query<Paging>) -> Reply<Page<Token>> {
    Ok(Json(
        cx.engine.tokens.list(|token| is_within(&projects, token), paging.after()?, paging.limit()?).await?,
    ))
}

/// Revokes a token. What it has under way is cut off, a worker's stream included.
#[utoipa::path(
    delete, path = "/v1/tokens/{name}", operation_id = "revoke_token", params(("name" = String, Path)),
    responses((status = 204, description = "It is revoked")),
)]
pub(super) async fn revoke(
    cx: Cx,
    caller: Caller,
    projects: Across,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    let name = extract::name("token", &name)?;
    let mut is_hidden = false;
    let shown = |token: &Token| {
        is_hidden = !is_within(&projects, token);
        !is_hidden
    };
    let revoked = cx.engine.tokens.revoke(&name, shown, &caller.actor, cx.clock.now()).await;
    revoked.map_err(Problem::from).map_err(|problem| if is_hidden { problem.hiding() } else { problem })?;
    Ok(StatusCode::NO_CONTENT)
}
