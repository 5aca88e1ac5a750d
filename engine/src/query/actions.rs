//! The record of what people have done to a run.

use porpoise_schema::record::{Action, Run};
use porpoise_schema::{RunId, api, keys};
use porpoise_store::Direction;

use crate::error::{Error, Result};
use crate::storage::{Db, decode, page_of};
use crate::{plans::Plans, time::timestamp};

pub(super) async fn page(
    db: &Db,
    plans: &Plans,
    id: RunId,
    first: i64,
    limit: usize,
) -> Result<api::Page<api::Action>> {
    let run = db.get(&keys::run(id)).await?.ok_or_else(|| Error::no_run(id))?;
    let mut actions = skips(plans, &decode(&run).unwrap_or_default()).await?;
    actions.retain(|skip| skip.at >= first);
    for (_, stored) in db.range(&keys::actions_from(id, first), limit + 1, Direction::Forward).await? {
        actions.push(decode(&stored)?);
    }
    actions.sort_by_key(|action| action.at);
    let describe =
        |Action { at, by, action, task, detail }| api::Action { at: timestamp(at), by, action, task, detail };
    let items = actions.into_iter().map(describe).collect();
    Ok(page_of(items, limit, |last: &api::Action| (last.at.as_microsecond() + 1).to_string()))
}

/// A run's own record says who started it with which tasks skipped. Actions are paged by their times, so
/// these are a microsecond apart.
async fn skips(plans: &Plans, run: &Run) -> Result<Vec<Action>> {
    if run.skip.is_empty() {
        return Ok(Vec::new());
    }
    let plan = match plans.get(&run.definition).await {
        Err(Error::Damaged(_) | Error::NotFound(_)) if run.abandoned => return Ok(Vec::new()),
        plan => plan?,
    };
    let mut tasks = run.skip.clone();
    tasks.dedup();
    let skip = |(task, at)| Action {
        at,
        by: run.started_by.clone(),
        action: "skip".into(),
        task: Some(plan.name(task).into()),
        detail: None,
    };
    Ok(tasks.into_iter().zip(run.created_at..).map(skip).collect())
}
