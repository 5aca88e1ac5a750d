//! The ids of the jobs that attempts have submitted to a cluster.

use porpoise_schema::record::{Attempt, JobIds, Outcome, Task};
use porpoise_schema::{AttemptId, SessionId, keys};
use porpoise_store::Direction;
use prost::Message;

use crate::error::Result;
use crate::storage::{self, Db, decode_optional};

/// How many of a task's ids are kept.
const MAX_JOB_IDS: usize = 64;
/// After more attempts that never began, a job is submitted anew.
const MAX_ATTEMPTS_BETWEEN: usize = 100;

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
        let key = &keys::job_ids(attempt.run, attempt.task);
        let record = self.db.transact(|tx| async move {
            let mut known: JobIds = decode_optional(tx.get(key).await?)?.unwrap_or_default();
            if tx.get(&keys::held(session, attempt)).await?.is_some() {
                if has_ended {
                    end(&mut known, job)
                } else {
                    add(&mut known, job, attempt.number)
                }
                tx.set(key.clone(), known.encode_to_vec());
            }
            Ok(())
        });
        record.await
    }
}

/// The job that `attempt` may follow: the only one of an earlier attempt, if that and all since then were lost.
pub(super) async fn resumable(db: &Db, attempt: AttemptId, jobs: &JobIds) -> Result<Option<String>> {
    let Some(job) = jobs.ids.last().filter(|job| jobs.submitted == 1 && !jobs.ended.contains(job)) else {
        return Ok(None);
    };
    let between = &(keys::attempt(AttemptId { number: jobs.attempt, ..attempt })..keys::attempt(attempt));
    let task = &keys::task(attempt.run, attempt.task);
    let read = db.transact(|tx| async move {
        tokio::try_join!(
            tx.snapshot_get(task),
            tx.snapshot_range(between.clone(), MAX_ATTEMPTS_BETWEEN, Direction::Forward)
        )
    });
    let (task, earlier) = read.await?;
    let is_lost = |(_, stored): &(_, Vec<u8>)| {
        let end = Attempt::decode(&stored[..]).ok().and_then(|it| it.end);
        end.is_some_and(|end| matches!(end.outcome(), Outcome::Lost | Outcome::Returned | Outcome::NoRoom))
    };
    // Somebody's retry may have changed what the task is given.
    let is_unretried = decode_optional::<Task>(task)?.is_some_and(|task| task.earlier < jobs.attempt);
    let are_all_lost = earlier.iter().filter(|it| is_lost(it)).count()
        == attempt.number.saturating_sub(jobs.attempt) as usize;
    Ok((is_unretried && are_all_lost).then(|| job.clone()))
}

/// Past the limit the oldest is dropped, and one that has ended before any that may be running.
fn add(JobIds { ids, ended, attempt, submitted }: &mut JobIds, job: &str, by: u32) {
    if ids.iter().any(|id| id == job) {
        return;
    }
    if ids.len() >= MAX_JOB_IDS {
        let dropped = ids.remove(ids.iter().position(|id| ended.contains(id)).unwrap_or(0));
        ended.retain(|id| *id != dropped);
    }
    ids.push(job.to_owned());
    (*attempt, *submitted) = (by, if *attempt == by { submitted.saturating_add(1) } else { 1 });
}

fn end(JobIds { ids, ended, .. }: &mut JobIds, job: &str) {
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
        add(&mut known, "open", 1);
        for job in (0..2 * MAX_JOB_IDS).map(|number| number.to_string()) {
            add(&mut known, &job, 1);
            [&*job, &*job, "unknown"].into_iter().for_each(|id| end(&mut known, id));
            assert_eq!(known.ids.last(), Some(&job));
        }
        assert_eq!((known.ids.len(), known.ended.len()), (MAX_JOB_IDS, MAX_JOB_IDS - 1));
        assert_eq!(known.may_be_running(), ["open"]);
    }
}
