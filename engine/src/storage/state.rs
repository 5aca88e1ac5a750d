//! The state that a workflow keeps between runs.

use porpoise_schema::record::{Run, State};
use porpoise_schema::{RunId, keys};
use porpoise_store::Transaction;
use prost::Message;

use super::decode::{decode_optional, parse_object};
use crate::error::Result;
use crate::{rules, time::Now};

pub(crate) async fn read(tx: &Transaction, workflow: &str) -> Result<State> {
    Ok(decode_optional(tx.get(&keys::state(workflow)).await?)?.unwrap_or_default())
}

/// Part of the commit that ends a run which has succeeded.
pub(crate) async fn save(tx: &Transaction, id: RunId, run: &Run, now: Now) -> Result<()> {
    let (next, workflow) = (keys::next_state(id), keys::workflow(&run.workflow));
    let (saved, latest) = tokio::try_join!(tx.snapshot_get(&next), tx.get(&workflow))?;
    let stored = read(tx, &run.workflow).await?;
    tx.clear(next);
    // A workflow that has been deleted keeps nothing.
    if let Some(saved) = saved.filter(|_| latest.is_some() && rules::state::yields_to(&stored, run)) {
        let values = rules::state::after_run(&parse_object(&stored.json)?, parse_object(&saved)?);
        // Its size was checked beside the state that the run began with.
        let json = serde_json::to_vec(&values).expect("an object is JSON");
        let (time, run_id) = (Some(run.time), Some(id.0.into()));
        let state = State { json, time, updated_at: now.wall, run: run_id, updated_by: None, ..stored };
        tx.set(keys::state(&run.workflow), state.encode_to_vec());
    }
    Ok(())
}
