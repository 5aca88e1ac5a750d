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
        self.change_jobs(session, owner, attempt, |known| add(known, job)).await
    }

    /// Spares later attempts from making sure of a job's end, on the same conditions.
    pub async fn note_job_end(
        &self,
        session: SessionId,
        owner: &str,
        attempt: AttemptId,
        job: &str,
    ) -> Result<(), Error> {
        self.change_jobs(session, owner, attempt, |known| end(known, job)).await
    }

    async fn change_jobs(
        &self,
        session: SessionId,
        owner: &str,
        attempt: AttemptId,
        change: impl Fn(&mut JobIds) + Sync,
    ) -> Result<(), Error> {
        let worker = self.store.transact(|tx| async move { read_worker(&tx, session).await }).await?;
        if worker.is_none_or(|worker| worker.owner != owner) {
            return Ok(());
        }
        let (key, change) = (&keys::job_ids(attempt.run, attempt.task), &change);
        let note = self.store.transact(|tx| async move {
            let mut known: JobIds = decode_optional(tx.get(key).await?)?.unwrap_or_default();
            if tx.get(&keys::held(session, attempt)).await?.is_some() {
                change(&mut known);
                tx.set(key.clone(), known.encode_to_vec());
            }
            Ok(())
        });
        note.await
    }
}

/// Those that were not seen to end.
pub(crate) fn may_be_running(JobIds { mut ids, ended }: JobIds) -> Vec<String> {
    ids.retain(|id| !ended.contains(id));
    ids
}

/// Past the limit the oldest is dropped, and one that has ended before any that may be running.
fn add(JobIds { ids, ended }: &mut JobIds, job: &str) {
    if ids.iter().any(|id| id == job) {
        return;
    }
    if ids.len() >= MAX_JOB_IDS {
        let dropped = ids.remove(ids.iter().position(|id| ended.contains(id)).unwrap_or(0));
        ended.retain(|id| *id != dropped);
    }
    ids.push(job.to_owned());
}

fn end(JobIds { ids, ended }: &mut JobIds, job: &str) {
    let job = job.to_owned();
    if ids.contains(&job) && !ended.contains(&job) {
        ended.push(job);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_that_have_ended_do_not_crowd_out_one_that_may_be_running() {
        let mut known = JobIds::default();
        add(&mut known, "open");
        for job in (0..2 * MAX_JOB_IDS).map(|number| number.to_string()) {
            add(&mut known, &job);
            [&*job, &*job, "unknown"].into_iter().for_each(|id| end(&mut known, id));
            assert_eq!(known.ids.last(), Some(&job));
        }
        assert_eq!((known.ids.len(), known.ended.len()), (MAX_JOB_IDS, MAX_JOB_IDS - 1));
        assert_eq!(may_be_running(known), ["open"]);
    }
}
