//! The true outputs, items and params of a run, where people see them masked. They are stored encrypted.

use porpoise_schema::{
    keys,
    record::{CHUNK_BYTES, Sealed, Unmasked},
};
use porpoise_store::{Direction, KeyRange, Pair, Transaction, key_after};
use prost::Message;

use crate::{
    Engine, Error,
    error::{damaged, decode},
};

/// How many chunks one transaction looks at.
const REKEY_PAGE: usize = 64;

/// How many chunks the first key encrypts, and how many no key opens.
#[derive(Default)]
pub(crate) struct Resealed {
    pub done: u64,
    pub unreadable: u64,
}

impl Engine {
    /// What to store.
    pub(crate) fn seal(&self, place: &keys::Sealed, value: &Unmasked) -> Result<Vec<Pair>, Error> {
        let seal = |(chunk, index)| {
            let key = place.chunk(index);
            self.keyring.seal(&key, chunk).map(|sealed| (key, sealed.encode_to_vec()))
        };
        value.encode_to_vec().chunks(CHUNK_BYTES).zip(0..).map(seal).collect()
    }

    /// The values in `range`, each with its task. `what` names a task's value in an error.
    pub(crate) async fn unseal(
        &self,
        tx: &Transaction,
        range: KeyRange,
        what: impl Fn(u32) -> String,
    ) -> Result<Vec<(u32, Unmasked)>, Error> {
        let mut values: Vec<(u32, Vec<u8>)> = Vec::new();
        for (key, stored) in tx.snapshot_range(range, usize::MAX, Direction::Forward).await? {
            let task = keys::parse_sealed(&key).ok_or_else(|| damaged("the key of an encrypted value"))?;
            let chunk = self.keyring.open(&key, &decode(&stored)?, &what(task))?;
            match values.last_mut().filter(|(last, _)| *last == task) {
                Some((_, value)) => value.extend(chunk),
                None => values.push((task, chunk)),
            }
        }
        values.into_iter().map(|(task, value)| Ok((task, decode(&value)?))).collect()
    }

    /// Encrypts every chunk with the first key. One whose key is gone is left, since nobody can set it again.
    pub(crate) async fn reseal(&self) -> Result<Resealed, Error> {
        let (mut total, mut unread) = (Resealed::default(), keys::all_sealed());
        loop {
            let range = &unread;
            let page = self.store.transact(|tx| async move { self.reseal_page(&tx, range.clone()).await });
            let Some((page, last)) = page.await? else { return Ok(total) };
            total.done += page.done;
            total.unreadable += page.unreadable;
            unread.start = key_after(&last);
        }
    }

    /// Also gives the last key that it has dealt with.
    async fn reseal_page(
        &self,
        tx: &Transaction,
        range: KeyRange,
    ) -> Result<Option<(Resealed, keys::Key)>, Error> {
        let (current, mut page, mut last) = (self.keyring.current_id()?, Resealed::default(), None);
        // This read conflicts with the deletion of a run, so that none of it is written back.
        for (key, stored) in tx.range(range, REKEY_PAGE, Direction::Forward).await? {
            let old: Sealed = decode(&stored)?;
            if old.key_id == current {
                page.done += 1;
            } else if let Ok(chunk) = self.keyring.open(&key, &old, "a value") {
                tx.set(key.clone(), self.keyring.seal(&key, &chunk)?.encode_to_vec());
                page.done += 1;
            } else {
                page.unreadable += 1;
            }
            last = Some(key);
            if tx.is_large() {
                break;
            }
        }
        Ok(last.map(|last| (page, last)))
    }
}
