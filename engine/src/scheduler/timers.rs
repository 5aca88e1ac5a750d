//! Firing timers: delays, run timeouts, and the pages of work too large for one transaction.

use std::time::Duration;

use porpoise_schema::keys;

use super::transaction::{Listed, SchedulerTx};
use crate::error::{Result, damaged};
use crate::storage::{self, jobs::Decoded, take_page};
use crate::time::between;

/// Lists a page of the jobs that are due, and returns how long it is until the first timer.
pub(super) async fn fire(stx: &mut SchedulerTx<'_>) -> Result<Option<Duration>> {
    let mut first = None;
    for (key, value) in take_page(stx.tx, &mut keys::timers()).await? {
        let (due, run) = keys::parse_timer(&key).ok_or_else(|| damaged("a timer's key"))?;
        first.get_or_insert(between(stx.now.steady, due));
        if due > stx.now.steady {
            break;
        }
        stx.tx.conflict_on(key.clone());
        stx.tx.clear(key);
        match storage::jobs::decode(&value) {
            Decoded::Run { job, was_quarantined } => stx.jobs.push(Listed { run, job, was_quarantined }),
            Decoded::Global(job) => stx.push_global(job),
        }
    }
    Ok(first)
}
