//! Access tokens. Only the hash of a secret is stored.

use std::time::Duration;

use porpoise_schema::{Digest, api, keys, record};
use porpoise_store::Direction;
use prost::Message;

use crate::error::{Error, Result, damaged};
use crate::storage::{Db, after_key, decode, decode_optional};
use crate::time::{Now, timestamp};

pub struct Tokens {
    pub(crate) db: Db,
}

impl Tokens {
    pub async fn create(&self, new: api::NewToken, secret: Digest, now: Now) -> Result<api::Token> {
        let api::NewToken { name, role, groups } = new;
        let token = &record::Token {
            name,
            digest: secret.0.to_vec(),
            role: role.into(),
            groups,
            created_at: now.wall,
        };
        let done = self.db.transact(|tx| async move {
            let named: Option<record::Token> =
                decode_optional(tx.get(&keys::token_name(&token.name)).await?)?;
            if named.is_some_and(|named| named.digest != token.digest) {
                return Err(Error::Conflict(format!("there is already a token named {:?}", token.name)));
            }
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

    /// In the order of their names.
    pub async fn list(&self, after: Option<&str>, limit: usize) -> Result<api::Page<api::Token>> {
        let range = (after_key(keys::token_names(), after.map(keys::token_name)), Direction::Forward);
        self.db.list(range, limit, |(_, it)| decode(it).map(describe), |last| last.name.clone()).await
    }

    pub async fn revoke(&self, name: &str) -> Result<()> {
        let by_name = &keys::token_name(name);
        let missing = || Error::NotFound(format!("there is no token {name:?}"));
        let stored = &self.db.get(by_name).await?.ok_or_else(missing)?;
        // Its role may be one that this build does not know.
        let token = record::Token::decode(&**stored).map_err(damaged)?;
        let secret = token.digest.as_slice().try_into().map_err(damaged)?;
        let done = self.db.transact(|tx| async move {
            if tx.get(by_name).await?.as_ref() == Some(stored) {
                tx.clear(by_name.clone());
                tx.clear(keys::token(secret));
            }
            Ok(())
        });
        done.await
    }
}

fn describe(token: record::Token) -> api::Token {
    let (role, created_at) = (token.role(), timestamp(token.created_at));
    api::Token { name: token.name, role, groups: token.groups, created_at, token: None }
}
