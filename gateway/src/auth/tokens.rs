//! Finds the caller that a secret belongs to.

use std::collections::BTreeMap;

use axum::http::HeaderValue;
use jiff::Timestamp;
use porpoise_engine::{Engine, Error, Now};
use porpoise_schema::{ALL_PROJECTS, Digest, Role, api::Token, record::SignIn};

use super::{caller::Caller, policy::Roles};

/// What `by` holds where no caller has acted.
const OWN_NAMES: [&str; 5] = ["schedule", "webhook", "asset", "repair", "unknown"];
const SIGN_IN_PREFIX: &str = "porpoise_person_";

/// A token given to a gateway at its start. It is not stored, and only a restart revokes it. An admin's
/// and a worker's hold in all projects.
#[derive(Clone)]
pub struct FixedToken {
    pub secret: String,
    pub name: String,
    pub role: Role,
    /// For a worker's token; `*` is any group, and none is `default` alone.
    pub groups: Vec<String>,
}

/// 256 random bits, with a prefix that secret scanners can look for.
pub fn new_secret() -> String {
    format!("porpoise_{}", hex::encode(rand::random::<[u8; 32]>()))
}

/// The same for a person, with a prefix that says where to look for it.
pub(crate) fn new_sign_in_secret() -> String {
    format!("{SIGN_IN_PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()))
}

/// Why a secret has no caller.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("this gateway does not know the token")]
    Unknown,
    #[error("token {0:?} expired at {1:.0}")]
    Expired(String, Timestamp),
    /// Retention soon deletes one that has expired, so the two cannot be told apart.
    #[error(
        "the sign-in has expired or been revoked: sign in again, as with `porpoise login`, or drop it with `porpoise logout`"
    )]
    SignedOut,
    #[error(
        "the sign-in is from a provider that this gateway does not use: sign in again, or drop it with `porpoise logout`"
    )]
    OtherProvider,
}

pub(crate) struct Authenticator {
    engine: Engine,
    fixed: BTreeMap<Digest, Caller>,
    /// That of the gateway's provider, if it has one.
    issuer: Option<String>,
}

impl Authenticator {
    pub(crate) fn new(engine: &Engine, fixed: &[FixedToken], issuer: Option<String>) -> Self {
        let callers = fixed.iter().cloned().map(|FixedToken { secret, name, role, groups }| {
            let secret = Digest::of(secret.as_bytes());
            let projects = if role == Role::Worker { vec![ALL_PROJECTS.into()] } else { Vec::new() };
            (secret, Caller { is_fixed: true, ..Caller::of_token(&name, role, groups, &projects, secret) })
        });
        Self { engine: engine.clone(), fixed: callers.collect(), issuer }
    }

    /// Whether a person or a stored token with this name could pass for a fixed token, a group or Porpoise itself.
    pub(crate) fn is_reserved(&self, name: &str) -> bool {
        OWN_NAMES.contains(&name)
            || name.starts_with("group:")
            || self.fixed.values().any(|caller| caller.actor.name == name)
    }

    /// Stored tokens, sign-ins and grants are read every time, so a change holds at once on every gateway. Only
    /// hashes are compared, so the time taken says nothing about a secret.
    pub(crate) async fn authenticate(
        &self,
        secret: &str,
        now: Now,
    ) -> Result<Result<Caller, Rejection>, Error> {
        let digest = Digest::of(secret.as_bytes());
        match self.fixed.get(&digest) {
            Some(caller) => Ok(Ok(caller.clone())),
            // Boxed, since every request's future would otherwise have room for them.
            None if secret.starts_with(SIGN_IN_PREFIX) => Box::pin(self.person(digest, now)).await,
            None => Box::pin(self.token(digest, now)).await,
        }
    }

    async fn token(&self, secret: Digest, now: Now) -> Result<Result<Caller, Rejection>, Error> {
        let Some(token) = self.engine.tokens.find(secret).await? else { return Ok(Err(Rejection::Unknown)) };
        if let Some(at) = token.expires_at.filter(|at| at.as_microsecond() <= now.wall) {
            return Ok(Err(Rejection::Expired(token.name, at)));
        }
        // A store that cannot be written, as on a full disk, still serves the request.
        if let Err(error) = self.engine.tokens.note_use(&token, secret, now).await {
            tracing::debug!(%error, "cannot record a token's use");
        }
        let Token { name, role, groups, projects, expires_at, .. } = token;
        Ok(Ok(Caller { expires_at, ..Caller::of_token(&name, role, groups, &projects, secret) }))
    }

    async fn person(&self, secret: Digest, now: Now) -> Result<Result<Caller, Rejection>, Error> {
        let found = self.engine.sign_ins.find(secret).await?.filter(|it| it.expires_at > now.wall);
        let Some(SignIn { person, groups, expires_at, issuer, .. }) = found else {
            return Ok(Err(Rejection::SignedOut));
        };
        if self.issuer != Some(issuer) {
            return Ok(Err(Rejection::OtherProvider));
        }
        let roles = Roles::granted(self.engine.grants.held(&person, &groups).await?);
        let until = Timestamp::from_microsecond(expires_at).unwrap_or(Timestamp::MAX);
        Ok(Ok(Caller::of_person(person, groups, roles, secret, until)))
    }
}

/// The secret in an `Authorization` header.
pub(crate) fn bearer(header: Option<&HeaderValue>) -> Option<&str> {
    let (scheme, secret) = header?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}
