//! Access tokens. Only the hash of a secret is stored.

use std::time::Duration;

use porpoise_schema::{ALL_PROJECTS, Actor, Digest, Project, Role, api, keys, record};
use porpoise_store::Direction;
use prost::Message;

use crate::error::{Error, Result, damaged};
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, after_key, decode, decode_optional, page_of};
use crate::time::{Now, timestamp};

pub struct Tokens {
    pub(crate) db: Db,
}

impl Tokens {
    pub async fn create(
        &self,
        new: api::NewToken,
        secret: Digest,
        by: &Actor,
        now: Now,
    ) -> Result<api::Token> {
        let api::NewToken { name, role, groups, projects } = new;
        let token = &record::Token {
            name,
            digest: secret.0.to_vec(),
            role: role.into(),
            groups,
            created_at: now.wall,
            projects,
        };
        let done = self.db.transact(|tx| async move {
            let named: Option<record::Token> =
                decode_optional(tx.get(&keys::token_name(&token.name)).await?)?;
            if named.is_some_and(|named| named.digest != token.digest) {
                return Err(Error::Conflict(format!("there is already a token named {:?}", token.name)));
            }
            for project in token.projects.iter().filter(|name| *name != ALL_PROJECTS) {
                storage::projects::require(&tx, &Project::from_stored(project)).await?;
            }
            audit::write(&tx, by, now, change("token.create", token));
            tx.set(keys::token_name(&token.name), token.encode_to_vec());
            tx.set(keys::token(secret), token.encode_to_vec());
            Ok(describe(token.clone()))
        });
        done.await
    }

    pub async fn find(&self, secret: Digest) -> Result<Option<api::Token>> {
        Ok(self.db.read(&keys::token(secret)).await?.map(describe))
    }

    /// Returns once a token is no longer stored. It looks again every `poll` in case a watch is lost.
    pub async fn revoked(&self, secret: Digest, poll: Duration) {
        let key = keys::token(secret);
        loop {
            match self.db.get(&key).await {
                Ok(None) => return,
                Ok(seen) => self.db.watch(&key, seen.as_deref(), poll).await,
                Err(_) => tokio::time::sleep(poll).await,
            }
        }
    }

    /// Those that are `shown`, in the order of their names.
    pub async fn list(
        &self,
        shown: impl Fn(&api::Token) -> bool,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Token>> {
        let range = (after_key(keys::token_names(), after.map(keys::token_name)), Direction::Forward);
        let found =
            self.db.find(range, limit + 1, |(_, it)| Ok(Some(describe(decode(it)?)).filter(&shown))).await?;
        Ok(page_of(found, limit, |last| last.name.clone()))
    }

    /// One that is not `shown` does not exist for this caller.
    pub async fn revoke(
        &self,
        name: &str,
        shown: impl Fn(&api::Token) -> bool,
        by: &Actor,
        now: Now,
    ) -> Result<()> {
        let by_name = &keys::token_name(name);
        let missing = || Error::NotFound(format!("there is no token {name:?}"));
        let stored = &self.db.get(by_name).await?.ok_or_else(missing)?;
        // Its role may be one that this build does not know.
        let token = &record::Token::decode(&**stored).map_err(damaged)?;
        if !shown(&describe(token.clone())) {
            return Err(missing());
        }
        let secret = token.digest.as_slice().try_into().map_err(damaged)?;
        let done = self.db.transact(|tx| async move {
            if tx.get(by_name).await?.as_ref() == Some(stored) {
                tx.clear(by_name.clone());
                tx.clear(keys::token(secret));
                audit::write(&tx, by, now, change("token.revoke", token));
            }
            Ok(())
        });
        done.await
    }
}

/// It is filed under its project if it has only one.
fn change(action: &str, token: &record::Token) -> Change {
    let project = match &token.projects[..] {
        [only] if only != ALL_PROJECTS => Some(Project::from_stored(only)),
        [] if token.role() != Role::Admin => Some(Project::default()),
        _ => None,
    };
    let projects =
        if token.projects.is_empty() { String::new() } else { format!(" in {}", token.projects.join(", ")) };
    Change::new(action, project.as_ref(), &token.name).with(format!("{}{projects}", token.role()))
}

fn describe(token: record::Token) -> api::Token {
    let (role, created_at) = (token.role(), timestamp(token.created_at));
    api::Token {
        name: token.name,
        role,
        groups: token.groups,
        projects: token.projects,
        created_at,
        token: None,
    }
}
