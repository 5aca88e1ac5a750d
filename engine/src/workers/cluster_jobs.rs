//! The ids of the jobs that attempts have submitted to a cluster.

use porpoise_schema::{AttemptId, SessionId, keys, record::JobIds};
use prost::Message;

use crate::error::Result;
use crate::storage::{self, Db, decode_optional};

/// How many of a task's ids are kept.
const MAX_JOB_IDS: usize = 64;

pub struct ClusterJobs {
    pub(crate) db: Db,
}

impl ClusterJobs {
    /// Adds to the ids of an attempt's task, if `session` holds the attempt and `owner` owns that. Once a job
    /// `has_ended`, later attempts need not make sure of that.
    pub async fn record(
        &self,
        session: SessionId,
        owner: &str,
        attempt: AttemptId,
        job: &str,
        has_ended: bool,
    ) -> Result<()> {
        if !storage::sessions::is_owned(&self.db, session, owner).await? {
            return Ok(());
        }
        let (key, change) = (&keys::job_ids(attempt.run, attempt.task), if has_ended { end } else { add });
        let record = self.db.transact(|tx| async move {
            let mut known: JobIds = decode_optional(tx.get(key).await?)?.unwrap_or_default();
            if tx.get(&keys::held(session, attempt)).await?.is_some() {
                change(&mut known, job);
                tx.set(key.clone(), known.encode_to_vec());
            }
            Ok(())
        });
        record.await
    }
}

/// Those that were not seen to end.
pub(super) fn may_be_running(JobIds { mut ids, ended }: JobIds) -> Vec<String> {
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
