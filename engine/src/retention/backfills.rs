//! Deleting backfills some time after their end. Their runs are kept as any others are.

use std::time::Duration;

use porpoise_schema::{RunId, keys, record::Backfill};
use prost::Message;

use crate::storage::{Db, backfills::index_entry};
use crate::{error::Result, time::before};

pub const BACKFILL_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) async fn expire(db: &Db, now: i64) -> Result<()> {
    let cutoff = before(now, BACKFILL_LIFE);
    let mut old =
        keys::backfills().start..keys::backfill(RunId::first_at((cutoff / 1000).try_into().unwrap_or(0)));
    while let Some(page) = db.next_page(&mut old).await? {
        let read =
            page.iter().filter_map(|(key, it)| keys::parse_backfill(key).zip(Backfill::decode(&**it).ok()));
        let due = Vec::from_iter(read.filter(|(_, it)| it.ended_at.is_some_and(|at| at <= cutoff)));
        // One that has ended never changes.
        db.write(|tx| {
            for &(id, ref backfill) in &due {
                tx.clear(index_entry(id, backfill).0);
                tx.clear(keys::backfill(id));
                tx.clear_range(keys::backfill_parts(id));
            }
        })
        .await?;
    }
    Ok(())
}
