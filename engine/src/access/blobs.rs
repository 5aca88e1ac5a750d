//! Which blobs a project or a worker may read, and which it may name. Knowing a blob's hash gives no right to either.

use std::collections::BTreeSet;

use porpoise_schema::{Actor, AttemptId, Digest, Project, SessionId, keys, record};
use porpoise_store::counter;

use crate::error::{Error, Result};
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, decode, decode_optional};
use crate::{inputs::lineage, plans::Plans, time::Now};

pub struct BlobAccess {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
}

impl BlobAccess {
    /// The size of a blob, if it is stored and one of the projects owns it.
    pub async fn owned_size(
        &self,
        projects: impl IntoIterator<Item = &Project>,
        blob: Digest,
    ) -> Result<Option<u64>> {
        let asked = Vec::from_iter(projects.into_iter().map(|project| (project, blob)));
        Ok(storage::blobs::owned_sizes(&self.db, &asked).await?.into_iter().flatten().next())
    }

    /// Records that a project has sent all the bytes of a stored blob.
    pub async fn add_owner(&self, project: &Project, blob: Digest, by: &Actor, now: Now) -> Result<()> {
        let add = self.db.transact(|tx| async move {
            tx.get(&keys::blob(blob)).await?.ok_or_else(|| storage::blobs::expired(blob))?;
            if tx.get(&keys::blob_owner(blob, project)).await?.is_none() {
                storage::blobs::add_owner(&tx, blob, project);
                audit::write(&tx, by, now, Change::new("file.upload", Some(project), blob));
            }
            Ok(())
        });
        add.await
    }

    /// An attempt of the session whose folder starts with this blob, and others that it starts with.
    pub async fn attempt_needing(
        &self,
        session: SessionId,
        blob: Digest,
    ) -> Result<Option<(AttemptId, Vec<Digest>)>> {
        let read = self.db.transact(|tx| async move {
            let held = storage::sessions::read_held(&tx, session, usize::MAX).await?;
            let attempts = Vec::from_iter(held.into_iter().map(|(attempt, _)| attempt));
            let runs = attempts.chunk_by(|a, b| a.run == b.run).map(|attempts| attempts[0].run);
            let keys = Vec::from_iter(runs.flat_map(|run| [keys::run(run), keys::artifact_use(blob, run)]));
            Ok::<_, Error>((attempts, tx.snapshot_get_many(&keys).await?))
        });
        let (attempts, stored) = read.await?;
        for (attempts, stored) in attempts.chunk_by(|a, b| a.run == b.run).zip(stored.chunks(2)) {
            let [Some(run), as_artifact] = stored else { continue };
            match self.find_needing(attempts, run, as_artifact.is_some(), blob).await {
                Err(error @ Error::Store(_)) => return Err(error),
                Ok(Some(found)) => return Ok(Some(found)),
                // One run that cannot be read must not fail the attempts of others.
                Ok(None) | Err(_) => {}
            }
        }
        Ok(None)
    }

    /// The same among attempts of one run, given its stored record.
    async fn find_needing(
        &self,
        attempts: &[AttemptId],
        run: &[u8],
        is_artifact: bool,
        blob: Digest,
    ) -> Result<Option<(AttemptId, Vec<Digest>)>> {
        let run = &decode::<record::Run>(run)?;
        // A group's tasks may be given the artifacts of the runs above.
        let (plan, is_artifact) = (self.plans.get(&run.definition).await?, is_artifact || run.is_group());
        let has_it = |files: &[record::File]| files.iter().any(|file| file.digest == blob.0);
        if !is_artifact && !has_it(&plan.files) {
            return Ok(None);
        }
        let may_refer =
            |attempt: &&AttemptId| is_artifact && plan.task(attempt.task).body.as_function().is_some();
        let functions = Vec::from_iter(attempts.iter().filter(may_refer).copied());
        if let Some(found) = storage::values::find(&self.db, &functions, blob).await? {
            return Ok(Some(found));
        }
        let (mut seen, mut above) = (BTreeSet::new(), Vec::new());
        if attempts.iter().any(|attempt| !plan.task(attempt.task).outer_inputs().is_empty()) {
            above = self
                .db
                .transact(|tx| async move { lineage::read(&self.plans, &tx, &(), run, &[]).await })
                .await?;
        }
        for &attempt in attempts {
            let task = plan.task(attempt.task);
            if !task.body.script().is_some_and(|script| seen.insert((&script.inputs, task.outer_inputs()))) {
                continue;
            }
            let inputs = lineage::inputs((attempt.run, &plan), &above, task);
            match storage::artifacts::initial_files(&self.db, &plan, &inputs).await {
                Ok(files) if has_it(&files) => {
                    let blobs = files.iter().filter_map(|file| file.digest[..].try_into().ok());
                    return Ok(Some((attempt, blobs.collect())));
                }
                // An attempt whose inputs clash is never sent.
                Ok(_) | Err(Error::Invalid(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Records that the token with this hash has sent all the bytes of a stored blob.
    pub async fn record_upload(&self, blob: Digest, token: Digest) -> Result<()> {
        let record = self.db.transact(|tx| async move {
            let stored: Option<record::Blob> = decode_optional(tx.get(&keys::blob(blob)).await?)?;
            let size = stored.ok_or_else(|| storage::blobs::expired(blob))?.size;
            tx.set(keys::blob_upload(blob, token), size.to_le_bytes().to_vec());
            Ok(())
        });
        record.await
    }

    /// The size of each of the blobs that is stored, if this token has uploaded it.
    pub async fn uploads(&self, token: Digest, blobs: &[Digest]) -> Result<Vec<Option<u64>>> {
        let keys = &Vec::from_iter(blobs.iter().map(|&blob| keys::blob_upload(blob, token)));
        let stored = self.db.get_many(keys).await?;
        Ok(stored.iter().map(|size| size.as_deref().map(|size| counter(Some(size)) as u64)).collect())
    }
}
