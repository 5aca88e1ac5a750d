//! What each format changes in the records of the one before.

use porpoise_schema::keys::{self, Key};
use porpoise_schema::record::{Backfill, Run, Task};
use porpoise_schema::{RunId, TaskState, workflow::Body};
use porpoise_store::{KeyRange, Pair, Transaction};

use crate::error::{Error, Result, damaged};
use crate::storage::{self, decode, decode_optional, parse_object};
use crate::{plans::Plans, rules};

/// The keys that the step to a format visits, in order.
pub(super) fn ranges(to: u32) -> Vec<KeyRange> {
    match to {
        2 => vec![keys::all_versions(), keys::all_blobs(), keys::all_run_indexes(), keys::all_idempotency()],
        3 => vec![keys::all_run_indexes()],
        4 => vec![keys::all_runs(), keys::all_ready()],
        5 => vec![keys::all_runs(), keys::backfills()],
        _ => Vec::new(),
    }
}

/// Does the step to a format for one key. The migration's position moves in the same commit, so it is done once.
pub(super) async fn change(plans: &Plans, tx: &Transaction, to: u32, pair: &Pair) -> Result<()> {
    match to {
        2 => index_for_retention(plans, tx, pair).await,
        3 => indexed_run(tx, &pair.0).await.map(|(id, run)| storage::runs::index_by_time(tx, id, &run)),
        4 => index_for_monitoring(plans, tx, pair).await,
        5 if keys::backfills().contains(&pair.0) => index_backfill(tx, pair),
        5 => index_for_search(plans, tx, pair).await,
        _ => Ok(()),
    }
}

/// No earlier format has projects, so the record need not be readable.
fn index_backfill(tx: &Transaction, (key, _): &Pair) -> Result<()> {
    let id = keys::parse_backfill(key).ok_or_else(|| damaged("a backfill's key"))?;
    storage::backfills::index(tx, id, &Backfill::default());
    Ok(())
}

/// A run's terms, and the list of its failures.
async fn index_for_search(plans: &Plans, tx: &Transaction, (key, value): &Pair) -> Result<()> {
    if let Some((id, task)) = keys::parse_run_and_task(key) {
        if decode::<Task>(value)?.state() == TaskState::Failed {
            tx.set(keys::failure(id, task), Vec::new());
        }
    } else if let Some(id) = keys::parse_run_of(key).filter(|&id| keys::run(id) == *key) {
        let run: Run = decode(value)?;
        let (plan, mut params) = (plans.get(&run.definition).await?, Vec::new());
        if plan.workflow.has_params() {
            params = tx.get(&keys::params(id)).await?.unwrap_or_default();
        }
        storage::search::index(tx, id, &rules::search::terms(&run, &plan.workflow, &parse_object(&params)?));
    }
    Ok(())
}

async fn index_for_monitoring(plans: &Plans, tx: &Transaction, (key, value): &Pair) -> Result<()> {
    if keys::all_ready().contains(key) {
        let ready = keys::Ready::parse(key).ok_or_else(|| damaged("a key in the queue"))?;
        tx.add(keys::queue_depth(&ready.queue.group), 1);
    } else if let Some((id, task)) = keys::parse_run_and_task(key)
        && decode::<Task>(value)?.is_awaiting()
    {
        let run: Run =
            decode_optional(tx.snapshot_get(&keys::run(id)).await?)?.ok_or_else(|| Error::no_run(id))?;
        if matches!(plans.get(&run.definition).await?.task(task).body, Body::Approval(_)) {
            tx.set(keys::approval(id, task), Vec::new());
        }
    }
    Ok(())
}

async fn indexed_run(tx: &Transaction, entry: &Key) -> Result<(RunId, Run)> {
    let id = keys::parse_run_index(entry).ok_or_else(|| damaged("a key in the index of runs"))?;
    Ok((id, decode_optional(tx.snapshot_get(&keys::run(id)).await?)?.ok_or_else(|| Error::no_run(id))?))
}

async fn index_for_retention(plans: &Plans, tx: &Transaction, (key, value): &Pair) -> Result<()> {
    let unreadable = || damaged("a key of format 1");
    if keys::all_versions().contains(key) {
        let version = decode(value)?;
        storage::versions::name_blobs(tx, &version, &plans.blobs_of(&version).await?);
        storage::versions::mark_collectable(tx, &version.name, version.number);
    } else if keys::all_blobs().contains(key) {
        storage::blobs::mark_collectable(tx, keys::parse_blob(key).ok_or_else(unreadable)?, 0);
    } else if keys::all_run_indexes().contains(key) {
        let (_, run) = indexed_run(tx, key).await?;
        tx.add(keys::version_runs(&run.workflow, run.version), 1);
        if run.state().has_ended() {
            tx.add(keys::ended_runs(&run.workflow), 1);
        }
    } else {
        storage::idempotency::write(tx, key, &decode(value)?)?;
    }
    Ok(())
}
