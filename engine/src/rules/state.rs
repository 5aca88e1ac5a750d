//! What a workflow's state becomes.

use porpoise_schema::record::{Run, State};
use porpoise_schema::units::format_size;
use porpoise_schema::workflow::MAX_STATE_BYTES;
use serde_json::{Map, Value};

/// Whether a run may save it at all.
pub(crate) fn is_saved_by(run: &Run) -> bool {
    run.backfill.is_none() && !run.is_trial()
}

/// Whether nothing newer than this run has written it.
pub(crate) fn yields_to(stored: &State, run: &Run) -> bool {
    stored.edition == run.edition && stored.time.is_none_or(|time| time <= run.time)
}

/// A null keeps what was there, as a query for the newest of no rows should. Keys that are no longer saved go.
pub(crate) fn after_run(earlier: &Map<String, Value>, saved: Map<String, Value>) -> Map<String, Value> {
    let kept = |(key, value): (String, Value)| match value {
        Value::Null => earlier.get(&key).map(|value| (key, value.clone())),
        value => Some((key, value)),
    };
    saved.into_iter().filter_map(kept).collect()
}

pub(crate) fn encode(values: &Map<String, Value>) -> Result<Vec<u8>, String> {
    let json = serde_json::to_vec(values).expect("an object is JSON");
    let over = || format!("a workflow's state is limited to {} as JSON", format_size(MAX_STATE_BYTES as u64));
    if json.len() > MAX_STATE_BYTES { Err(over()) } else { Ok(json) }
}
