//! The ids of the jobs that attempts have submitted to a cluster.

use porpoise_schema::{AttemptId, SessionId, keys, record::JobIds};
use prost::Message;

use crate::{Engine, Error, error::decode_optional, sessions::read_worker};

/// How many of a task's ids are kept.
pub const MAX_JOB_IDS: usize = 64;

impl Engine {
    /// Adds to the ids of an attempt's task, if `session` holds the attempt and `owner` owns that.
    pub async fn note_job(
        &self,
        session: SessionId,
        owner: &str,
        attempt: AttemptId,
        job: &str,
    ) -> Result<(), Error> {
        let worker = self.store.transact(|tx| async move { read_worker(&tx, session).await }).await?;
        if worker.is_none_or(|worker| worker.owner != owner) {
            return Ok(());
        }
        let key = &keys::job_ids(attempt.run, attempt.task);
        let note = self.store.transact(|tx| async move {
            let mut known: JobIds = decode_optional(tx.get(key).await?)?.unwrap_or_default();
            if tx.get(&keys::held(session, attempt)).await?.is_some() && known.ids.iter().all(|id| id != job)
            {
                known.ids.push(job.to_owned());
                known.ids.drain(..known.ids.len().saturating_sub(MAX_JOB_IDS));
                tx.set(key.clone(), known.encode_to_vec());
            }
            Ok(())
        });
        note.await
    }
}
