//! Deleting the audit log's oldest entries.

use std::time::Duration;

use porpoise_schema::keys::{self, AuditId};
use porpoise_store::Transaction;

use crate::error::{Result, damaged};
use crate::storage::{Db, PAGE, take_page};

/// How long entries are kept unless a gateway is told otherwise: a yearly review finds all of its year.
pub const DEFAULT_AUDIT_LIFE: Duration = Duration::from_secs(400 * 86_400);

pub(super) async fn expire(db: &Db, cutoff: i64) -> Result<()> {
    while db.transact(|tx| async move { expire_page(&tx, cutoff).await }).await? == PAGE {}
    Ok(())
}

async fn expire_page(tx: &Transaction, cutoff: i64) -> Result<usize> {
    let end = keys::audit_index(AuditId { at: cutoff, hash: 0 });
    let due = take_page(tx, &mut (keys::audit_indexes().start..end)).await?;
    for (key, project) in &due {
        let id = keys::parse_audit_index(key).ok_or_else(|| damaged("a key of the audit log"))?;
        tx.clear(keys::audit_batch(&String::from_utf8_lossy(project), id));
        tx.clear(key.clone());
    }
    Ok(due.len())
}
