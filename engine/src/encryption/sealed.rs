//! The true outputs, items and params of a run, where people see them masked. They are stored encrypted.

use porpoise_schema::keys;
use porpoise_schema::record::{CHUNK_BYTES, Sealed, Unmasked};
use porpoise_store::{Direction, KeyRange, Pair, Transaction};
use prost::Message;

use super::keyring::Keyring;
use crate::error::{Result, damaged};
use crate::storage::{Db, advance, after_key, decode};

/// How many chunks one transaction looks at.
const REKEY_PAGE: usize = 64;

/// How many chunks the first key encrypts, and how many no key opens.
#[derive(Default)]
pub(crate) struct Resealed {
    pub done: u64,
    pub unreadable: u64,
}

/// What to store.
pub(crate) fn seal(keyring: &Keyring, prefix: &keys::Sealed, value: &Unmasked) -> Result<Vec<Pair>> {
    let seal = |(chunk, index)| {
        let key = prefix.chunk(index);
        keyring.seal(&key, chunk).map(|sealed| (key, sealed.encode_to_vec()))
    };
    value.encode_to_vec().chunks(CHUNK_BYTES).zip(0..).map(seal).collect()
}

/// The values in `range`, each with its task. `what` names a task's value in an error.
pub(crate) async fn unseal(
    keyring: &Keyring,
    tx: &Transaction,
    range: KeyRange,
    what: impl Fn(u32) -> String,
) -> Result<Vec<(u32, Unmasked)>> {
    let mut values: Vec<(u32, Vec<u8>)> = Vec::new();
    for (key, stored) in tx.snapshot_range(range, usize::MAX, Direction::Forward).await? {
        let task = keys::parse_sealed(&key).ok_or_else(|| damaged("the key of an encrypted value"))?;
        let chunk = keyring.open(&key, &decode(&stored)?, &what(task))?;
        match values.last_mut().filter(|(last, _)| *last == task) {
            Some((_, value)) => value.extend(chunk),
            None => values.push((task, chunk)),
        }
    }
    values.into_iter().map(|(task, value)| Ok((task, decode(&value)?))).collect()
}

/// Encrypts every chunk with the first key. One whose key is gone is left, since nobody can set it again.
pub(crate) async fn reseal(db: &Db, keyring: &Keyring) -> Result<Resealed> {
    let (mut total, mut unread) = (Resealed::default(), keys::all_sealed());
    while !unread.is_empty() {
        let range = &unread;
        let (page, rest) =
            db.transact(|tx| async move { reseal_page(&tx, keyring, range.clone()).await }).await?;
        total.done += page.done;
        total.unreadable += page.unreadable;
        unread = rest;
    }
    Ok(total)
}

/// Also gives the range that is left.
async fn reseal_page(
    tx: &Transaction,
    keyring: &Keyring,
    mut unread: KeyRange,
) -> Result<(Resealed, KeyRange)> {
    let (current, mut counts) = (keyring.current_id()?, Resealed::default());
    // This read conflicts with the deletion of a run, so that none of it is written back.
    let page = tx.range(unread.clone(), REKEY_PAGE, Direction::Forward).await?;
    for (key, stored) in &page {
        let old: Sealed = decode(stored)?;
        if old.key_id == current {
            counts.done += 1;
        } else if let Ok(chunk) = keyring.open(key, &old, "a value") {
            tx.set(key.clone(), keyring.seal(key, &chunk)?.encode_to_vec());
            counts.done += 1;
        } else {
            counts.unreadable += 1;
        }
        if tx.is_large() {
            return Ok((counts, after_key(unread, Some(key.clone()))));
        }
    }
    advance(&mut unread, &page, REKEY_PAGE, Direction::Forward);
    Ok((counts, unread))
}
