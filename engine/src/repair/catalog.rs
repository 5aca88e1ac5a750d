//! Repairing blobs, versions, workflows and their schedules, tokens and idempotency keys.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use porpoise_schema::record::{Blob, Idempotency, Schedule, Token, Version};
use porpoise_schema::{Actor, Digest, Project, RunId, keys};
use porpoise_store::{Write, counter, key_after};

use super::state::{BY, Repair};
use crate::error::{Error, Result, damaged};
use crate::storage::{self, decode, decode_optional};

/// By workflow, the highest number that any record gives a version, and whether a version of it is known to be lost.
pub(super) type Versions = BTreeMap<String, (u32, bool)>;

pub(super) fn note_version(versions: &mut Versions, name: &str, number: u32, is_lost: bool) {
    let (highest, any_lost) = versions.entry(name.into()).or_default();
    (*highest, *any_lost) = (number.max(*highest), is_lost || *any_lost);
}

/// Deletes those that lack a chunk. All others are looked at again by retention, which keeps those in use.
pub(super) async fn repair_blobs(repair: &mut Repair<'_>) -> Result<()> {
    let mut unread = keys::all_blobs();
    while let Some((key, _)) = repair.db.first(&unread).await? {
        let digest = keys::parse_blob(&key).ok_or_else(|| damaged("a blob's key"))?;
        unread.start = keys::whole_blob(digest).end;
        if repair.is_lost(&keys::whole_blob(digest)) && !is_whole(repair, digest).await? {
            repair.clear([keys::whole_blob(digest)]).await?;
        }
        repair.put(keys::collectable_blob(digest), Write::Set(repair.now.wall.to_le_bytes().into())).await?;
    }
    repair.flush().await
}

async fn is_whole(repair: &Repair<'_>, digest: Digest) -> Result<bool> {
    let blob = match decode_optional::<Blob>(repair.db.get(&keys::blob(digest)).await?)? {
        Some(blob) if blob.object.is_none() => blob,
        other => return Ok(other.is_some()),
    };
    match repair.engine.blobs.parts(digest, blob).try_for_each(async |_| Ok(())).await {
        Err(Error::Damaged(_)) => Ok(false),
        read => read.map(|()| true),
    }
}

/// `None` if any of them is gone.
async fn whole_blobs_of(repair: &Repair<'_>, version: &Version) -> Result<Option<BTreeSet<Digest>>> {
    let digests = match repair.engine.scheduler.plans.blobs_of(version).await {
        Err(Error::NotFound(_) | Error::Damaged(_)) => return Ok(None),
        digests => digests?,
    };
    for &digest in &digests {
        if !repair.has(&keys::blob(digest)).await? {
            return Ok(None);
        }
    }
    Ok(Some(digests))
}

pub(super) async fn repair_versions(repair: &mut Repair<'_>) -> Result<Versions> {
    let mut versions = Versions::new();
    // The latest version is stored twice, so this brings it back if its other copy is lost.
    for mut unread in [keys::workflows(), keys::all_versions()] {
        while let Some(page) = repair.page(&mut unread).await? {
            for (key, stored) in page {
                let version: Version = decode(&stored)?;
                let (Version { name, number, .. }, digests) =
                    (&version, whole_blobs_of(repair, &version).await?);
                note_version(&mut versions, name, *number, digests.is_none());
                let Some(digests) = digests else {
                    repair.losses.workflows.extend((key == keys::workflow(name)).then(|| name.clone()));
                    repair.put(key, Write::Clear).await?;
                    continue;
                };
                repair.set(keys::version(name, *number), &version).await?;
                repair.set(keys::collectable_version(name, *number), &()).await?;
                for digest in digests {
                    repair.set(keys::blob_use(digest, name, *number), &()).await?;
                    repair.set(keys::blob_owner(digest, &Project::of(name)), &()).await?;
                }
            }
        }
    }
    repair.flush().await.map(|()| versions)
}

pub(super) async fn repair_workflows(repair: &mut Repair<'_>, versions: Versions) -> Result<()> {
    for (name, (highest, any_lost)) in versions {
        let key = keys::workflow(&name);
        if repair.is_lost(&(key.clone()..key_after(&key))) && !repair.has(&key).await? {
            repair.losses.workflows.insert(name.clone());
        } else if any_lost && !repair.losses.workflows.contains(&name) {
            repair.report(format!("earlier versions of workflow {name:?} are gone"));
        }
        // No number may come to mean something else.
        let last = counter(repair.db.get(&keys::last_version(&name)).await?.as_deref());
        if last < highest.into() && !repair.has(&keys::version(&name, highest)).await? {
            repair
                .put(keys::last_version(&name), Write::Set(i64::from(highest).to_le_bytes().into()))
                .await?;
        }
    }
    repair_schedules(repair).await
}

async fn repair_schedules(repair: &mut Repair<'_>) -> Result<()> {
    let mut unread = keys::schedules();
    while let Some(page) = repair.page(&mut unread).await? {
        for (key, stored) in page {
            let Schedule { workflow, alarm, .. } = decode(&stored)?;
            if !repair.has(&keys::workflow(&workflow)).await? {
                repair.losses.workflows.insert(workflow);
                repair.put(key, Write::Clear).await?;
            } else if let Some(at) = alarm {
                repair.set(keys::schedule_timer(at, &workflow), &()).await?;
            }
        }
    }
    let (mut unread, now) = (keys::workflows(), repair.now);
    while let Some(page) = repair.page(&mut unread).await? {
        for (_, stored) in page {
            let Version { name, definition, .. } = &decode(&stored)?;
            let plan = repair.engine.scheduler.plans.get(definition).await?;
            let Some(schedule) = &plan.workflow.schedule else { continue };
            if !repair.has(&keys::schedule(name)).await? {
                let apply =
                    |tx| async move { storage::schedules::apply(&tx, name, Some(schedule), now).await };
                repair.db.transact(apply).await?;
                // Someone may have switched it off.
                repair.engine.schedules.switch(name, false, &Actor::named(BY), now).await?;
                repair.report(format!("the schedule of {name:?} has lost its place, and is switched off"));
            }
        }
    }
    Ok(())
}

/// Indexes the assets of every workflow again, and has those with `triggered_by` look at theirs.
pub(super) async fn repair_assets(repair: &mut Repair<'_>) -> Result<()> {
    let mut unread = keys::workflows();
    while let Some(page) = repair.page(&mut unread).await? {
        for (_, stored) in page {
            let Version { name, definition, .. } = &decode(&stored)?;
            let workflow = &repair.engine.scheduler.plans.get(definition).await?.workflow;
            repair
                .db
                .transact(|tx| async move { storage::assets::apply(&tx, name, Some(workflow)).await })
                .await?;
        }
    }
    Ok(())
}

/// Tokens, which are stored twice, and idempotency keys.
pub(super) async fn repair_requests(repair: &mut Repair<'_>) -> Result<()> {
    for mut unread in [keys::all_tokens(), keys::token_names()] {
        while let Some(page) = repair.page(&mut unread).await? {
            for (_, stored) in page {
                let token: Token = decode(&stored)?;
                repair.set(keys::token(token.digest.as_slice().try_into().map_err(damaged)?), &token).await?;
                repair.set(keys::token_name(&token.name), &token).await?;
            }
        }
    }
    let (mut unread, mut dropped) = (keys::all_idempotency(), 0);
    while let Some(page) = repair.page(&mut unread).await? {
        for (key, stored) in page {
            let record: Idempotency = decode(&stored)?;
            let run = RunId::try_from(record.run.as_slice()).map_err(damaged)?;
            if repair.has(&keys::run(run)).await? || repair.has(&keys::tombstone(run)).await? {
                repair.put(keys::idempotency_by_age(record.created_at, run), Write::Set(key)).await?;
            } else {
                // Its run is gone, so sending it again should make another.
                repair.put(key, Write::Clear).await?;
                dropped += 1;
            }
        }
    }
    if dropped > 0 {
        repair.report(format!(
                "{dropped} idempotency keys have lost their runs: a start or a delivery that is sent again makes a new one"
            ));
    }
    repair.flush().await
}
