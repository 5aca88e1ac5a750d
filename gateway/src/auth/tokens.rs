//! Finds the caller that a secret belongs to.

use std::collections::BTreeMap;

use axum::http::HeaderValue;
use porpoise_engine::{Engine, Error};
use porpoise_schema::{ALL_PROJECTS, Digest, Role, api::Token};

use super::caller::Caller;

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

pub(crate) struct Authenticator {
    engine: Engine,
    fixed: BTreeMap<Digest, Caller>,
}

impl Authenticator {
    pub(crate) fn new(engine: &Engine, fixed: &[FixedToken]) -> Self {
        let callers = fixed.iter().cloned().map(|FixedToken { secret, name, role, groups }| {
            let secret = Digest::of(secret.as_bytes());
            let projects = if role == Role::Worker { vec![ALL_PROJECTS.into()] } else { Vec::new() };
            (secret, Caller { is_fixed: true, ..Caller::of_token(&name, role, groups, &projects, secret) })
        });
        Self { engine: engine.clone(), fixed: callers.collect() }
    }

    /// Stored tokens are read every time, so a revocation holds at once on every gateway. Only
    /// hashes are compared, so the time taken says nothing about a secret.
    pub(crate) async fn authenticate(&self, secret: &str) -> Result<Option<Caller>, Error> {
        let secret = Digest::of(secret.as_bytes());
        if let Some(caller) = self.fixed.get(&secret) {
            return Ok(Some(caller.clone()));
        }
        let stored = self.engine.tokens.find(secret).await?;
        Ok(stored.map(|Token { name, role, groups, projects, .. }| {
            Caller::of_token(&name, role, groups, &projects, secret)
        }))
    }
}

/// The secret in an `Authorization` header.
pub(crate) fn bearer(header: Option<&HeaderValue>) -> Option<&str> {
    let (scheme, secret) = header?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}
