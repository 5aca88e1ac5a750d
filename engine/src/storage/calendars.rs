//! Reading calendars.

use porpoise_schema::{Project, calendar::Calendar, keys, record, workflow::Schedule};
use porpoise_store::Transaction;

use super::decode::decode;
use crate::error::{Result, damaged};

pub(crate) fn parse(record: &record::Calendar) -> Result<Calendar> {
    serde_json::from_slice(&record.json).map_err(damaged)
}

/// One that is not there, or is damaged, is [missing](Calendar::missing).
pub(crate) async fn read(tx: &Transaction, project: &Project, name: &str) -> Result<Calendar> {
    let stored = tx.snapshot_get(&keys::calendar(&project.qualify(name))).await?;
    Ok(stored
        .and_then(|stored| parse(&decode(&stored).ok()?).ok())
        .unwrap_or_else(|| Calendar::missing(name)))
}

/// The one that a schedule names, if it names any.
pub(crate) async fn of(
    tx: &Transaction,
    project: &Project,
    schedule: Option<&Schedule>,
) -> Result<Option<Calendar>> {
    match schedule.and_then(|schedule| schedule.calendar.as_ref()) {
        Some(name) => read(tx, project, name).await.map(Some),
        None => Ok(None),
    }
}
