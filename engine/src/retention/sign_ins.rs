//! Deleting sign-ins that have expired.

use porpoise_schema::keys;
use porpoise_store::Transaction;

use crate::error::Result;
use crate::storage::{Db, PAGE, decode, sign_ins, take_page};

pub(super) async fn expire(db: &Db, now: i64) -> Result<()> {
    while db.transact(|tx| async move { expire_page(&tx, now).await }).await? == PAGE {}
    Ok(())
}

async fn expire_page(tx: &Transaction, now: i64) -> Result<usize> {
    let due = take_page(tx, &mut keys::sign_ins_until(now)).await?;
    for (_, entry) in &due {
        sign_ins::clear(tx, &decode(entry)?);
    }
    Ok(due.len())
}
