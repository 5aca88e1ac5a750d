//! The indexes of runs: by project, by workflow and by logical time.

use porpoise_schema::record::{self, Action, Run};
use porpoise_schema::{Project, RunId, RunState, keys};
use porpoise_store::{Direction, KeyRange, Pair, Transaction, counter, key_after};

use super::{db::Db, paging::PAGE};
use crate::error::{Error, Result, damaged};
use crate::time::Now;

/// How many of an instant's runs are looked at: the newest.
const RUNS_SEEN: usize = 100;

/// Part of every commit that changes a run's state.
pub(crate) fn index(tx: &Transaction, id: RunId, run: &Run, was: Option<RunState>) {
    was.iter().flat_map(|&was| keys::run_indexes(&run.workflow, was, id)).for_each(|key| tx.clear(key));
    keys::run_indexes(&run.workflow, run.state(), id).into_iter().for_each(|key| tx.set(key, Vec::new()));
    index_by_time(tx, id, run);
}

pub(crate) fn index_by_time(tx: &Transaction, id: RunId, run: &record::Run) {
    if run.is_dated() && !run.is_trial() {
        tx.set(keys::dated(&run.workflow, run.time, id), vec![run.state as u8]);
    }
}

pub(crate) async fn states_at(tx: &Transaction, workflow: &str, time: i64) -> Result<Vec<RunState>> {
    let entries = tx.range(keys::dated_at(workflow, time), RUNS_SEEN, Direction::Backward).await?;
    entries.iter().map(|(_, it)| RunState::try_from(counter(Some(it)) as i32).map_err(damaged)).collect()
}

/// The state under which a run is listed.
pub(crate) async fn indexed_state(
    tx: &Transaction,
    project: &Project,
    id: RunId,
) -> Result<Option<RunState>> {
    let keys = Vec::from_iter(RunState::ALL.iter().map(|&state| keys::run_index_in(project, state, id)));
    let entries = tx.snapshot_get_many(&keys).await?;
    Ok(RunState::ALL.iter().zip(entries).find_map(|(&state, entry)| entry.map(|_| state)))
}

/// The oldest run of each project in each state. It costs a read for each, however many runs there are.
pub(crate) async fn oldest(db: &Db) -> Result<Vec<(Project, RunState, RunId)>> {
    let (mut unread, mut all) = (keys::all_run_indexes(), Vec::new());
    while !unread.is_empty() {
        let from = &unread;
        let read = db.transact(|tx| async move {
            let (mut unread, mut found) = (from.clone(), Vec::new());
            while found.len() < PAGE && !unread.is_empty() {
                let Some((key, _)) = tx.snapshot_range(unread.clone(), 1, Direction::Forward).await?.pop()
                else {
                    return Ok::<_, Error>((KeyRange::default(), found));
                };
                let (project, state, id) = keys::parse_run_index_in(&key).ok_or_else(damaged_index)?;
                unread.start = keys::runs_in(&project, state, None).end.max(key_after(&key));
                found.push((project, state, id));
            }
            Ok((unread, found))
        });
        let (rest, found) = read.await?;
        unread = rest;
        all.extend(found);
    }
    Ok(all)
}

/// Where a run is listed whose record does not say.
pub(crate) async fn locate(db: &Db, id: RunId) -> Result<Option<(Project, RunState)>> {
    for indexes in oldest(db).await?.chunks(PAGE) {
        let keys =
            Vec::from_iter(indexes.iter().map(|(project, state, _)| keys::run_index_in(project, *state, id)));
        if let Some(at) = db.get_many(&keys).await?.iter().position(Option::is_some) {
            return Ok(Some((indexes[at].0.clone(), indexes[at].1)));
        }
    }
    Ok(None)
}

fn damaged_index() -> Error {
    damaged("a key in the index of runs")
}

pub(crate) fn ids_in(entries: &[Pair]) -> Result<Vec<RunId>> {
    let ids = entries.iter().map(|(key, _)| keys::parse_run_index(key));
    ids.collect::<Option<_>>().ok_or_else(damaged_index)
}

pub(crate) fn action(action: &str, by: &str, now: Now) -> Action {
    Action { at: now.wall, by: by.into(), action: action.into(), task: None, detail: None }
}
