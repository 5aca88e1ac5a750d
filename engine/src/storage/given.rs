//! The facts of a run that are stored apart from its record.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use porpoise_schema::calendar::{Calendar, no_calendar};
use porpoise_schema::record::{CHUNK_BYTES, Run};
use porpoise_schema::{RunId, expr::Given, keys};
use porpoise_store::{Direction, KeyRange, Transaction};

use super::calendars;
use crate::error::{Error, Result, damaged};
use crate::plan::Plan;

pub(crate) fn chunks(id: RunId) -> KeyRange {
    keys::given(id, 0)..keys::given(id, u32::MAX)
}

/// Nothing, if there are none.
pub(crate) fn encode(given: &Given) -> Vec<u8> {
    if *given == Given::default() {
        Vec::new()
    } else {
        serde_json::to_vec(given).expect("its keys are texts")
    }
}

pub(crate) fn write(tx: &Transaction, id: RunId, json: &[u8]) {
    json.chunks(CHUNK_BYTES).zip(0..).for_each(|(chunk, index)| tx.set(keys::given(id, index), chunk.into()));
}

pub(crate) async fn read(tx: &Transaction, id: RunId, run: &Run) -> Result<Given> {
    if !run.has_given {
        return Ok(Given::default());
    }
    let stored = tx.snapshot_range(chunks(id), usize::MAX, Direction::Forward).await?;
    serde_json::from_slice(&Vec::from_iter(stored.into_iter().flat_map(|(_, chunk)| chunk))).map_err(damaged)
}

/// Those that the expressions of `plan` name. A run cannot start without them.
pub(crate) async fn calendars(tx: &Transaction, plan: &Plan) -> Result<BTreeMap<String, Calendar>> {
    let each = plan.workflow.calendars.iter().map(|name| async move {
        let calendar = calendars::read(tx, &plan.project, name).await?;
        calendar.years().map(|_| (name.clone(), calendar)).ok_or_else(|| Error::Invalid(no_calendar(name)))
    });
    Ok(try_join_all(Vec::from_iter(each)).await?.into_iter().collect())
}
