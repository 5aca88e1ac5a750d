//! Who is calling, and what they may do.

use std::collections::BTreeMap;

use axum::http::HeaderValue;
use porpoise_engine::{Engine, Error};
use porpoise_schema::{Digest, Role, name, record::Worker, workflow::DEFAULT_GROUP};

/// Among a worker token's groups, stands for all of them.
pub(crate) const ANY_GROUP: &str = "*";

/// A token given to a gateway at its start. It is not stored, and only a restart revokes it.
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

#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) name: String,
    pub(crate) role: Role,
    groups: Vec<String>,
    pub(crate) secret: Digest,
    pub(crate) is_fixed: bool,
}

/// What a route asks of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    AnyToken,
    Read,
    Operate,
    Administer,
    Work,
}

impl Caller {
    pub(crate) fn may(&self, access: Access) -> bool {
        matches!(
            (self.role, access),
            (Role::Admin, _)
                | (_, Access::AnyToken)
                | (Role::Operator, Access::Read | Access::Operate)
                | (Role::Viewer, Access::Read)
                | (Role::Worker, Access::Work)
        )
    }

    fn may_serve(&self, group: &str) -> bool {
        self.role == Role::Admin
            || self.groups.iter().any(|allowed| allowed == ANY_GROUP || name::normalize(allowed) == group)
            || self.groups.is_empty() && group == DEFAULT_GROUP
    }

    /// The groups that a worker with this token serves, of those that it asks for. Workers ask for
    /// `default` unless told not to, so that one is left out without a refusal. So is any group when
    /// a session is resumed, since a refusal would end the tasks that it is running.
    pub(crate) fn grant(&self, mut asked: Vec<String>, resume: bool) -> Result<Vec<String>, String> {
        let has_others = asked.iter().any(|group| group != DEFAULT_GROUP);
        asked.retain(|group| self.may_serve(group) || !(resume || has_others && group == DEFAULT_GROUP));
        match asked.iter().find(|group| !self.may_serve(group)) {
            Some(group) => Err(format!("token {:?} may not serve group {group:?}", self.name)),
            None => Ok(asked),
        }
    }

    /// Whether this is the token that a session attached with.
    pub(crate) fn owns(&self, session: &Worker) -> bool {
        let is_numbered =
            |name: &str| name.strip_prefix("worker-").is_some_and(|it| it.parse::<u32>().is_ok());
        if !session.token.is_empty() {
            session.token == self.secret.0
        } else if self.is_fixed && is_numbered(&self.name) {
            // It knows its token only by a place in a list, which may have changed. Its next attach settles that.
            is_numbered(&session.owner) && session.groups.iter().any(|group| self.may_serve(group))
        } else {
            session.owner == self.name
        }
    }
}

pub(crate) struct Tokens(BTreeMap<Digest, Caller>);

impl Tokens {
    pub(crate) fn new(fixed: &[FixedToken]) -> Self {
        let callers = fixed.iter().cloned().map(|FixedToken { secret, name, role, groups }| {
            let secret = Digest::of(secret.as_bytes());
            (secret, Caller { name, role, groups, secret, is_fixed: true })
        });
        Self(callers.collect())
    }

    /// Stored tokens are read every time, so a revocation holds at once on every gateway. Only
    /// hashes are compared, so the time taken says nothing about a secret.
    pub(crate) async fn find(&self, engine: &Engine, secret: Digest) -> Result<Option<Caller>, Error> {
        if let Some(caller) = self.0.get(&secret) {
            return Ok(Some(caller.clone()));
        }
        let stored = engine.find_token(secret).await?;
        Ok(stored.map(|token| Caller {
            name: token.name,
            role: token.role,
            groups: token.groups,
            secret,
            is_fixed: false,
        }))
    }
}

/// The secret in an `Authorization` header.
pub(crate) fn bearer(header: Option<&HeaderValue>) -> Option<&str> {
    let (scheme, secret) = header?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}
