//! Setting, listing and deleting secrets, and encrypting them with a new key.

use std::sync::Arc;

use porpoise_schema::{Actor, Project, api, keys, record::Secret};
use porpoise_store::Direction;
use prost::Message;

use crate::encryption::secrets::{decrypt, encrypt};
use crate::encryption::{self, Keyring, sealed::Resealed};
use crate::error::{Error, Result};
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, advance, after_key, decode};
use crate::time::{Now, timestamp};

/// How many secrets, each of up to 64 KiB, one transaction encrypts again.
const REKEY_PAGE: usize = 32;

pub struct Secrets {
    pub(crate) db: Db,
    pub(crate) keyring: Arc<Keyring>,
}

impl Secrets {
    pub async fn set(&self, name: &str, value: &str, by: &Actor, now: Now) -> Result<api::Secret> {
        let record = Secret {
            name: name.into(),
            updated_at: now.wall,
            updated_by: by.name.clone(),
            ..Secret::default()
        };
        let secret = encrypt(&self.keyring, record, value)?;
        self.replace(name, Some(&secret), by, now).await?;
        Ok(describe(secret))
    }

    pub async fn delete(&self, name: &str, by: &Actor, now: Now) -> Result<()> {
        let missing = || Error::NotFound(format!("there is no secret {name:?}"));
        self.db.get(&keys::secret(name)).await?.ok_or_else(missing)?;
        self.replace(name, None, by, now).await
    }

    async fn replace(&self, name: &str, secret: Option<&Secret>, by: &Actor, now: Now) -> Result<()> {
        let replace = self.db.transact(|tx| async move {
            // Keeps a try that lands late from undoing a later change.
            tx.conflict_on(keys::secret(name));
            storage::projects::require(&tx, &Project::of(name)).await?;
            audit::write(
                &tx,
                by,
                now,
                Change::to(if secret.is_some() { "secret.set" } else { "secret.delete" }, name),
            );
            match secret {
                Some(secret) => tx.set(keys::secret(name), secret.encode_to_vec()),
                None => tx.clear(keys::secret(name)),
            }
            Ok(())
        });
        replace.await
    }

    /// In the order of their names.
    pub async fn list(
        &self,
        project: &Project,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Secret>> {
        let range = (
            after_key(keys::secrets_in(project), after.map(|name| keys::secret(&project.qualify(name)))),
            Direction::Forward,
        );
        self.db.list(range, limit, |(_, it)| decode(it).map(describe), |last| last.name.clone()).await
    }

    /// The names of those among the first secrets that none of this gateway's keys opens.
    pub async fn locked(&self) -> Result<Vec<String>> {
        let first = self.db.range(&keys::secrets(), REKEY_PAGE, Direction::Forward).await?;
        let first = first.iter().map(|(_, it)| decode(it)).collect::<Result<Vec<Secret>>>()?.into_iter();
        Ok(first.filter(|secret| !self.keyring.has(&secret.key_id)).map(|secret| secret.name).collect())
    }

    /// Encrypts every secret, every channel's address, and every masked value of a run, with the first key. It can be cut short and run again.
    pub async fn rekey(&self, by: &Actor, now: Now) -> Result<api::Rekeyed> {
        let (current, mut unread, mut secrets) = (self.keyring.current_id()?, keys::secrets(), 0);
        // It takes many commits, so its entry comes before them all.
        self.db.write(|tx| audit::write(tx, by, now, Change::new("secret.rekey", None, current))).await?;
        while !unread.is_empty() {
            let range = &unread;
            let rekey = self.db.transact(|tx| async move {
                let page = tx.range(range.clone(), REKEY_PAGE, Direction::Forward).await?;
                for (key, stored) in &page {
                    let old: Secret = decode(stored)?;
                    if old.key_id != current {
                        let value = decrypt(&self.keyring, &old.name, old.clone())?;
                        tx.set(key.clone(), encrypt(&self.keyring, old, &value)?.encode_to_vec());
                    }
                }
                Ok::<_, Error>(page)
            });
            let page = rekey.await?;
            secrets += page.len() as u64;
            advance(&mut unread, &page, REKEY_PAGE, Direction::Forward);
        }
        encryption::channels::reseal(&self.db, &self.keyring).await?;
        let Resealed { done: values, unreadable } =
            encryption::sealed::reseal(&self.db, &self.keyring).await?;
        Ok(api::Rekeyed { key_id: current.into(), secrets, values, unreadable })
    }
}

fn describe(secret: Secret) -> api::Secret {
    let Secret { name, key_id, updated_at, updated_by, .. } = secret;
    api::Secret { name: Project::plain(&name).into(), key_id, updated_at: timestamp(updated_at), updated_by }
}
