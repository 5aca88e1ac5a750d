//! Mending blobs, versions, workflows and their schedules, tokens and idempotency keys.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use porpoise_schema::{
    Digest, RunId, keys,
    record::{Blob, Idempotency, Schedule, Token, Version},
};
use porpoise_store::{Write, counter, key_after};

use super::Mending;
use crate::{
    Error,
    error::{damaged, decode, decode_optional},
    schedules,
};

/// By workflow, the highest number that any record gives a version, and whether a version of it is known to be lost.
pub(super) type Versions = BTreeMap<String, (u32, bool)>;

pub(super) fn note(versions: &mut Versions, name: &str, number: u32, is_lost: bool) {
    let (highest, any_lost) = versions.entry(name.into()).or_default();
    (*highest, *any_lost) = (number.max(*highest), is_lost || *any_lost);
}

impl Mending<'_> {
    /// Deletes those that lack a chunk. All others are looked at again by retention, which keeps those in use.
    pub(super) async fn mend_blobs(&mut self) -> Result<(), Error> {
        let mut unread = keys::all_blobs();
        while let Some((key, _)) = self.engine.first_in(&unread).await? {
            let digest = keys::parse_blob(&key).ok_or_else(|| damaged("a blob's key"))?;
            unread.start = keys::whole_blob(digest).end;
            if self.is_lost(&keys::whole_blob(digest)) && !self.is_whole(digest).await? {
                self.clear([keys::whole_blob(digest)]).await?;
            }
            self.put(keys::loose_blob(digest), Write::Set(self.now.wall.to_le_bytes().into())).await?;
        }
        self.flush().await
    }

    async fn is_whole(&self, digest: Digest) -> Result<bool, Error> {
        let blob = match decode_optional::<Blob>(self.engine.peek(&keys::blob(digest)).await?)? {
            Some(blob) if blob.object.is_none() => blob,
            other => return Ok(other.is_some()),
        };
        match self.engine.parts(digest, blob).try_for_each(async |_| Ok(())).await {
            Err(Error::Damaged(_)) => Ok(false),
            read => read.map(|()| true),
        }
    }

    /// `None` if any of them is gone.
    async fn whole_blobs_of(&self, version: &Version) -> Result<Option<BTreeSet<Digest>>, Error> {
        let digests = match self.engine.blobs_of(version).await {
            Err(Error::NotFound(_) | Error::Damaged(_)) => return Ok(None),
            digests => digests?,
        };
        for &digest in &digests {
            if !self.has(&keys::blob(digest)).await? {
                return Ok(None);
            }
        }
        Ok(Some(digests))
    }

    pub(super) async fn mend_versions(&mut self) -> Result<Versions, Error> {
        let mut versions = Versions::new();
        // The latest version is stored twice, so this brings it back if its other copy is lost.
        for mut unread in [keys::workflows(), keys::all_versions()] {
            while let Some(page) = self.page(&mut unread).await? {
                for (key, stored) in page {
                    let version: Version = decode(&stored)?;
                    let (Version { name, number, .. }, digests) =
                        (&version, self.whole_blobs_of(&version).await?);
                    note(&mut versions, name, *number, digests.is_none());
                    let Some(digests) = digests else {
                        self.gone.workflows.extend((key == keys::workflow(name)).then(|| name.clone()));
                        self.put(key, Write::Clear).await?;
                        continue;
                    };
                    self.set(keys::version(name, *number), &version).await?;
                    self.set(keys::loose_version(name, *number), &()).await?;
                    for digest in digests {
                        self.set(keys::blob_use(digest, name, *number), &()).await?;
                    }
                }
            }
        }
        self.flush().await.map(|()| versions)
    }

    pub(super) async fn mend_workflows(&mut self, versions: Versions) -> Result<(), Error> {
        for (name, (highest, any_lost)) in versions {
            let key = keys::workflow(&name);
            if self.is_lost(&(key.clone()..key_after(&key))) && !self.has(&key).await? {
                self.gone.workflows.insert(name.clone());
            } else if any_lost && !self.gone.workflows.contains(&name) {
                self.gone.other.push(format!("earlier versions of workflow {name:?} are gone"));
            }
            // No number may come to mean something else.
            let last = counter(self.engine.peek(&keys::last_version(&name)).await?.as_deref());
            if last < highest.into() && !self.has(&keys::version(&name, highest)).await? {
                self.put(keys::last_version(&name), Write::Set(i64::from(highest).to_le_bytes().into()))
                    .await?;
            }
        }
        self.mend_schedules().await
    }

    async fn mend_schedules(&mut self) -> Result<(), Error> {
        let mut unread = keys::schedules();
        while let Some(page) = self.page(&mut unread).await? {
            for (key, stored) in page {
                let Schedule { workflow, alarm, .. } = decode(&stored)?;
                if !self.has(&keys::workflow(&workflow)).await? {
                    self.gone.workflows.insert(workflow);
                    self.put(key, Write::Clear).await?;
                } else if let Some(at) = alarm {
                    self.set(keys::alarm(at, &workflow), &()).await?;
                }
            }
        }
        let (mut unread, now) = (keys::workflows(), self.now);
        while let Some(page) = self.page(&mut unread).await? {
            for (_, stored) in page {
                let Version { name, definition, .. } = &decode(&stored)?;
                let plan = self.engine.plan(definition).await?;
                let Some(schedule) = &plan.workflow.schedule else { continue };
                if !self.has(&keys::schedule(name)).await? {
                    let apply = |tx| async move { schedules::apply(&tx, name, Some(schedule), now).await };
                    self.engine.store.transact(apply).await?;
                    // Someone may have switched it off.
                    self.engine.switch_schedule(name, false, super::BY, now).await?;
                    self.gone
                        .other
                        .push(format!("the schedule of {name:?} has lost its place, and is switched off"));
                }
            }
        }
        Ok(())
    }

    /// Tokens, which are stored twice, and idempotency keys.
    pub(super) async fn mend_requests(&mut self) -> Result<(), Error> {
        for mut unread in [keys::all_tokens(), keys::token_names()] {
            while let Some(page) = self.page(&mut unread).await? {
                for (_, stored) in page {
                    let token: Token = decode(&stored)?;
                    self.set(keys::token(token.digest.as_slice().try_into().map_err(damaged)?), &token)
                        .await?;
                    self.set(keys::token_name(&token.name), &token).await?;
                }
            }
        }
        let (mut unread, mut dropped) = (keys::all_idempotency(), 0);
        while let Some(page) = self.page(&mut unread).await? {
            for (key, stored) in page {
                let record: Idempotency = decode(&stored)?;
                let run = RunId::try_from(record.run.as_slice()).map_err(damaged)?;
                if self.has(&keys::run(run)).await? || self.has(&keys::remains(run)).await? {
                    self.put(keys::idempotency_by_age(record.created_at, run), Write::Set(key)).await?;
                } else {
                    // Its run is gone, so sending it again should make another.
                    self.put(key, Write::Clear).await?;
                    dropped += 1;
                }
            }
        }
        if dropped > 0 {
            self.gone.other.push(format!(
                "{dropped} idempotency keys have lost their runs: a start or a delivery that is sent again makes a new one"
            ));
        }
        self.flush().await
    }
}
