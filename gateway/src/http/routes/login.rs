//! Signing in and out. Anyone may begin, so nothing is stored until the provider has vouched for someone.

use std::{net::IpAddr, num::NonZeroU16, sync::Arc};

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Json, body::Body};
use porpoise_engine::{Change, Error, NewSignIn, Refusal, SignIns};
use porpoise_schema::api::{self, BeginLogin, FinishLogin, Login, LoginOptions, Logout, SignIn};
use porpoise_schema::{Actor, Digest};

use crate::http::extract::{self, Caller, Cx};
use crate::http::problem::{Problem, Reply};
use crate::http::{pages, refusals};
use crate::oidc::{self, Receiver};
use crate::{audit::ClientAddress, auth::new_sign_in_secret};

type Provider = Extension<Option<Arc<oidc::Provider>>>;

/// Says whether people can sign in, and with which provider.
#[utoipa::path(get, path = "/v1/login", operation_id = "get_login", security(()), responses((status = 200, body = LoginOptions)))]
pub(super) async fn options(provider: Provider) -> Json<LoginOptions> {
    Json(LoginOptions { provider: provider.as_deref().map(oidc::Provider::describe) })
}

/// Begins a sign-in. Keep its `verifier`, and send a browser to its `url`.
#[utoipa::path(
    post, path = "/v1/login", operation_id = "begin_login", security(()), request_body = BeginLogin,
    responses((status = 200, body = Login)),
)]
pub(super) async fn begin(
    cx: Cx,
    provider: Provider,
    Extension(ClientAddress(from)): Extension<ClientAddress>,
    body: Body,
) -> Reply<Login> {
    let provider = required(&provider)?;
    let BeginLogin { command, port } = extract::json(body).await?;
    let receiver = match (command, port.map(NonZeroU16::new)) {
        (false, None) => Receiver::Page,
        (true, None) => Receiver::Paste,
        (true, Some(Some(port))) => Receiver::Port(port),
        _ => return Err(Problem::invalid("port is from 1 to 65535, and needs command")),
    };
    Ok(Json(provider.begin(receiver, from, cx.clock.now()).await?))
}

/// Finishes a sign-in, through any gateway. Its secret is in this answer and is never shown again.
#[utoipa::path(
    post, path = "/v1/login/finish", operation_id = "finish_login", security(()), request_body = FinishLogin,
    responses((status = 201, body = SignIn)),
)]
pub(super) async fn finish(
    cx: Cx,
    provider: Provider,
    Extension(ClientAddress(from)): Extension<ClientAddress>,
    body: Body,
) -> Result<(StatusCode, Json<SignIn>), Problem> {
    let provider = required(&provider)?;
    let finished = provider.finish(&extract::json::<FinishLogin>(body).await?, from, cx.clock.now()).await;
    if let Err(oidc::Error::Refused(why)) = &finished {
        record_refusal(&cx, from, &provider.settings.issuer, why).await;
    }
    let (who, receiver) = finished?;
    let (secret, lasts) = (new_sign_in_secret(), provider.settings.sign_in_for);
    let is_command = receiver != Receiver::Page;
    let new =
        NewSignIn { who, secret: Digest::of(secret.as_bytes()), lasts, address: Some(from), is_command };
    let made = cx.engine.sign_ins.create(&new, |name| cx.auth.is_reserved(name), cx.clock.now()).await;
    if let Err(Error::Conflict(why)) = &made {
        record_refusal(&cx, from, &new.who.subject, why).await;
    }
    let sign_in = made.map_err(|error| Problem::from(error).for_anonymous())?;
    Ok((StatusCode::CREATED, Json(SignIn { token: Some(secret), ..sign_in })))
}

/// Where the provider sends a browser back to. It changes nothing, and only passes the answer on to a page or to a command.
pub(super) async fn callback(uri: Uri, headers: HeaderMap) -> Response {
    let answer = uri.query().unwrap_or_default();
    let Some(Receiver::Port(port)) = Receiver::of(answer) else { return pages::view(uri, headers).await };
    let private = [(header::CACHE_CONTROL, "no-store"), (header::REFERRER_POLICY, "no-referrer")];
    (private, Redirect::to(&format!("http://127.0.0.1:{port}/?{answer}"))).into_response()
}

/// Says who the caller is, and what its roles are.
#[utoipa::path(get, path = "/v1/me", operation_id = "get_me", responses((status = 200, body = api::Caller)))]
pub(super) async fn me(Extension(caller): Caller, uri: Uri) -> Reply<api::Caller> {
    let (roles, Actor { name, is_person: person, groups, .. }) = (caller.roles, caller.actor);
    let role = roles.in_project(&extract::named_project(&uri)?.unwrap_or_default()).or(roles.highest());
    Ok(Json(api::Caller {
        name,
        role,
        projects: roles.by_name(),
        person,
        groups,
        expires_at: caller.expires_at,
    }))
}

/// Ends the sign-in that makes this request.
#[utoipa::path(
    post, path = "/v1/logout", operation_id = "logout", request_body = Logout,
    responses((status = 204, description = "It is revoked")),
)]
pub(super) async fn logout(cx: Cx, caller: Caller, body: Body) -> Result<StatusCode, Problem> {
    let (Logout { everywhere }, by) = (extract::json(body).await?, &caller.actor);
    match (by.is_person, everywhere) {
        (false, _) => return Err(Problem::invalid("a token does not sign out: an admin revokes it")),
        (true, false) => {
            cx.engine.sign_ins.revoke(&SignIns::id_of(caller.secret), by, cx.clock.now()).await?
        }
        (true, true) => cx.engine.people.sign_out(&by.name, by, cx.clock.now()).await?,
    }
    Ok(StatusCode::NO_CONTENT)
}

fn required(provider: &Provider) -> Result<&oidc::Provider, Problem> {
    let advice = "this gateway has no sign-in provider: use a token, or start it with --oidc-issuer";
    provider.as_deref().ok_or_else(|| Problem::not_found(advice))
}

/// All are by one name, so they share one limit however many accounts the provider has. `target` is the account, or else
/// the provider.
async fn record_refusal(cx: &Cx, from: IpAddr, target: &str, why: &str) {
    let by = Actor { address: Some(from), ..Actor::named("unknown") };
    let change = Change::new("person.sign_in", None, target).with(why);
    refusals::record(cx, &Refusal { by, at: cx.clock.now(), change, is_member: false }).await;
}
