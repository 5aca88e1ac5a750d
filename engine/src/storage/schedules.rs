//! A schedule's record and its timer.

use porpoise_schema::{keys, record, workflow::Schedule};
use porpoise_store::Transaction;
use prost::Message;

use super::decode::decode_optional;
use crate::error::{Error, Result};
use crate::{rules, time::Now};

/// Writes a record, and moves its timer to `at`.
pub(crate) fn write(tx: &Transaction, mut record: record::Schedule, at: Option<i64>) {
    if let Some(old) = std::mem::replace(&mut record.alarm, at) {
        tx.clear(keys::schedule_timer(old, &record.workflow));
    }
    if let Some(at) = at {
        tx.set(keys::schedule_timer(at, &record.workflow), Vec::new());
    }
    tx.set(keys::schedule(&record.workflow), record.encode_to_vec());
}

pub(crate) fn retime(tx: &Transaction, mut record: record::Schedule, schedule: Option<&Schedule>, now: Now) {
    rules::schedule::retime(&mut record, schedule, now.wall);
    let next = record.next;
    write(tx, record::Schedule { error: None, ..record }, next);
    tx.add(keys::schedule_signal(), 1);
}

/// Part of the commit that makes a new version the latest. A record that cannot be read starts afresh.
pub(crate) async fn apply(
    tx: &Transaction,
    workflow: &str,
    schedule: Option<&Schedule>,
    now: Now,
) -> Result<()> {
    let stored =
        decode_optional::<record::Schedule>(tx.get(&keys::schedule(workflow)).await?).unwrap_or_default();
    if stored.is_some() || schedule.is_some() {
        let mut record = record::Schedule { workflow: workflow.into(), ..stored.unwrap_or_default() };
        let enabled = schedule.is_some_and(|schedule| schedule.enabled);
        if enabled != record.enabled_in_file || schedule.is_none() {
            (record.enabled, record.enabled_in_file, record.switched_by) = (enabled, enabled, None);
        }
        retime(tx, record, schedule, now);
    }
    Ok(())
}

/// Part of the commit that deletes a workflow.
pub(crate) async fn delete(tx: &Transaction, workflow: &str) -> Result<()> {
    if let Ok(Some(record)) = decode_optional(tx.get(&keys::schedule(workflow)).await?) {
        write(tx, record, None);
    }
    tx.clear(keys::schedule(workflow));
    Ok(())
}

pub(crate) fn no_schedule(workflow: &str) -> Error {
    Error::NotFound(format!("workflow {workflow:?} has no schedule"))
}
