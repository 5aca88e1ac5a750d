//! Secrets, which are stored encrypted and read only for an attempt that is being sent.

use std::collections::BTreeMap;

use porpoise_schema::{
    api, keys,
    record::{Sealed, Secret},
};
use porpoise_store::{Direction, Transaction, key_after};
use prost::Message;

use crate::{
    Engine, Error, Now,
    error::{damaged, decode},
    now::timestamp,
    sealed::Resealed,
    view::page_of,
};

/// How many secrets, each of up to 64 KiB, one transaction encrypts again.
const REKEY_PAGE: usize = 32;

impl Engine {
    pub async fn set_secret(
        &self,
        name: &str,
        value: &str,
        by: &str,
        now: Now,
    ) -> Result<api::Secret, Error> {
        let facts =
            Secret { name: name.into(), updated_at: now.wall, updated_by: by.into(), ..Secret::default() };
        let secret = self.encrypt(facts, value)?;
        self.replace_secret(name, Some(&secret)).await?;
        Ok(describe(secret))
    }

    pub async fn delete_secret(&self, name: &str) -> Result<(), Error> {
        let missing = || Error::NotFound(format!("there is no secret {name:?}"));
        self.peek(&keys::secret(name)).await?.ok_or_else(missing)?;
        self.replace_secret(name, None).await
    }

    async fn replace_secret(&self, name: &str, secret: Option<&Secret>) -> Result<(), Error> {
        let replace = self.store.transact(|tx| async move {
            // Keeps a try that lands late from undoing a later change.
            tx.conflict_on(keys::secret(name));
            match secret {
                Some(secret) => tx.set(keys::secret(name), secret.encode_to_vec()),
                None => tx.clear(keys::secret(name)),
            }
            Ok(())
        });
        replace.await
    }

    /// In the order of their names.
    pub async fn secrets(&self, after: Option<&str>, limit: usize) -> Result<api::Page<api::Secret>, Error> {
        let page = self.store.transact(|tx| async move { read_page(&tx, after, limit + 1).await }).await?;
        Ok(page_of(page.into_iter().map(describe).collect(), limit, |last| last.name.clone()))
    }

    /// The names of those among the first secrets that none of this gateway's keys opens.
    pub async fn locked_secrets(&self) -> Result<Vec<String>, Error> {
        let first = self.secrets(None, REKEY_PAGE).await?.items.into_iter();
        Ok(first.filter(|secret| !self.keyring.has(&secret.key_id)).map(|secret| secret.name).collect())
    }

    /// Encrypts every secret, and every masked value of a run, with the first key. It can be cut short and run again.
    pub async fn rekey(&self) -> Result<api::Rekeyed, Error> {
        let current = self.keyring.current_id()?;
        let (mut last, mut secrets) = (None, 0);
        loop {
            let after = last.as_deref();
            let page = self.store.transact(|tx| async move {
                let page = read_page(&tx, after, REKEY_PAGE).await?;
                for old in page.iter().filter(|secret| secret.key_id != current) {
                    let new = self.encrypt(old.clone(), &self.decrypt(&old.name, old.clone())?)?;
                    tx.set(keys::secret(&new.name), new.encode_to_vec());
                }
                Ok::<_, Error>(page)
            });
            let mut page = page.await?;
            secrets += page.len() as u64;
            last = page.pop().map(|secret| secret.name);
            if last.is_none() {
                let Resealed { done: values, unreadable } = self.reseal().await?;
                return Ok(api::Rekeyed { key_id: current.into(), secrets, values, unreadable });
            }
        }
    }

    /// The values of those of `names` that exist.
    pub(crate) async fn reveal(
        &self,
        tx: &Transaction,
        names: &[String],
    ) -> Result<BTreeMap<String, String>, Error> {
        let stored =
            tx.snapshot_get_many(&Vec::from_iter(names.iter().map(|name| keys::secret(name)))).await?;
        let found = names.iter().zip(stored).filter_map(|(name, stored)| Some((name, stored?)));
        found.map(|(name, stored)| Ok((name.clone(), self.decrypt(name, decode(&stored)?)?))).collect()
    }

    /// `secret` with `value` encrypted into it.
    fn encrypt(&self, secret: Secret, value: &str) -> Result<Secret, Error> {
        let Sealed { key_id, nonce, ciphertext } =
            self.keyring.seal(secret.name.as_bytes(), value.as_bytes())?;
        Ok(Secret { key_id, nonce, ciphertext, ..secret })
    }

    /// The name is the one asked for, so that no record can pass for another's.
    fn decrypt(&self, name: &str, Secret { key_id, nonce, ciphertext, .. }: Secret) -> Result<String, Error> {
        let what = format!("secret {name:?}");
        let value = self.keyring.open(name.as_bytes(), &Sealed { key_id, nonce, ciphertext }, &what)?;
        String::from_utf8(value).map_err(|_| damaged(what))
    }
}

async fn read_page(tx: &Transaction, after: Option<&str>, limit: usize) -> Result<Vec<Secret>, Error> {
    let all = keys::secrets();
    let range = after.map_or(all.start, |name| key_after(&keys::secret(name)))..all.end;
    tx.range(range, limit, Direction::Forward).await?.iter().map(|(_, value)| decode(value)).collect()
}

fn describe(secret: Secret) -> api::Secret {
    let Secret { name, key_id, updated_at, updated_by, .. } = secret;
    api::Secret { name, key_id, updated_at: timestamp(updated_at), updated_by }
}
