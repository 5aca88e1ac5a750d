//! Deleting backfills some time after their end. Their runs are kept as any others are.

use std::time::Duration;

use porpoise_schema::{RunId, keys, record::Backfill};
use prost::Message;

use crate::{error::Result, storage::Db, time::before};

pub const BACKFILL_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) async fn expire(db: &Db, now: i64) -> Result<()> {
    let cutoff = before(now, BACKFILL_LIFE);
    let mut old =
        keys::backfills().start..keys::backfill(RunId::first_at((cutoff / 1000).try_into().unwrap_or(0)));
    while let Some(page) = db.next_page(&mut old).await? {
        let is_due = |stored: &[u8]| {
            Backfill::decode(stored).is_ok_and(|it| it.ended_at.is_some_and(|at| at <= cutoff))
        };
        let due =
            page.iter().filter(|(_, stored)| is_due(stored)).filter_map(|(key, _)| keys::parse_backfill(key));
        let due = Vec::from_iter(due);
        // One that has ended never changes.
        db.write(|tx| {
            for &id in &due {
                tx.clear(keys::backfill(id));
                tx.clear_range(keys::backfill_parts(id));
            }
        })
        .await?;
    }
    Ok(())
}
