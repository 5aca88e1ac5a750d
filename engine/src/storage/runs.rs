//! The indexes of runs: by state, by workflow and by logical time.

use porpoise_schema::record::{self, Action, Run};
use porpoise_schema::{RunId, RunState, keys};
use porpoise_store::{Direction, Pair, Transaction, counter};

use crate::error::{Result, damaged};
use crate::time::Now;

/// How many of an instant's runs are looked at: the newest.
const RUNS_SEEN: usize = 100;

/// Part of every commit that changes a run's state.
pub(crate) fn index(tx: &Transaction, id: RunId, run: &Run, was: Option<RunState>) {
    for workflow in [None, Some(run.workflow.as_str())] {
        if let Some(was) = was {
            tx.clear(keys::run_index(workflow, was, id));
        }
        tx.set(keys::run_index(workflow, run.state(), id), Vec::new());
    }
    index_by_time(tx, id, run);
}

pub(crate) fn index_by_time(tx: &Transaction, id: RunId, run: &record::Run) {
    if run.is_dated() {
        tx.set(keys::dated(&run.workflow, run.time, id), vec![run.state as u8]);
    }
}

pub(crate) async fn states_at(tx: &Transaction, workflow: &str, time: i64) -> Result<Vec<RunState>> {
    let entries = tx.range(keys::dated_at(workflow, time), RUNS_SEEN, Direction::Backward).await?;
    entries.iter().map(|(_, it)| RunState::try_from(counter(Some(it)) as i32).map_err(damaged)).collect()
}

/// The state under which a run is listed.
pub(crate) async fn indexed_state(tx: &Transaction, id: RunId) -> Result<Option<RunState>> {
    let keys = Vec::from_iter(RunState::ALL.iter().map(|&state| keys::run_index(None, state, id)));
    let entries = tx.snapshot_get_many(&keys).await?;
    Ok(RunState::ALL.iter().zip(entries).find_map(|(&state, entry)| entry.map(|_| state)))
}

pub(crate) fn ids_in(entries: &[Pair]) -> Result<Vec<RunId>> {
    let ids = entries.iter().map(|(key, _)| keys::parse_run_index(key));
    ids.collect::<Option<_>>().ok_or_else(|| damaged("a key in the index of runs"))
}

pub(crate) fn action(action: &str, by: &str, now: Now) -> Action {
    Action { at: now.wall, by: by.into(), action: action.into(), task: None, detail: None }
}
