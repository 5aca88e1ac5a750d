//! Finding a run by the end of its id, which is what the pages show.
//!
//! It searches the index by state. One by ends would cost every start a write in a random place.

use futures::future::try_join_all;
use porpoise_schema::{Project, RunId, RunState, keys};
use porpoise_store::Direction;

use crate::error::{Error, Result};
use crate::storage::{Db, advance, runs::ids_in};

/// How many of the newest runs in each state are searched.
const SEARCHED: usize = 100_000;
const IDS_A_PAGE: usize = 2000;
/// How many of the runs that match a refusal names.
const NAMED: usize = 5;

pub(super) async fn find(db: &Db, projects: &[Project], given: &str) -> Result<RunId> {
    let matches = RunId::ending_in(given).ok_or_else(|| {
        Error::NotFound(format!("there is no run {given:?}: give an id, or its last 8 characters or more"))
    })?;
    let of = |project| RunState::ALL.iter().map(move |&state| keys::runs_in(project, state, None));
    let mut unread = Vec::from_iter(projects.iter().flat_map(of));
    let mut found = Vec::new();
    for _ in 0..SEARCHED / IDS_A_PAGE {
        // All states are read together, so that a recent run cannot slip from one to another unseen.
        let ranges = &unread;
        let read = db.transact(|tx| async move {
            try_join_all(
                ranges.iter().map(|range| tx.snapshot_range(range.clone(), IDS_A_PAGE, Direction::Backward)),
            )
            .await
        });
        let pages = read.await?;
        for (range, page) in unread.iter_mut().zip(&pages) {
            found.extend(ids_in(page)?.into_iter().filter(|&id| matches(id)));
            advance(range, page, IDS_A_PAGE, Direction::Backward);
        }
        unread.retain(|range| !range.is_empty());
        if unread.is_empty() {
            break;
        }
    }
    found.sort_unstable();
    found.dedup();
    match found[..] {
        [id] => Ok(id),
        [] if unread.is_empty() => Err(Error::NotFound(format!("there is no run {given:?}"))),
        [] => Err(Error::NotFound(format!(
            "there is no run {given:?} among the newest {SEARCHED} in each state: give the whole id"
        ))),
        _ => {
            let some = Vec::from_iter(found.iter().rev().take(NAMED).map(RunId::to_string)).join(", ");
            let count = found.len();
            Err(Error::Invalid(format!(
                "{given:?} is ambiguous: it ends the ids of {count} runs, such as {some}"
            )))
        }
    }
}
