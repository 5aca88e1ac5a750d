//! Bringing a store from an older format to today's.
//!
//! To change the format, raise [`FORMAT_VERSION`], add a step to [`ranges`] and [`change`], and save
//! a store of the new format beside the others in this crate's `tests/saved`.

use porpoise_schema::{
    RunId,
    keys::{self, FORMAT_VERSION, Key},
    record::{Format, Run, Task},
    workflow::Body,
};
use porpoise_store::{KeyRange, Pair, Transaction, key_after};
use prost::Message;

use crate::{
    error::{Error, Result, damaged},
    plans::Plans,
    storage::{self, Db, decode, decode_optional, is_spent, take_page},
};

/// The keys that the step to a format visits, in order.
fn ranges(to: u32) -> Vec<KeyRange> {
    match to {
        2 => vec![keys::all_versions(), keys::all_blobs(), keys::all_run_indexes(), keys::all_idempotency()],
        3 => vec![keys::all_run_indexes()],
        4 => vec![keys::all_runs(), keys::all_ready()],
        _ => Vec::new(),
    }
}

/// Does the step to a format for one key. The migration's position moves in the same commit, so it is done once.
async fn change(plans: &Plans, tx: &Transaction, to: u32, pair: &Pair) -> Result<()> {
    match to {
        2 => index_for_retention(plans, tx, pair).await,
        3 => indexed_run(tx, &pair.0).await.map(|(id, run)| storage::runs::index_by_time(tx, id, &run)),
        4 => index_for_monitoring(plans, tx, pair).await,
        _ => Ok(()),
    }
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

pub(crate) fn check(found: u32) -> Result<()> {
    if (1..=FORMAT_VERSION).contains(&found) { Ok(()) } else { Err(Error::Format { found }) }
}

/// Migrates the data whose [`Format`] is at `key`, or marks it as today's if it has none. A
/// migration that is cut short goes on from where it was, and several gateways can share one.
pub(crate) async fn migrate(db: &Db, plans: &Plans, key: &Key) -> Result<()> {
    // A store on a full disk must still start, so that retention can free it.
    let store = db.using_reserve();
    while !store.transact(|tx| async move { migrate_page(plans, &tx, key).await }).await? {}
    Ok(())
}

/// Whether there is no more to do.
async fn migrate_page(plans: &Plans, tx: &Transaction, key: &Key) -> Result<bool> {
    let write = |version, migrating_at| tx.set(key.clone(), Format { version, migrating_at }.encode_to_vec());
    let Some(Format { version, migrating_at }) = decode_optional(tx.get(key).await?)? else {
        write(FORMAT_VERSION, None);
        return Ok(true);
    };
    check(version)?;
    let Some(at) = migrating_at else {
        if version < FORMAT_VERSION {
            // From here on, a build that knows only the older format refuses the store.
            write(version + 1, Some(Key::new()));
        }
        return Ok(version == FORMAT_VERSION);
    };
    let Some(range) = ranges(version).into_iter().find(|range| at < range.end) else {
        write(version, None);
        return Ok(false);
    };
    let mut unread = range.start.max(at)..range.end;
    let pairs = take_page(tx, &mut unread).await?;
    let mut next = unread.start;
    for pair in &pairs {
        match change(plans, tx, version, pair).await {
            // One damaged record must not make the whole store unusable.
            Err(error @ (Error::Damaged(_) | Error::NotFound(_))) => {
                tracing::warn!(%error, "a record is left as it was by a migration");
            }
            result => result?,
        }
        if is_spent(tx) {
            next = key_after(&pair.0);
            break;
        }
    }
    write(version, Some(next));
    Ok(false)
}
