//! What a backfill stores besides its record.

use futures::future::try_join_all;
use porpoise_schema::{Project, RunId, RunState, keys, record::Backfill};
use porpoise_store::{Pair, Transaction, counter};

use crate::{error::Result, rules::backfill::Counts};

pub(crate) const INSTANTS_A_PAGE: u32 = 128;

pub(crate) async fn read_counts(tx: &Transaction, id: RunId) -> Result<Counts> {
    let states = [RunState::Succeeded, RunState::Failed, RunState::Cancelled, RunState::Skipped];
    let keys = states.map(|state| keys::backfill_count(id, state));
    let stored = try_join_all(keys.iter().map(|key| tx.get(key))).await?;
    let count = |at: usize| counter(stored[at].as_deref()) as u32;
    Ok(Counts { succeeded: count(0), failed: count(1), cancelled: count(2) + count(3) })
}

/// Its entry in its project's index.
pub(crate) fn index_entry(id: RunId, backfill: &Backfill) -> Pair {
    (keys::backfill_in(&Project::of(&backfill.workflow), id), id.0.into())
}

pub(crate) fn index(tx: &Transaction, id: RunId, backfill: &Backfill) {
    let (key, value) = index_entry(id, backfill);
    tx.set(key, value);
}
