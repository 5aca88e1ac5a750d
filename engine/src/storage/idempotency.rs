//! Idempotency records, whose life retention neither shortens nor stretches.

use std::time::Duration;

use porpoise_schema::keys::{self, Key};
use porpoise_schema::{RunId, record::Idempotency};
use porpoise_store::Transaction;
use prost::Message;

use crate::error::{Error, Result, damaged};
use crate::time::{Now, before};

pub const IDEMPOTENCY_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Whether a stored record still stops a repeat, however late its deletion is.
pub(crate) fn is_live(stored: &[u8], now: Now) -> bool {
    let cutoff = before(now.wall.min(now.steady), IDEMPOTENCY_LIFE);
    Idempotency::decode(stored).map_or(true, |record| record.created_at > cutoff)
}

pub(crate) fn write(tx: &Transaction, key: &Key, record: &Idempotency) -> Result<()> {
    let run = record.run.as_slice().try_into().map_err(damaged)?;
    tx.set(key.clone(), record.encode_to_vec());
    tx.set(keys::idempotency_by_age(record.created_at, run), key.clone());
    Ok(())
}

/// The run that an idempotency key made, for a repeat whose request has this fingerprint.
pub(crate) fn first_run(stored: &Idempotency, request: &[u8]) -> Result<RunId> {
    let run = RunId::try_from(stored.run.as_slice()).map_err(damaged)?;
    if stored.request == request {
        Ok(run)
    } else {
        Err(Error::Conflict(format!("this idempotency key started run {run} with a different request")))
    }
}
