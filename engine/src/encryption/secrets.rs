//! The values of secrets, which are decrypted only for an attempt that is being sent, or a webhook.

use std::collections::BTreeMap;

use porpoise_schema::record::{Sealed, Secret};
use porpoise_schema::{Project, keys};
use porpoise_store::Transaction;

use super::keyring::Keyring;
use crate::error::{Result, damaged};
use crate::storage::decode;

/// The values of those of a project's secrets that exist, by their plain names.
pub(crate) async fn reveal(
    keyring: &Keyring,
    tx: &Transaction,
    project: &Project,
    names: &[String],
) -> Result<BTreeMap<String, String>> {
    let stored = tx
        .snapshot_get_many(&Vec::from_iter(names.iter().map(|name| keys::secret(&project.qualify(name)))))
        .await?;
    let found = names.iter().zip(stored).filter_map(|(name, stored)| Some((name, stored?)));
    found
        .map(|(name, stored)| Ok((name.clone(), decrypt(keyring, &project.qualify(name), decode(&stored)?)?)))
        .collect()
}

/// `secret` with `value` encrypted into it.
pub(crate) fn encrypt(keyring: &Keyring, secret: Secret, value: &str) -> Result<Secret> {
    let Sealed { key_id, nonce, ciphertext } = keyring.seal(secret.name.as_bytes(), value.as_bytes())?;
    Ok(Secret { key_id, nonce, ciphertext, ..secret })
}

/// The name is the one asked for, so that no record can pass for another's.
pub(crate) fn decrypt(
    keyring: &Keyring,
    name: &str,
    Secret { key_id, nonce, ciphertext, .. }: Secret,
) -> Result<String> {
    let what = format!("secret {name:?}");
    let value = keyring.open(name.as_bytes(), &Sealed { key_id, nonce, ciphertext }, &what)?;
    String::from_utf8(value).map_err(|_| damaged(what))
}
