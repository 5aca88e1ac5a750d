//! The life of idempotency records, which retention neither shortens nor stretches.

use std::time::Duration;

use porpoise_schema::{
    RunId, api,
    keys::{self, Key},
    record::Idempotency,
};
use porpoise_store::Transaction;
use prost::Message;

use super::{PAGE, before, first_page};
use crate::{
    Engine, Error, Now,
    error::{damaged, decode_optional},
};

pub const IDEMPOTENCY_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Whether a stored record still stops a repeat, however late its deletion is.
pub(crate) fn is_live(stored: &[u8], now: Now) -> bool {
    let cutoff = before(now.wall.min(now.steady), IDEMPOTENCY_LIFE);
    Idempotency::decode(stored).map_or(true, |record| record.created_at > cutoff)
}

pub(crate) fn write(tx: &Transaction, key: &Key, record: &Idempotency) -> Result<(), Error> {
    let run = record.run.as_slice().try_into().map_err(damaged)?;
    tx.set(key.clone(), record.encode_to_vec());
    tx.set(keys::idempotency_by_age(record.created_at, run), key.clone());
    Ok(())
}

impl Engine {
    /// The run that an idempotency key made, or what is left of it after retention.
    pub async fn repeated_run(&self, id: RunId) -> Result<api::Run, Error> {
        match self.run(id).await {
            Err(Error::NotFound(_)) => {
                let run = decode_optional(self.peek(&keys::remains(id)).await?)?;
                let run = self.describe(id, run.ok_or_else(|| Error::no_run(id))?);
                Ok(api::Run { reason: Some("it has been deleted by retention".into()), ..run })
            }
            found => found,
        }
    }

    pub(super) async fn expire_idempotency(&self, now: i64) -> Result<(), Error> {
        let cutoff = before(now, IDEMPOTENCY_LIFE);
        while self.store.transact(|tx| async move { expire_page(&tx, cutoff).await }).await? == PAGE {}
        Ok(())
    }
}

async fn expire_page(tx: &Transaction, cutoff: i64) -> Result<usize, Error> {
    let due = first_page(tx, keys::idempotency_until(cutoff)).await?;
    let records = tx.snapshot_get_many(&due.iter().map(|(_, key)| key).collect::<Vec<_>>()).await?;
    for ((entry, key), record) in due.iter().zip(records) {
        let run = keys::parse_idempotency_by_age(entry).ok_or_else(|| damaged("an idempotency entry"))?;
        // The key may have been used again since its seven days ended.
        if decode_optional::<Idempotency>(record).ok().flatten().is_none_or(|record| record.run == run.0) {
            tx.conflict_on(key.clone());
            tx.clear(key.clone());
        }
        tx.clear(entry.clone());
        tx.clear(keys::remains(run));
    }
    Ok(due.len())
}
