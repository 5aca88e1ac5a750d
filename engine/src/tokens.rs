//! Access tokens. Only the hash of a secret is stored.

use std::time::Duration;

use porpoise_schema::{Digest, api, keys, record};
use porpoise_store::{Direction, key_after};
use prost::Message;

use crate::{
    Engine, Error, Now,
    error::{damaged, decode, decode_optional},
    now::timestamp,
    view::page_of,
};

impl Engine {
    pub async fn create_token(
        &self,
        new: api::NewToken,
        secret: Digest,
        now: Now,
    ) -> Result<api::Token, Error> {
        let api::NewToken { name, role, groups } = new;
        let token = &record::Token {
            name,
            digest: secret.0.to_vec(),
            role: role.into(),
            groups,
            created_at: now.wall,
        };
        self.store
            .transact(|tx| async move {
                let named: Option<record::Token> =
                    decode_optional(tx.get(&keys::token_name(&token.name)).await?)?;
                if named.is_some_and(|named| named.digest != token.digest) {
                    return Err(Error::Conflict(format!("there is already a token named {:?}", token.name)));
                }
                tx.set(keys::token_name(&token.name), token.encode_to_vec());
                tx.set(keys::token(secret), token.encode_to_vec());
                Ok(describe(token.clone()))
            })
            .await
    }

    pub async fn find_token(&self, secret: Digest) -> Result<Option<api::Token>, Error> {
        Ok(decode_optional(self.peek(&keys::token(secret)).await?)?.map(describe))
    }

    /// Returns once a token is no longer stored. It looks again every `poll` in case a watch is lost.
    pub async fn token_revoked(&self, secret: Digest, poll: Duration) {
        let key = keys::token(secret);
        loop {
            match self.peek(&key).await {
                Ok(None) => return,
                Ok(seen) => self.store.watch(&key, seen.as_deref(), poll).await,
                Err(_) => tokio::time::sleep(poll).await,
            }
        }
    }

    /// In the order of their names.
    pub async fn tokens(&self, after: Option<&str>, limit: usize) -> Result<api::Page<api::Token>, Error> {
        let all = keys::token_names();
        let range = &(after.map_or(all.start, |name| key_after(&keys::token_name(name)))..all.end);
        let pairs = self
            .store
            .transact(
                |tx| async move { tx.snapshot_range(range.clone(), limit + 1, Direction::Forward).await },
            )
            .await?;
        let items = pairs.iter().map(|(_, value)| decode(value).map(describe)).collect::<Result<_, _>>()?;
        Ok(page_of(items, limit, |last: &api::Token| last.name.clone()))
    }

    pub async fn revoke_token(&self, name: &str) -> Result<(), Error> {
        let by_name = &keys::token_name(name);
        let stored = &self
            .peek(by_name)
            .await?
            .ok_or_else(|| Error::NotFound(format!("there is no token {name:?}")))?;
        // Its role may be one that this build does not know.
        let secret = record::Token::decode(&**stored)
            .map_err(damaged)?
            .digest
            .as_slice()
            .try_into()
            .map_err(damaged)?;
        self.store
            .transact(|tx| async move {
                if tx.get(by_name).await?.as_ref() == Some(stored) {
                    tx.clear(by_name.clone());
                    tx.clear(keys::token(secret));
                }
                Ok(())
            })
            .await
    }
}

fn describe(token: record::Token) -> api::Token {
    let (role, created_at) = (token.role(), timestamp(token.created_at));
    api::Token { name: token.name, role, groups: token.groups, created_at, token: None }
}
