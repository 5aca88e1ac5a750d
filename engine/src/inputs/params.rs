//! A run's params in the store. Those of a child run may come of outputs that hold secrets.

use std::collections::BTreeSet;

use porpoise_schema::keys::{self, Sealed};
use porpoise_schema::record::{self, CHUNK_BYTES, Unmasked};
use porpoise_schema::{RunId, expr::MASK};
use porpoise_store::{Pair, Transaction};
use serde_json::{Map, Value};

use crate::encryption::{self, Keyring, Masker};
use crate::{error::Result, storage::parse_object};

/// Params as tasks get them, and the texts in them that people must not see.
#[derive(Default)]
pub(crate) struct Params {
    pub values: Map<String, Value>,
    pub secrets: BTreeSet<String>,
}

/// Params as people see them, and the encrypted chunks of the true ones, if those differ.
pub(crate) struct StoredParams {
    pub shown: Vec<u8>,
    pub sealed: Vec<Pair>,
}

impl StoredParams {
    pub fn replace(&self, tx: &Transaction, id: RunId) {
        tx.set(keys::params(id), self.shown.clone());
        tx.clear_range(Sealed::params(id).chunks());
        self.sealed.iter().for_each(|(key, chunk)| tx.set(key.clone(), chunk.clone()));
    }
}

pub(crate) async fn read(keyring: &Keyring, tx: &Transaction, id: RunId) -> Result<Params> {
    let shown = tx.snapshot_get(&keys::params(id)).await?.unwrap_or_default();
    let mut sealed = None;
    if str::from_utf8(&shown).is_ok_and(|json| json.contains(MASK)) {
        sealed = encryption::sealed::unseal(keyring, tx, Sealed::params(id).chunks(), |_| {
            "a param of the run".into()
        })
        .await?
        .pop();
    }
    let (json, secrets) = sealed.map_or((shown, Vec::new()), |(_, it)| (it.json, it.secrets));
    Ok(Params { values: parse_object(&json)?, secrets: secrets.into_iter().collect() })
}

/// Also masks the concurrency key of `run`, which is made of its params.
pub(crate) fn mask(
    keyring: &Keyring,
    id: RunId,
    run: &mut record::Run,
    params: &Params,
) -> Result<StoredParams> {
    let written = |params: &Map<_, _>| serde_json::to_vec(params).expect("an object is JSON");
    let (json, mut masker) = (written(&params.values), Masker::new(&params.secrets));
    if let Some(key) = run.concurrency_key.as_mut().filter(|key| masker.text(key) != **key) {
        *key = format!("{MASK} {}", keyring.fingerprint(key)?);
    }
    masker.found.clear();
    let mut shown: Map<_, _> =
        params.values.iter().map(|(name, it)| (name.clone(), masker.value(it))).collect();
    if masker.found.is_empty() {
        return Ok(StoredParams { shown: json, sealed: Vec::new() });
    }
    // `***` is longer than a short secret.
    if written(&shown).len() > CHUNK_BYTES {
        shown
            .iter_mut()
            .filter(|(name, it)| params.values[*name] != **it)
            .for_each(|(_, it)| *it = MASK.into());
    }
    let unmasked = Unmasked { json, secrets: masker.found.into_iter().collect(), is_lost: false };
    Ok(StoredParams {
        shown: written(&shown),
        sealed: encryption::sealed::seal(keyring, &Sealed::params(id), &unmasked)?,
    })
}
