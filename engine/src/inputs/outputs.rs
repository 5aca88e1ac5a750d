//! Outputs that the gateway itself makes or looks at: those of a run, and those that a child hands its parent.

use std::collections::BTreeSet;

use porpoise_schema::keys::{self, Sealed};
use porpoise_schema::record::{self, CHUNK_BYTES, Unmasked};
use porpoise_schema::{RunId, units::format_size};
use porpoise_store::Transaction;
use prost::Message;
use serde_json::{Map, Value};

use crate::encryption::{self, Keyring, Masker};
use crate::{error::Result, storage};

/// As for any task.
const MAX_BYTES: usize = 1 << 20;

/// The true values, and the texts in them that people must not see.
#[derive(Default)]
pub(crate) struct Outputs {
    pub values: Map<String, Value>,
    pub secrets: BTreeSet<String>,
}

/// The sizes of what is stored: as people see it, and encrypted.
pub(crate) type Sizes = (u64, u64);

/// The inner error is that they are too large.
pub(crate) fn write(
    keyring: &Keyring,
    tx: &Transaction,
    id: RunId,
    task: u32,
    outputs: &Outputs,
) -> Result<Result<Sizes, String>> {
    let written = |values: &Map<_, _>| serde_json::to_vec(values).expect("an object is JSON");
    let (json, mut masker) = (written(&outputs.values), Masker::new(&outputs.secrets));
    if json.len() > MAX_BYTES {
        return Ok(Err(format!("they are over the limit of {}", format_size(MAX_BYTES as u64))));
    }
    let shown = written(&outputs.values.iter().map(|(name, it)| (name.clone(), masker.value(it))).collect());
    shown
        .chunks(CHUNK_BYTES)
        .zip(0..)
        .for_each(|(chunk, index)| tx.set(keys::outputs(id, task, index), chunk.into()));
    if masker.found.is_empty() {
        return Ok(Ok((shown.len() as u64, 0)));
    }
    let unmasked = Unmasked { json, secrets: masker.found.into_iter().collect(), is_lost: false };
    for (key, chunk) in encryption::sealed::seal(keyring, &Sealed::outputs(id, task), &unmasked)? {
        tx.set(key, chunk);
    }
    Ok(Ok((shown.len() as u64, unmasked.encoded_len() as u64)))
}

/// As people see them.
pub(crate) async fn read_shown(
    tx: &Transaction,
    id: RunId,
    task: u32,
    outputs_bytes: u64,
) -> Result<Map<String, Value>> {
    let record = record::Task { outputs_bytes, ..record::Task::default() };
    Ok(storage::tasks::read_outputs(tx, id, &[(task, record)]).await?.remove(0))
}

pub(crate) async fn read(
    keyring: &Keyring,
    tx: &Transaction,
    id: RunId,
    task: u32,
    (shown, sealed): Sizes,
) -> Result<Outputs> {
    if sealed > 0 {
        let found = encryption::sealed::unseal(keyring, tx, Sealed::outputs(id, task).chunks(), |_| {
            "an output".into()
        });
        if let Some((_, Unmasked { json, secrets, is_lost: false })) = found.await?.pop() {
            return Ok(Outputs {
                values: storage::parse_object(&json)?,
                secrets: secrets.into_iter().collect(),
            });
        }
    }
    Ok(Outputs { values: read_shown(tx, id, task, shown).await?, secrets: BTreeSet::new() })
}

pub(crate) fn clear(tx: &Transaction, id: RunId, task: u32, (shown, sealed): Sizes) {
    (0..shown.div_ceil(CHUNK_BYTES as u64)).for_each(|chunk| tx.clear(keys::outputs(id, task, chunk)));
    if sealed > 0 {
        tx.clear_range(Sealed::outputs(id, task).chunks());
    }
}
