//! Access tokens. Only the hash of a secret is stored.

use std::time::Duration;

use porpoise_schema::{ALL_PROJECTS, Actor, Digest, Project, Role, api, keys, record};
use porpoise_store::{Direction, counter};
use prost::Message;

use crate::error::{Error, Result, damaged};
use crate::storage::audit::{self, Change};
use crate::storage::format::require_format;
use crate::storage::{self, Db, after_key, decode, page_of};
use crate::time::{Now, between, timestamp};

/// How old the record of a token's last use gets before it is written again.
const USE_PRECISION: Duration = Duration::from_secs(60);

pub struct Tokens {
    pub(crate) db: Db,
}

impl Tokens {
    pub async fn create(
        &self,
        new: api::TokenRequest,
        secret: Digest,
        by: &Actor,
        now: Now,
    ) -> Result<api::Token> {
        let api::TokenRequest { name, role, groups, projects, expires_in } = new;
        let lifetime =
            expires_in.as_ref().map(api::Lifetime::duration).transpose().map_err(Error::Invalid)?;
        let token = &record::Token {
            name,
            digest: secret.0.to_vec(),
            role: role.into(),
            groups,
            created_at: now.wall,
            created_by: Some(by.name.clone()),
            projects,
            expires_at: lifetime.map(|lifetime| now.after(lifetime).wall),
        };
        let done = self.db.transact(|tx| async move {
            // An earlier try has committed.
            if tx.get(&keys::token(secret)).await?.is_some_and(|stored| stored == token.encode_to_vec()) {
                return Ok(describe(token.clone()));
            }
            // The words do not say by whom, since that may be another project's business.
            if storage::names::is_taken(&tx, &token.name).await? {
                return Err(Error::Conflict(format!("the name {:?} is already taken", token.name)));
            }
            if token.expires_at.is_some() {
                // An older gateway would take it for ever.
                require_format(&tx, 5, "a token that expires").await?;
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

    /// It may have expired.
    pub async fn find(&self, secret: Digest) -> Result<Option<api::Token>> {
        let stored = self.db.get_many(&[keys::token(secret), keys::token_use(secret)]).await?;
        Ok(stored[0].as_deref().map(decode).transpose()?.map(|token| used(describe(token), &stored[1])))
    }

    /// Records that a token, as it was just [found](Self::find), is in use. Most calls write nothing.
    pub async fn note_use(&self, token: &api::Token, secret: Digest, now: Now) -> Result<()> {
        let is_recent = |last: i64| between(last, now.wall) < USE_PRECISION;
        if token.last_used_at.is_some_and(|last| is_recent(last.as_microsecond())) {
            return Ok(());
        }
        let noted = self.db.transact(|tx| async move {
            // Of many requests at once only one writes, and none does after a revocation.
            let last = tx.get(&keys::token_use(secret)).await?;
            if !last.is_some_and(|last| is_recent(counter(Some(&last))))
                && tx.get(&keys::token(secret)).await?.is_some()
            {
                tx.set(keys::token_use(secret), now.wall.to_le_bytes().into());
            }
            Ok(())
        });
        noted.await
    }

    /// Returns once a token is no longer stored. It looks again every `poll` in case a watch is lost.
    pub async fn revoked(&self, secret: Digest, poll: Duration) {
        self.db.until_absent(&keys::token(secret), poll).await;
    }

    /// Those that are `shown`, in the order of their names.
    pub async fn list(
        &self,
        shown: impl Fn(&api::Token) -> bool,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Token>> {
        let range = (after_key(keys::token_names(), after.map(keys::token_name)), Direction::Forward);
        let read = |stored: &[u8]| {
            let token: record::Token = decode(stored)?;
            let secret = token.digest.as_slice().try_into().map_err(damaged)?;
            Ok(Some((describe(token), keys::token_use(secret))).filter(|(token, _)| shown(token)))
        };
        let (tokens, uses): (Vec<_>, Vec<_>) =
            self.db.find(range, limit + 1, |(_, it)| read(it)).await?.into_iter().unzip();
        let tokens =
            tokens.into_iter().zip(self.db.get_many(&uses).await?).map(|(token, last)| used(token, &last));
        Ok(page_of(tokens.collect(), limit, |last| last.name.clone()))
    }

    /// One that is not `shown` does not exist for this caller.
    pub async fn revoke(
        &self,
        name: &str,
        shown: impl FnOnce(&api::Token) -> bool,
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
                tx.clear(keys::token_use(secret));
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
    let until = token.expires_at.map(|at| format!(", until {:.0}", timestamp(at))).unwrap_or_default();
    Change::new(action, project.as_ref(), &token.name).with(format!("{}{projects}{until}", token.role()))
}

fn describe(token: record::Token) -> api::Token {
    let (role, created_at) = (token.role(), timestamp(token.created_at));
    api::Token {
        name: token.name,
        role,
        groups: token.groups,
        projects: token.projects,
        created_at,
        created_by: token.created_by,
        expires_at: token.expires_at.map(timestamp),
        last_used_at: None,
        token: None,
    }
}

fn used(token: api::Token, last: &Option<Vec<u8>>) -> api::Token {
    api::Token { last_used_at: last.as_deref().map(|last| timestamp(counter(Some(last)))), ..token }
}
