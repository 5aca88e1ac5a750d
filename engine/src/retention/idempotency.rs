//! Deleting idempotency records, and the tombstones of their runs, once their life is over.

use porpoise_schema::{keys, record::Idempotency};
use porpoise_store::Transaction;

use crate::error::{Result, damaged};
use crate::storage::{Db, PAGE, decode_optional, idempotency::IDEMPOTENCY_LIFE, take_page};
use crate::time::before;

pub(super) async fn expire(db: &Db, now: i64) -> Result<()> {
    let cutoff = before(now, IDEMPOTENCY_LIFE);
    while db.transact(|tx| async move { expire_page(&tx, cutoff).await }).await? == PAGE {}
    Ok(())
}

async fn expire_page(tx: &Transaction, cutoff: i64) -> Result<usize> {
    let due = take_page(tx, &mut keys::idempotency_until(cutoff)).await?;
    let records = tx.snapshot_get_many(&due.iter().map(|(_, key)| key).collect::<Vec<_>>()).await?;
    for ((entry, key), record) in due.iter().zip(records) {
        let run = keys::parse_idempotency_by_age(entry).ok_or_else(|| damaged("an idempotency entry"))?;
        // The key may have been used again since its seven days ended.
        if decode_optional::<Idempotency>(record).ok().flatten().is_none_or(|record| record.run == run.0) {
            tx.conflict_on(key.clone());
            tx.clear(key.clone());
        }
        tx.clear(entry.clone());
        tx.clear(keys::tombstone(run));
    }
    Ok(due.len())
}
